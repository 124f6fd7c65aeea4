"""The job's own memory over time, against its limit, with its peak and its deaths."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from distmem import units
from distmem.collection.nodes import Job
from distmem.recording.contents import Recording
from distmem.recording.history import Array
from distmem.report import curves, node_chart, readout
from distmem.report.model import NodeReport, Report

_MAX_HOSTS = 16
_MAX_DEATHS = 50
_MAX_SUM_ROWS = 4000  # Adding up takes this many steps for each node.
_TICK_SECONDS = 0.8  # Series that start or end this close together did so in the same tick.
_NOTABLE_SHARE = 0.05  # Of the limit. Less than this, taken by others, would only double the line.


class _Total(NamedTuple):
    seconds: Array
    own: Array
    peak: Array


def views(report: Report, origins: node_chart.Origins) -> list[dict[str, Any]]:
    """The whole job first. Where it has several limits, the fullest hosts follow."""
    pools: dict[tuple[str, str | None], dict[int, Recording]] = collections.defaultdict(dict)
    nodes = collections.defaultdict(list)
    for node in report.nodes:
        recording = origins[node.name][0]
        pools[_pool(recording.job)][id(recording)] = recording
        nodes[_pool(recording.job)].append(node)
    totals = {key: _sum([_total(r) for r in pool.values()]) for key, pool in pools.items()}
    hosts = [
        {**_view(key[0], totals[key], nodes[key]), **_limit(list(pool.values()), totals[key])}
        for key, pool in pools.items()
    ]
    if len(hosts) == 1:
        whole = hosts.pop()
    else:
        whole = _view("", _sum(list(totals.values())), report.nodes)
        hosts = sorted(filter(_share_of_limit, hosts), key=_severity)[:_MAX_HOSTS]
    whole["name"] = "the whole job"
    if report.peak_bytes and report.peak_seconds is not None:
        whole["top"] = node_chart.peak_mark(report.peak_seconds, report.peak_bytes)
    return [whole, *hosts]


def _pool(job: Job) -> tuple[str, str | None]:
    """The same for tasks that share a limit."""
    return job.part if job.limit_source == "limit_mb" else job.host, job.limit_scope


def _share_of_limit(view: dict[str, Any]) -> float:
    return view["top"]["y"] / view["limit"]["y"] if "top" in view and "limit" in view else 0


def _severity(view: dict[str, Any]) -> tuple[bool, float]:
    return not view["deaths"], -_share_of_limit(view)


def _total(recording: Recording) -> _Total:
    total = recording.histories["total"].series(0)
    if len(total):
        return _Total(total.seconds, total["own"], np.fmax(total["peak"], total["own"]))
    nodes = []
    for key in recording.nodes:
        rows = recording.histories["samples"].series(key)
        own = rows["footprint" if rows.has("footprint") else "resident"]
        nodes.append(_Total(rows.seconds, own, own + np.fmax(rows["peak"] - rows["resident"], 0)))
    return _sum(nodes)


def _sum(totals: Sequence[_Total]) -> _Total:
    totals = [each for each in totals if len(each.seconds)]
    if not totals:
        return _Total(*np.zeros((3, 0)))
    if len(totals) == 1:
        return totals[0]
    seconds = np.unique(np.concatenate([each.seconds for each in totals]))
    if len(seconds) > _MAX_SUM_ROWS:
        peak_times = [each.seconds[each.peak.argmax()] for each in totals]
        seconds = np.union1d(seconds[:: len(seconds) // _MAX_SUM_ROWS + 1], peak_times)
    starts = _aligned(np.array([each.seconds[0] for each in totals]), np.min)
    ends = _aligned(np.array([each.seconds[-1] for each in totals]), np.max)
    own, peak = np.zeros((2, len(seconds)))
    for each, start, end in zip(totals, starts, ends):
        is_there = (start <= seconds) & (seconds <= end)
        own += np.interp(seconds, each.seconds, each.own) * is_there
        peak += np.interp(seconds, each.seconds, each.peak) * is_there
    return _Total(seconds, own, peak)


def _aligned(times: Array, outermost: Callable[[Array], float]) -> Array:
    """Nodes are not read at one instant, which would add a false climb and a false fall."""
    is_together = abs(times - outermost(times)) <= _TICK_SECONDS
    return np.where(is_together, outermost(times), times)


def _view(name: str, total: _Total, nodes: Sequence[NodeReport]) -> dict[str, Any]:
    rows = curves.highest_rows(total.peak, curves.POINTS)
    view: dict[str, Any] = {
        "name": units.printable(name),
        "t": curves.plain(total.seconds[rows]),
        "own": curves.mib(total.own[rows]),
        "peak": curves.mib(total.peak[rows]),
        "deaths": [],
    }
    if not len(rows):
        return view
    top = total.peak.argmax()
    view["top"] = node_chart.peak_mark(total.seconds[top], total.peak[top])
    dead = [each for node in nodes for each in (node, *node.children) if readout.has_died(each)]
    for node in dead[:_MAX_DEATHS]:
        seconds = node.ended_seconds or total.seconds[-1]
        height = total.peak[max(int(total.seconds.searchsorted(seconds)) - 1, 0) :][:2].max()
        view["deaths"].append(node_chart.death_mark(node, seconds, height))
    return view


def _limit(recordings: Sequence[Recording], total: _Total) -> dict[str, Any]:
    fullest = max(recordings, key=lambda recording: recording.job.used_bytes or 0)
    job, used = fullest.job, fullest.histories["job"].series(0)
    if not job.limit_bytes or not len(total.seconds):
        return {}
    data: dict[str, Any] = {"limit": node_chart.level("limit", job.limit_bytes)}
    if len(used) and job.limit_source != "limit_mb":
        others = used["used"] - np.interp(used.seconds, total.seconds, total.peak)
        if np.median(others) > _NOTABLE_SHARE * job.limit_bytes:
            rows = curves.highest_rows(used["used"], curves.POINTS)
            data["used"] = {
                "t": curves.plain(used.seconds[rows]),
                "y": curves.mib(used["used"][rows]),
            }
    return data
