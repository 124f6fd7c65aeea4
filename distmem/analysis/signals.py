"""Accounts for a node's memory: one signal for each way of leaking, and for each look-alike.

resident = live data + allocator slack + file pages + shared pages
live data = buffers with a known capacity + the rest
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from distmem.analysis import buffers, resources
from distmem.analysis.trend import Signal
from distmem.collection.nodes import Node
from distmem.recording.findings import Assessment
from distmem.recording.history import Array, Series
from distmem.settings import Settings
from distmem.units import HOUR_SECONDS, MIB

# As long as a call within 30 s of the onset allows: all growth that ends sooner goes uncalled.
LEAK_SECONDS = 24.0
COUNT_SECONDS = 40.0  # Pools of workers and connections take longer than that to start.
LOOK_ALIKE_SECONDS = 10.0  # They raise no alarm, so they can be named early.
# In /proc, imports look like growth, and so do an allocator's new highs, which come in steps.
_RESIDENT_SECONDS = 60.0
_MIN_READINGS = 3
_TYPICAL_NOISE = 0.15  # A median smooths noise into ramps, so it counts only where it is clean.

HEAPS = ("heap", "typical_heap")
HEAP_VIEWS = (*HEAPS, "held")


@dataclasses.dataclass
class Evidence:
    node: Node
    samples: Series
    readings: Series
    settings: Settings
    assessment: Assessment = dataclasses.field(default_factory=Assessment)  # The latest.

    @property
    def has_readings(self) -> bool:
        return len(self.readings) >= _MIN_READINGS

    @property
    def min_growth_bytes(self) -> float:
        return max(self.settings.min_growth_mb, 0.25) * MIB  # Below that, a process's own stir.

    @functools.cached_property
    def account(self) -> buffers.Account | None:
        return buffers.account(self.node, self.readings) if self.has_readings else None


def of(evidence: Evidence) -> dict[str, Signal]:
    """The signals that this node has evidence for, less those that have hardly moved."""
    sources = [_from_samples(evidence)]
    samples = evidence.samples
    if evidence.has_readings:
        sources.append(_from_readings(evidence))
        # Readings can fail, or be far apart, and memory can leak meanwhile.
        if not {"anonymous", "writable"} & evidence.assessment.growths.keys():
            samples = samples.since(evidence.readings.seconds[-1])
    if len(samples) > _MIN_READINGS * evidence.has_readings:
        sources.append(_without_readings(evidence, samples))
    return {name: signal for source in sources for name, signal in source if signal}


Named = Iterator[tuple[str, "Signal | None"]]


def _signal(
    evidence: Evidence,
    name: str,
    series: Series,
    values: Array,
    witnesses: Sequence[Array] = (),
    alibis: Sequence[Array] = (),
    allowance: Array | None = None,
) -> tuple[str, Signal | None]:
    settings = evidence.settings
    growth, per_hour = evidence.min_growth_bytes, settings.min_rate_mb_per_hour * MIB
    shortest = LEAK_SECONDS
    if least := resources.ALL[name].least:
        growth, per_hour = least
        growth *= max(settings.min_growth_mb / Settings.min_growth_mb, 0.5)
        per_hour *= settings.min_rate_mb_per_hour / Settings.min_rate_mb_per_hour
        shortest = COUNT_SECONDS
    elif name in resources.LOOK_ALIKES:
        growth, shortest = growth / 2, LOOK_ALIKE_SECONDS
    kin = HEAP_VIEWS if name in HEAP_VIEWS else (name,)
    is_followed = any(each in evidence.assessment.growths for each in kin)
    if len(values) < 2 or not (is_followed or values[-1] - np.fmin.reduce(values) >= growth / 4):
        return name, None
    known = ~np.isnan(values)
    if not known[-1]:
        return name, None
    rows = slice(None) if known.all() else known
    drift = evidence.account.drift if name in HEAPS and evidence.account else None
    # With an allocator whose books are closed, live bytes are resident ones.
    is_resident = name in ("anonymous", "writable") or (name in HEAPS and not series.has("kept"))
    warmup = None
    if evidence.has_readings:
        readings = evidence.readings
        warmup = np.interp(series.seconds[rows], readings.seconds, readings["warmup_seconds"])
    return name, Signal(
        series.seconds[rows],
        values[rows],
        growth,
        per_hour / HOUR_SECONDS,
        shortest,
        [witness[rows] for witness in witnesses if not np.isnan(witness[-1])],
        [alibi[rows] for alibi in alibis],
        None if allowance is None else allowance[rows],
        None if name == "buffer" or warmup is None or np.isnan(warmup[-1]) else warmup,
        _TYPICAL_NOISE if name == "typical_heap" else math.inf,
        _RESIDENT_SECONDS if is_resident else 0,
        drift and (drift[0][rows], drift[1]),
        series["live"][rows] if name == "typical_heap" else None,
    )


def _columns(evidence: Evidence, stream: str, series: Series) -> Named:
    for name, resource in resources.ALL.items():
        if resource.stream == stream:
            yield _signal(evidence, name, series, series[name])


def _from_samples(evidence: Evidence) -> Named:
    samples = evidence.samples
    signal = functools.partial(_signal, evidence)
    yield from _columns(evidence, "samples", samples)
    # A new segment is a new mapping. Touching one that is already mapped is bounded.
    shared, mapped = samples["shared_memory"], samples["mapped"] - samples["writable"]
    yield signal("shared_memory", samples, shared, witnesses=[mapped])
    yield signal("lazy_shared", samples, shared, alibis=[mapped])
    yield signal("copied", samples, -samples["inherited"])
    if not evidence.readings.has("device"):
        yield signal("gpu", samples, samples["gpu"])


def _without_readings(evidence: Evidence, samples: Series) -> Named:
    """A leak has to map more memory. Filling what is mapped already does not."""
    anonymous, writable = samples["anonymous"], samples["writable"]
    yield _signal(evidence, "anonymous", samples, anonymous, witnesses=[writable])
    if samples.has("writable"):
        yield _signal(evidence, "writable", samples, writable, witnesses=[anonymous / 3])
    if samples.has("writable") and not evidence.has_readings:
        yield _signal(evidence, "lazy", samples, anonymous, alibis=[writable])


def _from_readings(evidence: Evidence) -> Named:
    readings, account = evidence.readings, evidence.account
    signal = functools.partial(_signal, evidence)
    live, anonymous, touched = readings["live"], readings["anonymous"], readings["touched"]
    buffered, error = (account.buffered, account.error) if account else (0, None)
    # A learner is seldom caught between two steps, and those rare dips would set its floor.
    for name, column in zip(HEAPS, ("live", "typical_live")):
        yield signal(
            name, readings, readings[column] - buffered, [touched - buffered], allowance=error
        )
    if account:
        yield signal("held", readings, account.held, [live, touched])
        yield signal("buffer", readings, account.buffered)
    off_heap, mapped = readings["off_heap"], readings["off_heap_mapped"]
    error = account.buffered if account else None
    yield signal("off_heap", readings, off_heap, [mapped, anonymous], allowance=error)
    yield signal("lazy", readings, off_heap, [anonymous], alibis=[mapped])
    yield signal("slack", readings, readings["kept"], [anonymous / 2])
    yield from _columns(evidence, "readings", readings)
    # Without new segments, an old one is being filled.
    size = readings["segment_bytes"][-1] / max(readings["segments"][-1], 1)
    yield signal(
        "segment_bytes", readings, readings["segment_bytes"], [readings["segments"] * size]
    )
    yield signal("device_slack", readings, readings["device_kept"])
