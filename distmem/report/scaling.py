"""How a job's peak, its parts and its growth scale with the parameter count over several runs."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Optional

import msgspec
import numpy as np

from distmem import units
from distmem.analysis.slope import student_t
from distmem.report import makeup, siblings
from distmem.report.model import NodeReport, Report
from distmem.units import MIB

PROPORTIONAL, INDEPENDENT, UNCLEAR = (
    "proportional to parameters",
    "independent of them",
    "cannot tell",
)
MIXED = "part fixed, part proportional"
_MIN_RUNS = 3  # Two points fit any line.
_MIN_SPREAD = 1.5  # Largest model over smallest.
_MIN_ERROR = 0.02  # Between runs, whatever each one's own interval says.
_SLACK_ERROR = 0.15  # Slack depends on the order in which threads happened to free memory.
_MIN_BYTES = 32 * MIB
_UNSCALED = ("libraries", "slack")  # Slack has a fit of its own.
JOB = "the job"
# The share of the largest model's value that parameters explain, at the ends of its interval.
_MOSTLY, _HARDLY = 0.5, 0.25


class Point(msgspec.Struct):
    parameter_count: float
    bytes: float
    error_bytes: float  # Half of a 95% interval.


class Fit(msgspec.Struct):
    node: str
    quantity: str
    event: Optional[str]
    verdict: str
    reason: Optional[str]
    points: list[Point]
    bytes_per_parameter: Optional[float] = None
    bytes_per_parameter_interval: Optional[tuple[float, float]] = None
    fixed_bytes: Optional[float] = None
    line: list[Point] = []
    prediction: Optional[Point] = None
    predicted_bytes_per_second: Optional[float] = None
    predicted_seconds_to_limit: Optional[float] = None
    predicted_to_fit: Optional[bool] = None
    next_run: Optional[str] = None


def parameter_count(report: Report) -> int | None:
    return max(
        (node.parameter_count for node in report.nodes if node.parameter_count), default=None
    )


def fit_all(reports: Sequence[Report], target: float) -> list[Fit]:
    """A node without parameters of its own, such as replay, is set against the job's."""
    runs = collections.defaultdict(list)
    for report in reports:
        for node in report.nodes:
            runs[node.name].append((node, report, float(parameter_count(report) or 0)))
    growths = [
        _fit_growth(name, each, target)
        for name, each in runs.items()
        if any(n.verdict == "leak" for n, *_ in each)
    ]
    slacks = []
    for name, each in runs.items():
        points = [
            Point(count, n.slack_bytes, n.slack_bytes * _SLACK_ERROR)
            for n, _, count in each
            if n.slack_bytes
        ]
        if any(point.bytes >= _MIN_BYTES for point in points):
            slacks.append(_fit(Fit(name, "slack", None, UNCLEAR, None, points), target))
    parts = sorted(slacks + _fit_parts(reports, target), key=_largest_first)
    return growths + parts + _fit_peak(reports, target)


def _largest_first(fit: Fit) -> tuple[bool, float]:
    return fit.verdict == INDEPENDENT, -max(point.bytes for point in fit.points)


def _fit_parts(reports: Sequence[Report], target: float) -> list[Fit]:
    """By kind, in the largest of each group of siblings. A leak's bytes tell only of its age."""
    points, names = collections.defaultdict(list), {}
    for report in reports:
        for family, members in siblings.families(report.nodes).items():
            node = max(members, key=lambda each: each.resident_bytes)
            names[family] = siblings.fold(
                sorted((n.name for n in members), key=siblings.natural_order)
            )
            for kind, size in makeup.by_kind(node).items():
                if kind in makeup.MODEL_KINDS or (kind not in _UNSCALED and node.verdict != "leak"):
                    error = size * _SLACK_ERROR * (kind in ("native", "unknown"))
                    points[family, kind].append(Point(parameter_count(report) or 0, size, error))
    return [
        _fit(Fit(names[family], kind, None, UNCLEAR, None, found), target)
        for (family, kind), found in points.items()
        if len(found) >= _MIN_RUNS
        and (kind in makeup.MODEL_KINDS or any(point.bytes >= _MIN_BYTES for point in found))
    ]


def _fit_peak(reports: Sequence[Report], target: float) -> list[Fit]:
    if any(report.leaks or not report.peak_bytes for report in reports):
        return []
    points = [Point(parameter_count(report) or 0, report.peak_bytes or 0, 0) for report in reports]
    fit = _fit(Fit(JOB, "peak", None, UNCLEAR, None, points), target)
    if fit.prediction and (limit := _limit_bytes(reports[-1])):
        fit.predicted_to_fit = fit.prediction.bytes <= limit
    return [fit]


def _limit_bytes(report: Report) -> float:
    return sum(host.limit_bytes or 0 for host in report.hosts)


def _fit_growth(name: str, runs: list[tuple[NodeReport, Report, float]], target: float) -> Fit:
    """Per event, because larger models step more slowly."""
    events = collections.Counter(node.event for node, *_ in runs if node.event)
    if not events:
        return Fit(
            name,
            "growth",
            None,
            UNCLEAR,
            "its growth follows no counted event",
            [],
            next_run="add distmem.count to its loop, and run the sweep again",
        )
    event = events.most_common(1)[0][0]
    runs = [run for run in runs if run[0].event == event]
    points = [
        Point(
            count,
            node.bytes_per_event,
            (node.bytes_per_event_interval[1] - node.bytes_per_event_interval[0]) / 2,
        )
        for node, _, count in runs
        if node.bytes_per_event and node.bytes_per_event_interval
    ]
    fit = _fit(Fit(name, f"growth per {event}", event, UNCLEAR, None, points), target)
    if fit.prediction and fit.prediction.bytes > 0:
        counts = [count for *_, count in runs]
        pauses = [1 / (node.events_per_second or math.inf) for node, *_ in runs]
        fit.predicted_bytes_per_second = fit.prediction.bytes / max(
            _rising(counts, pauses, target), 1e-9
        )
        limit = _limit_bytes(runs[-1][1])
        bases = [_without_leaks(report) for _, report, _ in runs]
        room = limit - _rising(counts, bases, target)
        if room > 0:
            fit.predicted_seconds_to_limit = room / fit.predicted_bytes_per_second
        elif limit:
            fit.predicted_to_fit = False
    return fit


def _without_leaks(report: Report) -> float:
    lost = sum(
        (n.bytes_per_second or 0) * (report.seconds - (n.onset_seconds or 0)) for n in report.leaks
    )
    return max((report.total_bytes or 0) - lost, 0)


def _rising(x: Sequence[float], y: Sequence[float], target: float) -> float:
    """A line's value for what a larger model never makes smaller."""
    slope, intercept = np.polyfit(np.array(x) / target, y, 1)
    return max(float(slope + intercept), min(y) / 2) if slope > 0 else float(np.mean(y))


def _fit(fit: Fit, target: float) -> Fit:
    x, y, errors = (
        np.array([getattr(p, name) for p in fit.points]) for name in Point.__struct_fields__
    )
    if len(set(x)) < _MIN_RUNS or x.max() < _MIN_SPREAD * x.min():
        fit.reason = (
            f"it takes {_MIN_RUNS} sizes that show it, the largest {_MIN_SPREAD} times the smallest"
        )
        fit.next_run = _larger(max(x, default=target), 2)
        return fit
    design = np.stack([np.ones(len(x)), x / x.max()], axis=1)
    weights = student_t(30) / np.maximum(errors, _MIN_ERROR * y)
    weighted = design * weights[:, None]
    covariance = np.linalg.inv(weighted.T @ weighted)
    solution = covariance @ weighted.T @ (y * weights)
    # Where the points scatter more than their own intervals allow, the scatter sets the interval.
    scatter = math.sqrt(float(np.sum(((y - design @ solution) * weights) ** 2)) / (len(x) - 2))
    covariance *= (student_t(30) * max(scatter, 1)) ** 2

    def at(count: float) -> Point:
        row = np.array([1, count / x.max()])
        return Point(count, float(row @ solution), math.sqrt(row @ covariance @ row))

    margin, largest = math.sqrt(covariance[1, 1]), max(float(solution.sum()), 1e-9)
    low, high = float(solution[1] - margin), float(solution[1] + margin)
    if low >= _MOSTLY * largest:
        fit.verdict = PROPORTIONAL
    elif max(-low, high) <= _HARDLY * largest:
        fit.verdict = INDEPENDENT
    elif low > 0 and margin <= _HARDLY * largest:
        fit.verdict = MIXED
    else:
        fit.reason = "the runs differ by too little to show it above their noise"
        fit.next_run = _larger(x.max(), 4)
    fit.fixed_bytes, fit.bytes_per_parameter = float(solution[0]), float(solution[1] / x.max())
    fit.bytes_per_parameter_interval = low / float(x.max()), high / float(x.max())
    fit.line = [at(float(count)) for count in np.linspace(0, max(target, x.max()), 20)]
    fit.prediction = at(target)
    return fit


def _larger(count: float, factor: int) -> str:
    return f"run a model of about {units.count(count * factor)} parameters, for a minute or more"


def parameters_at(size: float, sizes: Sequence[float], counts: Sequence[float]) -> float:
    """Layers make the count a polynomial in the width, and linear in the depth."""
    return float(np.polyval(np.polyfit(sizes, counts, min(len(set(sizes)) - 1, 2)), size))
