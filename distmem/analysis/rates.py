"""How fast a growth that has been found is going."""

from __future__ import annotations

import math

import numpy as np

from distmem.analysis import ending, slope
from distmem.analysis.trend import Signal
from distmem.recording.findings import Growth

_MIN_BLOCKS = 3


def fit_start(signal: Signal, growth: Growth) -> int:
    """The rate is of the later half, which is what the time left depends on."""
    now = signal.seconds[-1]
    span = max(
        growth.window_seconds,
        4 * ending.longest_stall(signal, growth),
        (now - growth.onset_seconds) / 2,
    )
    return int(signal.at(max(now - span, growth.onset_seconds + growth.window_seconds / 12)))


def measured(signal: Signal, growth: Growth) -> Growth:
    start = fit_start(signal, growth)
    seconds, values = signal.seconds[start:], signal.values[start:]
    periods = (seconds[-1] - seconds[0]) / max(ending.longest_stall(signal, growth), 1e-3)
    # A block must span a tooth or a step. Noise stalls the floor too, but there more blocks win.
    counts = {int(np.clip(periods, _MIN_BLOCKS, slope.MAX_BLOCKS)), slope.MAX_BLOCKS}
    lines = [
        line for blocks in counts if (line := slope.fit(seconds, values, blocks)) and line.value > 0
    ]
    if lines:
        line = min(lines, key=lambda line: line.high - line.low)
        is_first = not growth.per_second
        first = min(growth.first_per_second or math.inf, line.value if is_first else math.inf)
        return Growth(*_span(growth), *line, first)
    if growth.per_second:  # As it was, but with nothing to recommend it.
        return Growth(
            *_span(growth), growth.per_second, 0, 2 * growth.per_second, growth.first_per_second
        )
    mean = (
        float(signal.floor[-1] - signal.floor[signal.at(growth.onset_seconds)])
        / growth.window_seconds
    )
    return Growth(growth.onset_seconds, growth.window_seconds, mean, 0, 2 * mean, mean)


def width(growth: Growth) -> float:
    return growth.high_per_second - growth.low_per_second


def _span(growth: Growth) -> tuple[float, float]:
    return growth.onset_seconds, growth.window_seconds
