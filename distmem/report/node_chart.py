"""One node over time: layers that add up to its resident memory, and the moments to mark."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distmem import units
from distmem.analysis import buffers
from distmem.collection.nodes import Node
from distmem.recording.contents import Recording
from distmem.recording.history import Array, Series
from distmem.report import curves, readout
from distmem.report.model import NodeReport
from distmem.units import MIB

_VISIBLE_BYTES = MIB / 20  # Sizes are drawn to a tenth of a MiB.
_MAX_ALARMS = 20

Origins = dict[str, tuple[Recording, Node]]


def level(name: str, byte_count: float) -> dict[str, Any]:
    return {"text": f"{name} {units.size(byte_count)}", "y": float(byte_count) / MIB}


def peak_mark(seconds: float, byte_count: float) -> dict[str, Any]:
    return {**level("peak", byte_count), "t": round(float(seconds), 1)}


def death_mark(node: NodeReport, seconds: float, byte_count: float) -> dict[str, Any]:
    return {
        "text": units.printable(f"{node.name} died"),
        "t": round(float(seconds), 1),
        "y": float(byte_count) / MIB,
    }


def of(
    report: NodeReport,
    recording: Recording,
    node: Node,
    relatives: Sequence[Node],
    alarms: Sequence[float],
    points: int,
) -> dict[str, Any]:
    """`node` is the process that the verdict is about, and `relatives` the node's others."""
    history = recording.histories["samples"]
    samples, readings = history.series(node.id), recording.histories["readings"].series(node.id)
    if not len(samples):
        return {"t": [], "resident": []}
    others = curves.added(
        samples.seconds,
        ((rows.seconds, rows["resident"]) for rows in (history.series(n.id) for n in relatives)),
    )
    resident = samples["resident"] + others
    peak = np.fmax(samples["peak"] + others, resident)
    rows = curves.highest_rows(peak, points)
    seconds = samples.seconds[rows]
    account = buffers.account(node, readings) if len(readings) > 2 else None
    buffered = account.buffered if account else np.zeros(len(readings))
    layers = {**_layers(samples, readings, buffered), "children": others}
    data: dict[str, Any] = {
        "t": curves.plain(seconds),
        "resident": curves.mib(resident[rows]),
        "layers": {
            kind: curves.mib(values[rows])
            for kind, values in layers.items()
            if values[rows].max() >= _VISIBLE_BYTES
        },
        "alarms": [round(each, 1) for each in alarms[-_MAX_ALARMS:]],
        "onset": report.onset_seconds,
        "top": peak_mark(samples.seconds[peak.argmax()], peak.max()),
    }
    if (peak - resident)[rows].max() >= _VISIBLE_BYTES:
        data["peak"] = curves.mib(peak[rows])
    if report.peak_seconds is not None:
        data["top"] = peak_mark(report.peak_seconds, report.peak_bytes)
    if readout.has_died(report):
        data["death"] = death_mark(report, report.ended_seconds or seconds[-1], peak[-1])
    if report.ceiling_bytes:
        data["ceiling"] = level("ceiling", report.ceiling_bytes)
    device, column = (readings, "device") if readings.has("device") else (samples, "gpu")
    if device.has(column):
        data["gpu"] = curves.mib(np.interp(seconds, device.seconds, device[column]))
    data["projection"] = _projection(report, recording.finding(node).assessment.seconds)
    data["event"] = _per_event(report, node, readings, buffered, points)
    return {key: value for key, value in data.items() if value is not None}


def _layers(samples: Series, readings: Series, buffered: Array) -> dict[str, Array]:
    """From the bottom up. Only what is resident counts: an untouched array takes no memory."""
    rest = samples["resident"].copy()

    def take(values: Array) -> Array:
        taken = np.clip(np.nan_to_num(values), 0, rest)
        rest[:] -= taken
        return taken

    def at_samples(values: Array) -> Array:
        return np.interp(samples.seconds, readings.seconds, values, left=0)

    layers = {"libraries": take(samples["file"]), "shared": take(samples["shared_memory"])}
    if len(readings) > 2:
        slack = take(at_samples(readings["anonymous"] - readings["touched"]))
        live = take(at_samples(readings["live"]))
        in_buffers = np.clip(np.nan_to_num(at_samples(buffered)), 0, live)
        layers.update(buffer=in_buffers, data=live - in_buffers, slack=slack)
    return {**layers, "unknown": rest}


def _projection(report: NodeReport, seconds: float) -> dict[str, Any] | None:
    """From when it was last judged, since a node frees memory as it exits."""
    left, rate, resident = report.seconds_to_limit, report.bytes_per_second, report.resident_bytes
    if not left or not rate or report.resource == "gpu" or readout.has_died(report):
        return None
    room = (report.ceiling_bytes or np.inf) - resident
    growing = float(np.clip(room / rate, 0, left))
    reach = (resident + rate * growing) / MIB
    return {"t": [seconds, seconds + growing, seconds + left], "y": [resident / MIB, reach, reach]}


def _per_event(
    report: NodeReport, node: Node, readings: Series, buffered: Array, points: int
) -> dict[str, Any] | None:
    if report.event not in node.events or not report.bytes_per_event or len(readings) <= 2:
        return None
    counts = readings[f"event{node.events.index(report.event)}"]
    is_device = report.resource == "gpu" and readings.has("device")
    held = readings["device"] if is_device else readings["live"] - buffered
    rows = np.flatnonzero((readings.seconds >= (report.onset_seconds or 0)) & ~np.isnan(counts))
    if not len(rows):
        return None
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, points).astype(int))]
    return {
        "name": units.printable(report.event),
        "x": curves.plain(counts[rows] - counts[rows[0]]),
        "y": curves.mib(held[rows] - held[rows[0]]),
        "copy": report.parameter_bytes and report.parameter_bytes / MIB,
        "fit": report.bytes_per_event / MIB,
    }
