"""The slope of the line that a series rests on, with an interval."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from distmem.recording.history import Array

MAX_BLOCKS = 12
_MIN_BLOCKS_FOR_JUMPS = 8
# Student's t at 97.5%, by degrees of freedom.
_T = (math.inf, 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18)


class Slope(NamedTuple):
    value: float
    low: float
    high: float


def student_t(degrees_of_freedom: int) -> float:
    return (
        _T[degrees_of_freedom] if degrees_of_freedom < len(_T) else 1.96 + 2.5 / degrees_of_freedom
    )


@functools.cache
def _pairs(count: int) -> tuple[np.typing.NDArray[np.intp], ...]:
    return np.triu_indices(count, 1)


def fit(x: Array, y: Array, blocks: int = MAX_BLOCKS) -> Slope | None:
    """Theil-Sen through each block's lowest point, once the trend is taken out.

    Those points are a staircase's corners and a sawtooth's troughs, wherever the series starts and
    ends. The interval comes from the slopes between neighbours, since levels are autocorrelated.
    """
    if len(x) < 3 or x[-1] <= x[0]:
        return None
    block_of = np.minimum(((x - x[0]) * (blocks / (x[-1] - x[0]))).astype(int), blocks - 1)
    starts = np.flatnonzero(np.diff(block_of, prepend=-1))
    if len(starts) < 2:
        return None
    slope = 0.0
    for _ in range(3):
        lowest = np.lexsort((y - slope * x, block_of))[starts]
        xs, ys = x[lowest], y[lowest]
        slope = _theil_sen(xs, ys)
    ys = _without_jumps(xs, ys)
    slope = _theil_sen(xs, ys)
    errors = np.diff(ys - slope * xs)
    degrees = max(len(errors) - 1, 1)
    spread = math.sqrt(float(errors @ errors) / degrees * len(errors)) / float(xs[-1] - xs[0])
    margin = student_t(degrees) * spread
    return Slope(slope, slope - margin, slope + margin)


def _median(values: Array) -> float:
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _theil_sen(x: Array, y: Array) -> float:
    first, second = _pairs(len(x))
    return _median((y[second] - y[first]) / (x[second] - x[first]))


def _without_jumps(x: Array, y: Array) -> Array:
    """One step up, or one plateau, on a line that clearly rises without it, is not its slope."""
    if len(x) < _MIN_BLOCKS_FOR_JUMPS:
        return y
    widths, gains = np.diff(x), np.diff(y)
    slope = _median(gains / widths)
    errors, growth = gains - slope * widths, slope * float(x[-1] - x[0])
    is_jump = np.abs(errors) > max(growth / 10, 6 * _median(np.abs(errors)))
    is_clear = np.abs(errors[~is_jump]).sum() < growth and np.count_nonzero(errors[is_jump] > 0) < 2
    return y - np.cumsum(np.append(0, errors * is_jump)) if is_clear and is_jump.sum() <= 2 else y
