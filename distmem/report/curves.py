"""Series thinned for drawing, so that a page's size does not follow the run's length."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Optional

import numpy as np
from numpy.typing import NDArray

from distmem.recording.history import Array
from distmem.units import MIB

POINTS = 400

Curve = list[Optional[float]]


def highest_rows(heights: Array, points: int) -> NDArray[np.intp]:
    """The first row, the last, and the highest of each stretch between, so no peak is lost.

    Stretches are equal in rows, so that the recent past stays the sharpest.
    """
    count = len(heights)
    if count <= points:
        return np.arange(count)
    stretches = np.arange(count) * (points - 2) // count
    order = np.lexsort((-np.nan_to_num(heights), stretches))
    firsts = np.flatnonzero(np.diff(stretches, prepend=-1))
    return np.unique([0, *order[firsts], count - 1])


def added(seconds: Array, series: Iterable[tuple[Array, Array]]) -> Array:
    """The sum at those times. Each series counts from its first row to its last."""
    total = np.zeros(len(seconds))
    for times, values in series:
        if len(times):
            total += np.nan_to_num(np.interp(seconds, times, values, left=0, right=0))
    return total


def plain(values: Array) -> Curve:
    return [None if value != value else value for value in values.round(1).tolist()]


def mib(byte_counts: Array) -> Curve:
    return plain(byte_counts / MIB)
