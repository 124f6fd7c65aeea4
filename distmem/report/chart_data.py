"""All that the report page draws: the job, each node, and which nodes share a band."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from distmem import units
from distmem.collection.nodes import Node
from distmem.report import curves, job_chart, node_chart, readout, siblings
from distmem.report.model import NodeReport, Report

_ALL_POINTS = 40_000  # Over all nodes: at ten figures each, under 3 MB.
_MIN_POINTS = 12
_MIN_BAND = 4  # Fewer siblings are readable as lines.
_MAX_OUTLIERS = 8
_MAX_LINES = 16
_MAX_BANDS = 8
_OUTLIER_SHARE = 0.25  # Above or below the siblings' median.


def of(report: Report, origins: node_chart.Origins) -> dict[str, Any]:
    places = {node.name: place for place, node in enumerate(report.nodes)}
    lines, bands = _lines_and_bands(report.nodes)
    points = int(np.clip(_ALL_POINTS // max(len(report.nodes), 1), _MIN_POINTS, curves.POINTS))
    sharp = {node.name for node in lines}
    alarms = collections.defaultdict(list)
    for alarm in report.alarms:
        alarms[alarm.node].append(alarm.seconds)
    nodes = []
    for node in report.nodes:
        recording, subject = origins[node.name]
        relatives = _relatives(subject, recording.nodes) if node.children else []
        count = curves.POINTS if node.name in sharp else points
        chart = node_chart.of(node, recording, subject, relatives, alarms[node.name], count)
        nodes.append({**readout.of_node(node), **chart})
    return {
        "seconds": report.seconds,
        "jobs": job_chart.views(report, origins),
        "nodes": nodes,
        "lines": [places[node.name] for node in lines],
        "bands": [
            _band(name, [nodes[places[node.name]] for node in members], report.seconds)
            for name, members in bands
        ],
    }


def _relatives(subject: Node, nodes: dict[int, Node]) -> list[Node]:
    head = subject.owner if subject.owner in nodes else subject.id
    return [n for n in nodes.values() if head in (n.id, n.owner) and n.id != subject.id]


def _lines_and_bands(
    nodes: Sequence[NodeReport],
) -> tuple[list[NodeReport], list[tuple[str, list[NodeReport]]]]:
    """A band has one verdict, since that is its colour."""
    apart: set[str] = set()
    groups: list[list[NodeReport]] = []
    for members in siblings.families(nodes).values():
        apart.update(n.name for n in (members if len(members) < _MIN_BAND else _outliers(members)))
        groups += _by_verdict([node for node in members if node.name not in apart])
    apart.update(group[0].name for group in groups if len(group) == 1)
    groups = [group for group in groups if len(group) > 1]
    lines = [node for node in nodes if node.name in apart]
    lines.sort(key=lambda node: not readout.has_died(node))
    rest = lines[_MAX_LINES:] + [node for group in groups[_MAX_BANDS:] for node in group]
    bands = [
        (siblings.fold(sorted((node.name for node in group), key=siblings.natural_order)), group)
        for group in groups[:_MAX_BANDS]
    ]
    bands += [(f"{len(group)} more, {group[0].verdict}", group) for group in _by_verdict(rest)]
    return lines[:_MAX_LINES], bands


def _by_verdict(nodes: Sequence[NodeReport]) -> list[list[NodeReport]]:
    found = collections.defaultdict(list)
    for node in nodes:
        found[node.verdict].append(node)
    return list(found.values())


def _outliers(members: list[NodeReport]) -> list[NodeReport]:
    median = float(np.median([node.peak_bytes for node in members]))
    usual = members[len(members) // 2].verdict
    apart = [
        node
        for node in members
        if node.verdict not in (usual, "undecided")
        or readout.has_died(node)
        or abs(node.peak_bytes - median) > _OUTLIER_SHARE * median
    ]
    return apart[:_MAX_OUTLIERS]


def _band(name: str, nodes: Sequence[dict[str, Any]], seconds: float) -> dict[str, Any]:
    grid = np.linspace(0, seconds, curves.POINTS)
    heights = np.array(
        [
            np.interp(grid, node["t"], node.get("peak", node["resident"]), np.nan, np.nan)
            for node in nodes
            if node["t"]
        ]
        or [grid * np.nan]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Times when none of them ran.
        low, middle, high = np.nanmin(heights, 0), np.nanmedian(heights, 0), np.nanmax(heights, 0)
    return {
        "name": units.printable(name),
        "verdict": nodes[0]["verdict"],
        "t": curves.plain(grid),
        "low": curves.plain(low),
        "median": curves.plain(middle),
        "high": curves.plain(high),
    }
