"""Whether a growth that has been found has stopped."""

from __future__ import annotations

import numpy as np

from distmem.analysis.trend import Signal
from distmem.collection.nodes import TEARDOWN_SECONDS
from distmem.recording.findings import Bound, Growth

_STALL_SHARE = 0.2  # Of the expected gain, below which growth has stopped.
_BLOCKS = 6


def settled(signal: Signal) -> Signal:
    """Without a fall in its last seconds, since the job may be exiting."""
    start = int(signal.at(signal.seconds[-1] - TEARDOWN_SECONDS))
    top = start + int(signal.values[start:].argmax())
    has_fallen = signal.values[top] - signal.values[-1] > signal.min_growth / 8
    return signal.until(signal.seconds[top]) if has_fallen else signal


def longest_stall(signal: Signal, growth: Growth) -> float:
    """The longest wait between two rises of the floor: a staircase's or a sawtooth's period."""
    start = int(signal.at(growth.onset_seconds))
    lowest = signal.floor[start:]
    marks = lowest[0] + (lowest[-1] - lowest[0]) * np.linspace(0.03, 0.85, 28)
    return float(np.diff(signal.seconds[start:][lowest.searchsorted(marks)]).max())


def is_over(signal: Signal, growth: Growth) -> bool:
    """Whether the growth has levelled off, or been given back."""
    now, elapsed = signal.seconds[-1], signal.seconds[-1] - growth.onset_seconds
    if elapsed < growth.window_seconds * 0.99:
        return False

    def stalled(start: float, end: float) -> bool:
        first, last = signal.at(np.array([start, end]))
        watched = np.minimum(np.diff(signal.seconds[first : last + 1]), (end - start) / 8).sum()
        gain = signal.floor[last] - signal.floor[first]
        return bool(
            watched > (end - start) / 2 and gain < _STALL_SHARE * growth.first_per_second * watched
        )

    patience = max(0.75 * growth.window_seconds, 3 * longest_stall(signal, growth))
    lately = now - patience, now - patience / 4
    if patience < elapsed and stalled(*lately) and not _goes_on_above(signal, growth, *lately):
        return True
    return stalled(growth.onset_seconds, growth.onset_seconds + 0.7 * elapsed)


def _goes_on_above(signal: Signal, growth: Growth, start: float, end: float) -> bool:
    """The floor is flat under an evaluation that has passed, but a leak kept its pace on top."""
    edges = signal.at(np.linspace(start, end, _BLOCKS + 1))
    gains = np.diff(np.minimum.reduceat(signal.values, edges)[:-1])
    expected = growth.first_per_second * (end - start) / _BLOCKS
    return bool(expected / 2 < np.median(gains) < 2 * expected)


def bound_after(signal: Signal, growth: Growth) -> Bound:
    """Growth that came to an end may come back, and a later tooth may be half as high again."""
    start = int(signal.at(growth.onset_seconds))
    peak = float(signal.values[start:].max())
    elapsed = float(signal.seconds[-1] - growth.onset_seconds)
    return Bound(peak + (peak - float(signal.values[-12:].min())) / 2, elapsed)
