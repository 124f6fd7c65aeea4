"""The numbers that the report page draws, thinned so that its size does not follow the run's."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from distmem.analysis import buffers
from distmem.collection.nodes import Node
from distmem.recording.contents import Recording
from distmem.recording.history import Array, Series
from distmem.report import siblings
from distmem.report.model import NodeReport, Report
from distmem.units import MIB

_POINTS = 400
_ALL_POINTS = 60_000  # Over all nodes: at eight figures each, under 4 MB.
_MIN_POINTS = 12
_MIN_BAND = 4  # Fewer siblings are readable as lines.
_MAX_OUTLIERS = 8
_MAX_LINES = 24
_OUTLIER_SHARE = 0.25  # Above or below the siblings' median.

Origins = dict[str, tuple[Recording, Node]]


def of(report: Report, origins: Origins) -> dict[str, Any]:
    points = int(np.clip(_ALL_POINTS // max(len(report.nodes), 1), _MIN_POINTS, _POINTS))
    alarms: dict[str, list[float]] = {}
    for alarm in report.alarms:
        alarms.setdefault(alarm.node, []).append(round(alarm.seconds, 1))
    nodes = [
        _node(node, *origins[node.name], alarms.get(node.name, []), points) for node in report.nodes
    ]
    places = {node.name: place for place, node in enumerate(report.nodes)}
    lines: list[int] = []
    bands = []
    for members in siblings.families(report.nodes).values():
        apart = members if len(members) < _MIN_BAND else _outliers(members)
        lines += [places[node.name] for node in apart]
        rest = [node.name for node in members if node not in apart]
        bands += (
            [_band(rest, [nodes[places[name]] for name in rest], report.seconds)] if rest else []
        )
    lines.sort()
    if lines[_MAX_LINES:]:
        others = [nodes[place] for place in lines[_MAX_LINES:]]
        bands.append(
            {**_band(["other"], others, report.seconds), "name": f"{len(others)} other nodes"}
        )
    return {
        "seconds": report.seconds,
        "nodes": nodes,
        "lines": lines[:_MAX_LINES],
        "bands": bands[:_MAX_LINES],
    }


def _outliers(members: list[NodeReport]) -> list[NodeReport]:
    median = float(np.median([node.peak_bytes for node in members]))
    usual = members[len(members) // 2].verdict
    apart = [
        node
        for node in members
        if node.verdict not in (usual, "undecided")
        or node.fate
        or abs(node.peak_bytes - median) > _OUTLIER_SHARE * median
    ]
    return apart[:_MAX_OUTLIERS]


def _band(names: Sequence[str], nodes: Sequence[dict[str, Any]], seconds: float) -> dict[str, Any]:
    grid = np.linspace(0, seconds, _POINTS)
    drawn = [node for node in nodes if node["t"]]
    curves = np.array(
        [np.interp(grid, n["t"], n["resident"], left=np.nan, right=np.nan) for n in drawn]
        or [grid * np.nan]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Times when none of them ran.
        low, middle, high = np.nanmin(curves, 0), np.nanmedian(curves, 0), np.nanmax(curves, 0)
    name = siblings.fold(sorted(names, key=siblings.natural_order))
    return {
        "name": name,
        "t": _list(grid),
        "low": _list(low),
        "median": _list(middle),
        "high": _list(high),
    }


def _node(
    report: NodeReport, recording: Recording, node: Node, alarms: list[float], points: int
) -> dict[str, Any]:
    samples, readings = (
        recording.histories[stream].series(node.id) for stream in ("samples", "readings")
    )
    data: dict[str, Any] = {"name": report.name, "t": [], "resident": [], "alarms": alarms}
    if not len(samples):
        return data
    points = _POINTS if report.verdict == "leak" and points > _MIN_POINTS else points
    starts = _parts(samples.seconds, points)
    data["t"] = _list(samples.seconds[starts])
    data["resident"] = _list(np.fmax.reduceat(samples["peak"], starts) / MIB)
    data["onset"] = report.onset_seconds
    data["ceiling"] = report.ceiling_bytes and report.ceiling_bytes / MIB
    if report.seconds_to_limit is not None and report.bytes_per_second and report.resource != "gpu":
        assessment = recording.finding(node).assessment
        reach = assessment.resident_bytes + report.bytes_per_second * report.seconds_to_limit
        data["projection"] = {
            "t": [assessment.seconds, assessment.seconds + report.seconds_to_limit],
            "y": [
                assessment.resident_bytes / MIB,
                min(reach, report.ceiling_bytes or reach) / MIB,
            ],
        }
    device = readings if readings.has("device") else samples
    column = "device" if device is readings else "gpu"
    if device.has(column):
        data["gpu"] = _list(
            np.interp(samples.seconds[starts], device.seconds, device[column]) / MIB
        )
    if len(readings) > 2:
        data.update(
            _inside(report, node, readings, samples.seconds[starts], samples["anonymous"][starts])
        )
    return data


def _inside(
    report: NodeReport, node: Node, readings: Series, seconds: Array, anonymous: Array
) -> dict[str, Any]:
    account = buffers.account(node, readings)
    buffered = account.buffered if account else np.zeros(len(readings))

    def at_samples(values: Array) -> Array:
        return np.maximum(np.interp(seconds, readings.seconds, values, left=np.nan), 0)

    # Only what is resident is drawn: an untouched array is allocated, but takes no memory.
    slack = np.minimum(at_samples(readings["anonymous"] - readings["touched"]), anonymous)
    live = np.minimum(at_samples(readings["live"]), anonymous - slack)
    in_buffers = np.minimum(at_samples(buffered), live)
    data: dict[str, Any] = {
        "live": _list((live - in_buffers) / MIB),
        "buffers": _list(in_buffers / MIB),
        "slack": _list(slack / MIB),
    }
    if report.event in node.events and report.bytes_per_event:
        counts = readings[f"event{node.events.index(report.event)}"]
        rest = (
            readings["device"]
            if report.resource == "gpu" and readings.has("device")
            else readings["live"] - buffered
        )
        rows = np.flatnonzero((readings.seconds >= (report.onset_seconds or 0)) & ~np.isnan(counts))
        if len(rows):
            rows = rows[_parts(readings.seconds[rows], len(seconds))]
            data["event"] = {
                "name": report.event,
                "x": _list(counts[rows] - counts[rows[0]]),
                "y": _list((rest[rows] - rest[rows[0]]) / MIB),
                "copy": report.parameter_bytes and report.parameter_bytes / MIB,
                "fit": report.bytes_per_event / MIB,
            }
    return data


def _parts(seconds: Array, points: int) -> np.typing.NDArray[np.intp]:
    """Where each drawn point's rows start. By row, so that the recent past stays the sharpest."""
    return np.unique(np.linspace(0, len(seconds) - 1, points).astype(int))


def _list(values: Array) -> list[float | None]:
    return [None if value != value else value for value in values.round(1).tolist()]
