"""How far a series may climb by chance, judging by how it has moved so far.

A backlog or an allocator wanders, and among all the windows of a long run some climb evenly.
"""

from __future__ import annotations

import math

import numpy as np

from distmem.recording.history import Array

_PAST_WINDOWS = 32  # Further back, the history is too thin to show a window's detail.
_BLOCKS = 12  # To a window.
_CELLS = 24
_MEDIAN_TO_DEVIATION = 1.48
# What growth must be, as a multiple of each measure.
_SWING_FACTOR = 4.0
_TOOTH_FACTOR = 2.5  # A step up as one tooth ends, and then the next tooth, come to twice as much.
_SPREAD_FACTOR = 6.0
_WANDER_FACTOR = 3.0
_SCATTER_FACTOR = 5.0


def reach(seconds: Array, values: Array, floor: Array, window: float) -> float:
    """The growth that the latest `window` must pass."""
    block = window / _BLOCKS
    count = int(min((seconds[-1] - seconds[0] - window) / block, _BLOCKS * _PAST_WINDOWS))
    # Heights above the floor: only what was given back, so no start-up and no earlier leak.
    past = _minima(seconds, values - floor, seconds[-1] - window, block, count)
    cells = _minima(seconds, values, seconds[-1], window / _CELLS, _CELLS)
    return max(
        _SWING_FACTOR * _swing(past),
        _TOOTH_FACTOR * _tooth(seconds, values - floor, window),
        _SPREAD_FACTOR * _spread(past),
        _WANDER_FACTOR * _wander(cells),
    )


def scatter(values: Array) -> float:
    """The growth that a line through the middle of these values must pass."""
    moves = np.diff(values)
    deviation = _MEDIAN_TO_DEVIATION * float(np.median(np.abs(moves - np.median(moves))))
    return _SCATTER_FACTOR * deviation * math.sqrt(6 / len(values))


def _minima(seconds: Array, values: Array, end: float, block: float, count: int) -> Array:
    edges = seconds.searchsorted(end - block * np.arange(count, -1, -1), "right")
    return np.minimum.reduceat(values[: edges[-1]], np.minimum(edges[:-1], edges[-1] - 1))


def _swing(past: Array) -> float:
    """The second largest gradual climb or slide, such as a tooth. One is no habit.

    Each is no longer than a window, and counts as three times its weakest third, so that a step up
    or down counts for nothing.
    """
    swing = 0.0
    for third in (third for third in (1, 2, 4) if len(past) > 3 * third):
        gains = past[third:] - past[:-third]
        thirds = np.stack([gains[: -2 * third], gains[third:-third], gains[2 * third :]])
        sizes = 3 * np.maximum(thirds.min(axis=0), -thirds.max(axis=0))
        largest = int(sizes.argmax())
        sizes[max(largest - 3 * third + 1, 0) : largest + 3 * third] = 0
        swing = max(swing, float(sizes.max()))
    return swing


def _tooth(seconds: Array, heights: Array, window: float) -> float:
    """The second largest unbroken climb before the window that took a third as long as it."""
    past = heights[: seconds.searchsorted(seconds[-1] - window, "right")]
    ends = np.flatnonzero(np.diff(past) <= 0)
    starts = np.append(0, ends[:-1] + 1)[: len(ends)]
    is_long = (seconds[ends] - seconds[starts] >= window / 3) & (ends - starts >= _CELLS // 3)
    climbs = np.sort((past[ends] - past[starts])[is_long])
    return float(climbs[-2]) if len(climbs) > 1 else 0.0


def _spread(past: Array) -> float:
    """The usual change over a window. A short past is extended as a random walk would be."""
    lag = min(len(past) // 3, _BLOCKS)
    if lag < _BLOCKS // 3:
        return 0.0
    lows = np.minimum(past[1:], past[:-1])
    usual = float(np.median(np.abs(lows[lag:] - lows[:-lag])))
    return _MEDIAN_TO_DEVIATION * usual * math.sqrt(_BLOCKS / lag)


def _wander(cells: Array) -> float:
    """The deviation of a random walk with the window's own small moves.

    A move that the next one undoes is noise and adds nothing. Stairs and teeth are clipped.
    """
    moves = np.diff(cells)
    moves -= np.median(moves)
    most = 2.5 * _MEDIAN_TO_DEVIATION * np.median(np.abs(moves))
    moves = np.clip(moves, -most, most)
    moves -= moves.mean()
    return math.sqrt(max(float(moves @ moves + 2 * moves[1:] @ moves[:-1]), 0))
