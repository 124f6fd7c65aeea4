"""Whether a signal is rising for good.

Everything is read off the floor: at each time, the lowest that the signal has been since. Memory
under the floor was never given back. A leak lifts it in every part of some window that ends now.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from distmem.analysis import chance
from distmem.recording.findings import Bound, Growth
from distmem.recording.history import Array

_CELLS = 24
_MIN_SAMPLES = 9  # Fewer rise in a row by chance, however long the interval between them.
_NOISE_RANK = 16  # Of 25 heights. It caps their mean: an evaluation that passes is no noise.
_GRID = np.linspace(1, 0, _CELLS + 1)
_WINDOWS = 1.05 ** np.arange(320)  # Dense enough that one starts within two cells of any onset.
# Parts that must each rise, and the most noise allowed: the mean height above the floor, as a
# share of the growth. Four clean steps are a staircase; troughs under noise need to be more.
_TESTS = ((4, 0.06), (6, 0.15), (8, 0.4), (12, 4.0))
# Short windows are many, so they must show more. The shortest still admits 1.6 MiB/s.
_SURCHARGE = 1 + 0.55 * _WINDOWS**-0.7
# The weakest part against the median, and that against the strongest: one or two steps up fail
# it, and so does a step followed by noise. The last part may hold a tooth, and is let off.
_EVENNESS = 0.4
_EDGE = 0.3  # The same for the first and last twelfth: growth that has ended fails it.
_STEADINESS = 0.6  # The second half against the first: a curve that is levelling off fails it.
_WITNESS_SHARE = 0.2  # Of the growth, in the last two thirds of the window.
_WARMUP_SHARE = 0.2
_MAX_WARMUP_SECONDS = 300  # Imports or compiles that go on for longer are no start-up.
_STRAIGHTNESS = 0.06  # The floor's distance from a line, against the growth. 4 steps have 0.07.
_MANY_SAMPLES = 100  # Four to a cell.
_JUMP_SHARE = 1 / 3  # Of the growth. More than one step of the shortest staircase.

Places = np.typing.NDArray[np.intp]
Mask = np.typing.NDArray[np.bool_]


def floor(values: Array) -> Array:
    return np.minimum.accumulate(values[..., ::-1], axis=-1)[..., ::-1]


@dataclasses.dataclass
class Signal:
    seconds: Array
    values: Array
    min_growth: float
    min_per_second: float
    shortest_seconds: float
    witnesses: Sequence[Array] = ()  # Must rise with it.
    alibis: Sequence[Array] = ()  # Must not.
    allowance: Array | None = None  # Its own gain in a window is error, not growth.
    warmup_seconds: Array | None = None
    most_noise: float = math.inf
    patient_seconds: float = 0.0  # A shorter window counts only if the growth is a straight line.
    drift: tuple[Array, float] | None = None  # Like the allowance, but with a limit.
    unsmoothed: Array | None = None  # The readings that a median was taken of.

    @functools.cached_property
    def floor(self) -> Array:
        return floor(self.values)

    def at(self, seconds: Array | float) -> Places:
        """The last sample at or before each time."""
        return np.maximum(self.seconds.searchsorted(seconds, "right") - 1, 0)

    def until(self, seconds: float) -> Signal:
        end = int(self.at(seconds)) + 1
        return Signal(
            self.seconds[:end], self.values[:end], self.min_growth, 0, self.shortest_seconds
        )


def find(signal: Signal, bound: Bound | None = None, strictness: float = 1.0) -> Growth | None:
    """The longest window that shows sustained growth. A lower `strictness` finds suspects."""
    now, span = signal.seconds[-1], signal.seconds[-1] - signal.seconds[0]
    shortest, needed = signal.shortest_seconds * strictness, signal.min_growth * strictness
    if span < shortest or signal.floor[-1] - signal.floor[0] < max(needed, 1e-9):
        return None
    windows = shortest * _WINDOWS
    least = np.maximum(needed * _SURCHARGE, signal.min_per_second * windows)
    starts = signal.at(now - windows)
    may_pass = (windows <= span) & (signal.floor[-1] - signal.floor[starts] >= least)
    may_pass &= len(signal.values) - starts >= _MIN_SAMPLES * strictness
    if bound and signal.floor[-1] <= bound.level + needed / 2:
        may_pass &= windows > 2.5 * bound.seconds  # Only several teeth show a sawtooth rising.
    if not may_pass.any():
        return None
    windows, least = windows[may_pass], least[may_pass]
    samples = signal.at(now - windows[:, None] * _GRID)
    growth = _floor_growth(signal, samples, windows < signal.patient_seconds * strictness)
    is_long = len(signal.values) - samples[:, 0] >= _MANY_SAMPLES
    if is_long.any():
        between = _growth_between_jumps(signal, windows[is_long])
        growth[is_long] = np.maximum(growth[is_long], between)
    passes = (growth > 0) & (growth >= least)
    if not passes.any():
        return None
    passes &= _is_corroborated(signal, samples, growth, windows)
    for index in np.flatnonzero(passes)[::-1][:4]:
        window, gain = float(windows[index]), float(growth[index])
        reach = chance.reach(signal.seconds, signal.values, signal.floor, window)
        if signal.unsmoothed is not None:
            reach = max(reach, chance.scatter(signal.unsmoothed[samples[index, 0] :]))
        if gain >= reach:
            return Growth(float(now - window), window, first_per_second=gain / window)
    return None


def any_rise(signal: Signal, bound: Bound | None) -> Growth | None:
    """For a buffer's own count, which needs no proof: it has grown, and it is still growing."""
    now, window = float(signal.seconds[-1]), signal.shortest_seconds
    start, middle = signal.floor[signal.at(np.array([now - window, now - window / 2]))]
    is_new = signal.floor[-1] >= (bound.level if bound else signal.floor[0]) + signal.min_growth
    return Growth(now - window, window) if is_new and start < middle < signal.floor[-1] else None


def _floor_growth(signal: Signal, samples: Places, must_be_straight: Mask) -> Array:
    levels, starts = signal.floor[samples], samples[:, 0]
    above = np.cumsum(signal.values - signal.floor)
    usual = np.sort(signal.values[samples] - levels, axis=1)[:, _NOISE_RANK]
    noise = np.minimum((above[-1] - above[starts]) / (len(above) - starts), 3 * usual)
    growth = _even_growth(levels, noise, signal.most_noise)
    if must_be_straight.any():
        bends = np.std(levels + growth[:, None] * _GRID, axis=1)
        growth[must_be_straight & (bends > _STRAIGHTNESS * growth)] = 0
    return growth


def _growth_between_jumps(signal: Signal, windows: Array) -> Array:
    """The same for each cell's minimum, less the jumps between two levels.

    An evaluation or a new phase of training hides the floor, but a leak goes on through it.
    """
    edges = signal.at(signal.seconds[-1] - windows[:, None] * np.linspace(1, 0, _CELLS + 2))
    minima = np.minimum.reduceat(signal.values, edges.ravel()).reshape(edges.shape)[:, :-1]
    quarter = _CELLS // 4
    rough = 4 * np.median(minima[:, quarter:] - minima[:, :-quarter], axis=1, keepdims=True)
    surprises = np.diff(minima, prepend=minima[:, :1]) - rough / _CELLS
    shifts = np.where(np.abs(surprises) > _JUMP_SHARE * rough, surprises, 0).cumsum(axis=1)
    levels = minima - shifts
    lowest = floor(levels)
    growth = _even_growth(lowest, (levels - lowest).mean(axis=1), _TESTS[0][1])
    # A jump down must undo the jump up. Any other gives growth back, as a sawtooth's does.
    strays = np.minimum(np.abs(shifts), shifts.max(axis=1, keepdims=True) - shifts).max(axis=1)
    return np.where(strays <= _JUMP_SHARE * growth / 2, growth, 0)


def _even_growth(levels: Array, noise: Array, most_noise: float) -> Array:
    """Each window's growth, or 0 where that growth is not even."""
    tests = [_by_parts(levels, parts, noise, min(most, most_noise)) for parts, most in _TESTS]
    return np.max(tests, axis=0)  # type: ignore[no-any-return]


def _by_parts(levels: Array, parts: int, noise: Array, most_noise: float) -> Array:
    edges = levels[:, :: _CELLS // parts]
    gains = edges[:, 1:] - edges[:, :-1]
    ordered = np.sort(gains, axis=1)
    median = (ordered[:, parts // 2 - 1] + ordered[:, parts // 2]) / 2
    growth = np.minimum(median * parts, levels[:, -1] - levels[:, 0])
    edge = np.minimum(levels[:, 2] - levels[:, 0], levels[:, -1] - levels[:, -3])
    middle = levels[:, _CELLS // 2]
    is_even = (
        (ordered[:, 0] >= _EVENNESS * median)
        & (gains[:, :-1].max(axis=1) <= median / _EVENNESS)
        & (edge >= _EDGE * growth / 12)
        & (levels[:, -1] - middle >= _STEADINESS * (middle - levels[:, 0]))
        & (noise <= most_noise * growth)
    )
    return np.where(is_even, growth, 0)


def _is_corroborated(signal: Signal, samples: Places, growth: Array, windows: Array) -> Mask:
    # An array that is mapped and then filled has its mapping in the window's first third.
    starts, early, late = samples[:, 0], samples[:, _CELLS // 3], samples[:, -2]

    def rises(values: Array) -> Mask:
        lowest = floor(values)
        return lowest[late] - lowest[early] >= _WITNESS_SHARE * growth  # type: ignore[no-any-return]

    holds = np.ones(len(growth), bool)
    for witness in signal.witnesses:
        holds &= rises(witness)
    for alibi in signal.alibis:
        holds &= ~rises(alibi)
    if signal.allowance is not None:
        holds &= growth > signal.allowance[-1] - signal.allowance[starts]
    if signal.drift is not None:
        drift, limit = signal.drift
        holds &= growth > np.minimum(drift[-1] - drift[starts], limit)
    if signal.warmup_seconds is not None:
        warming = np.minimum(signal.warmup_seconds, _MAX_WARMUP_SECONDS)
        holds &= warming[-1] - warming[starts] <= _WARMUP_SHARE * windows
    return holds
