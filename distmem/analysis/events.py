"""Growth in the program's own units: bytes per step, per request or per checkpoint."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distmem.analysis import slope
from distmem.collection.nodes import Node
from distmem.recording.findings import EventFit, Pace
from distmem.recording.history import Array, Series

_MIN_EVENTS = 3
_MISFIT_QUANTILE = 0.6  # A reading may fall between an allocation and its count.
_EQUAL_FACTOR = 2.0  # Misfits within this factor of each other do not tell events apart.
_EQUAL_SHARE = 0.004  # Nor do misfits under this share of the growth.
_UNRELATED_SHARE = 0.05  # An event that misses by this much, where time does not, is not the cause.


def best_fit(node: Node, readings: Series, start: int, views: Sequence[Array]) -> EventFit | None:
    """Each view is the growing bytes at the readings from `start` on. The cleanest decides."""
    fits = [fit for values in views if (fit := _best_for(node, readings, start, values))]
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _best_for(
    node: Node, readings: Series, start: int, values: Array
) -> tuple[float, EventFit] | None:
    rows = slice(start, start + len(values))
    seconds = readings.seconds[rows]
    fits: list[tuple[float, EventFit]] = []
    for slot, event in enumerate(node.events):
        counts = np.maximum.accumulate(np.nan_to_num(readings[f"event{slot}"][rows]))
        line = slope.fit(counts, values) if counts[-1] - counts[0] >= _MIN_EVENTS else None
        if line and line.value > 0:
            per_second = float((counts[-1] - counts[0]) / (seconds[-1] - seconds[0]))
            fits.append((_misfit(counts, values, line), EventFit(event, *line, per_second)))
    by_time = slope.fit(seconds, values)
    if not fits or not by_time:
        return None
    growth = by_time.value * (seconds[-1] - seconds[0])
    best = min(misfit for misfit, _ in fits)
    if best > _EQUAL_FACTOR * _misfit(seconds, values, by_time) + _UNRELATED_SHARE * growth:
        return None
    equals = [fit for misfit, fit in fits if misfit <= _EQUAL_FACTOR * best + _EQUAL_SHARE * growth]
    return best, min(equals, key=lambda fit: _rank(node, fit.event))


def pace(node: Node, readings: Series) -> Pace | None:
    """Of the node's main event, while that went on: not before its first or after its last."""
    for event in sorted(
        (e for e in node.events if e != "compile"), key=lambda each: _rank(node, each)
    ):
        counts = readings[f"event{node.events.index(event)}"]
        seconds, counts = readings.seconds[~np.isnan(counts)], counts[~np.isnan(counts)]
        rises = np.flatnonzero(np.diff(counts) > 0) + 1
        if len(rises) < 2:
            continue
        first, last = rises[0], rises[-1]
        if counts[last] - counts[last - 1] > 1 and len(rises) > 2:  # They may have ended before it.
            last = rises[-2]
        return Pace(event, float((counts[last] - counts[first]) / (seconds[last] - seconds[first])))
    return None


def _rank(node: Node, event: str) -> tuple[bool, ...]:
    hinted = node.facts.hinted_events if node.facts else []
    return event not in hinted, not event.endswith("step"), event != "learner_step"


def _misfit(x: Array, y: Array, line: slope.Slope) -> float:
    residuals = np.sort(y - line.value * x)
    distances = np.sort(np.abs(residuals - residuals[len(residuals) // 2]))
    return float(distances[int(_MISFIT_QUANTILE * len(distances))])
