"""Peaks that come back, as at each checkpoint or evaluation."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from distmem.analysis import trend
from distmem.recording.findings import Finding, Recurrence
from distmem.recording.history import Series
from distmem.units import MIB

_MIN_BYTES, _MIN_SHARE = 32 * MIB, 0.05  # Of the base.
_ALIKE_FACTOR = 2  # A peak so much higher than the next, as at loading, is not one of them.
_CLEAR_SHARE = 0.2  # Of the base. Two lower peaks may be two compiles.
_MISSED_PERIODS = 3
_TOGETHER_SECONDS = 5.0
_EXIT_ROWS = 4


def find(samples: Series, peak_bytes: float) -> Recurrence | None:
    if peak_bytes < _MIN_BYTES:
        return None
    resident, peaks = samples["resident"], samples["peak"]
    if len(samples) <= 2 * _EXIT_ROWS or (peaks - resident[-_EXIT_ROWS:].min()).max() < _MIN_BYTES:
        return None
    end = len(samples) - _EXIT_ROWS
    base = trend.floor(resident[:end])
    base = np.append(base, np.full(_EXIT_ROWS, base[-1]))
    heights = peaks - base
    least = max(_MIN_BYTES, _MIN_SHARE * float(base[-1]))
    # A row whose own lowest is near the base ends a peak, though it may hold the next.
    is_high, is_down = heights >= least, resident - base < least / 2
    starts = np.flatnonzero(is_high & np.append(True, is_down[:-1]))
    if len(starts) < 2:
        return None
    tops = np.maximum.reduceat(heights, starts)
    usual = float(np.sort(tops)[-2])
    alike = (tops >= usual / _ALIKE_FACTOR) & (tops <= usual * _ALIKE_FACTOR)
    times = samples.seconds[starts[alike]]
    if len(times) < (2 if usual >= _CLEAR_SHARE * base[-1] else 3):
        return None
    period = float(np.median(np.diff(times)))
    longest = float(np.diff(times).max())
    if samples.seconds[-1] - times[-1] > _MISSED_PERIODS * longest + _TOGETHER_SECONDS:
        return None
    return Recurrence(float(tops[alike][-3:].max()), period, float(times[-1]))


def together(findings: Iterable[Finding]) -> float:
    """The most that nodes add at one time, as ranks do that all save at once."""
    peaks = [finding.recurrence for finding in findings if finding.recurrence]
    times, heights = (
        np.array([getattr(p, n) for p in peaks]) for n in ("last_seconds", "height_bytes")
    )
    periods = np.array([peak.period_seconds for peak in peaks])
    highest = int(heights.argmax()) if peaks else 0
    near = np.minimum(periods / 8, _TOGETHER_SECONDS)
    return float(heights[np.abs(times - times[highest]) <= near].sum()) if peaks else 0.0
