"""From a node's evidence and its last assessment to the next one."""

from __future__ import annotations

import dataclasses
import math

from msgspec.structs import replace

from distmem.analysis import ending, leak, rates, resources, signals, trend
from distmem.analysis.signals import Evidence
from distmem.analysis.trend import Signal
from distmem.recording.findings import Assessment, Bound, Filling, Growth
from distmem.recording.history import Series

SUSPICION = 1 / 3  # Of the evidence for a leak: leaves 16 s to find a buffer before the alarm.
_SLACK_SHARE = 0.25  # Of anonymous memory. Less is what any allocator keeps.
_SLACK_GROWTHS = 2.5  # Times min_growth: 60 MiB by default.
_SLACK_SECONDS = 30.0
_VAGUE_SHARE = 0.5  # Of an item's bytes. With a larger error, a ceiling would only mislead.
_WAIT_SECONDS = 60.0


def assess(evidence: Evidence, may_alarm: bool = True) -> Assessment:
    """With `may_alarm` off, a new leak stays a suspect: a snapshot may yet find a buffer."""
    previous, samples = evidence.assessment, evidence.samples
    if not len(samples):
        return previous
    result = Assessment(
        seconds=float(samples.seconds[-1]),
        bounds=dict(previous.bounds),
        resident_bytes=float(samples["resident"][-3:].max()),  # The very last may be mid-exit.
        peak_bytes=max(previous.peak_bytes, float(samples["peak"].max())),
    )
    moving = signals.of(evidence)
    for name, signal in moving.items():
        if name in previous.growths:
            _continue(name, signal, previous.growths[name], evidence, result)
        elif may_alarm or name not in resources.LEAKS:
            _start(name, signal, _bound(name, previous, moving), result)
        else:
            result.is_suspect = True
    _bound_the_heap(previous, result, moving)
    if evidence.has_readings:
        result.slack_bytes = _slack_bytes(evidence.readings, "slack" in result.growths)
    result.fillings = [
        _filling(name, result.growths[name], evidence, ending.settled(moving[name]))
        for name in resources.LOOK_ALIKES
        if name in result.growths
    ]
    result.fillings.sort(
        key=lambda filling: (filling.mechanism == "file-pages", -filling.bytes_per_second)
    )
    result.signal = next((name for name in resources.LEAKS if name in result.growths), None)
    if result.signal:
        result.verdict = "leak"
        leak.quantify(result, evidence, moving)
    else:
        result.verdict = _benign_verdict(result, evidence)
    return result


def failed(previous: Assessment, error: Exception) -> Assessment:
    """What stands when judging has raised: a leak that was found, but nothing that reassures."""
    verdict = "leak" if previous.verdict == "leak" else "undecided"
    return replace(previous, verdict=verdict, error=repr(error)[:200])


def _start(name: str, signal: Signal, bound: Bound | None, result: Assessment) -> None:
    growth = trend.find(signal, bound)
    if not growth and name == "buffer":
        growth = trend.any_rise(signal, bound)
    growth = rates.measured(signal, growth) if growth else None
    if growth and (name not in resources.LEAKS or _is_borne_out(name, growth, signal)):
        result.growths[name] = growth
    elif name in resources.LEAKS:
        result.is_suspect = result.is_suspect or bool(trend.find(signal, bound, SUSPICION))


def _is_borne_out(name: str, growth: Growth, signal: Signal) -> bool:
    """By the fitted line. The median blunts a sawtooth's troughs, so it must also be certain."""
    is_certain = growth.low_per_second > 0 or name != "typical_heap"
    return is_certain and growth.per_second * growth.window_seconds >= signal.min_growth / 2


def _continue(
    name: str, signal: Signal, growth: Growth, evidence: Evidence, result: Assessment
) -> None:
    signal = ending.settled(signal)
    # Replay waits while the learner compiles, and is no less filling for that.
    earlier = signal.floor[signal.at(signal.seconds[-1] - _WAIT_SECONDS)]
    if (name == "buffer" and signal.floor[-1] > earlier) or not ending.is_over(signal, growth):
        result.growths[name] = rates.measured(signal, growth)
    elif name in resources.LEAKS and _is_idle(evidence, signal, growth):
        result.growths[name] = growth
    elif name not in signals.HEAP_VIEWS:
        result.bounds[name] = ending.bound_after(signal, growth)


def _is_idle(evidence: Evidence, signal: Signal, growth: Growth) -> bool:
    """A leak per step stops when the steps do, as in a partition, and is no less a leak."""
    node, readings = evidence.node, evidence.readings
    fit = evidence.assessment.event_fit
    if not fit or fit.event not in node.events:
        return False
    counts, seconds = readings[f"event{node.events.index(fit.event)}"], growth.window_seconds
    recent = counts[-1] - counts[readings.at(readings.seconds[-1] - seconds)]
    since = signal.values[signal.at(growth.onset_seconds) :]
    is_kept = since[-1] >= since.max() - (since.max() - since[0]) / 4
    return bool(is_kept and recent * fit.bytes_per_event < growth.first_per_second * seconds / 2)


def _bound_the_heap(previous: Assessment, result: Assessment, moving: dict[str, Signal]) -> None:
    """Its views share one bound, or what ended in one would be raised again in another."""
    ended = [previous.growths[name] for name in signals.HEAP_VIEWS if name in previous.growths]
    if (
        ended
        and "heap" in moving
        and not any(name in result.growths for name in signals.HEAP_VIEWS)
    ):
        result.bounds["heap"] = ending.bound_after(moving["heap"], ended[0])


def _bound(name: str, previous: Assessment, moving: dict[str, Signal]) -> Bound | None:
    if name not in signals.HEAP_VIEWS:
        return previous.bounds.get(name)
    bound, heap = previous.bounds.get("heap"), moving.get("heap")
    if not bound or (heap and heap.floor[-1] > bound.level + heap.min_growth / 2):
        return None
    return Bound(math.inf, bound.seconds)


def _filling(name: str, growth: Growth, evidence: Evidence, signal: Signal) -> Filling:
    samples, last = evidence.samples, evidence.samples.at(signal.seconds[-1])
    interval = growth.low_per_second, growth.high_per_second
    filling = Filling(
        resources.LOOK_ALIKES[name].mechanism or name,
        growth.per_second,
        interval,
        float(samples["resident"][max(last - 2, 0) : last + 1].max()),
    )
    column = {"lazy": "anonymous", "lazy_shared": "shared_memory", "file": "file"}.get(name)
    filling.is_shared = name == "lazy_shared"
    if name == "buffer" and evidence.account:
        start = rates.fit_start(signal, growth)
        end = evidence.readings.at(signal.seconds[-1]) + 1  # Later readings may be mid-exit.
        buffers = [dataclasses.replace(b, items=b.items[:end]) for b in evidence.account.buffers]
        growing = [b for b in buffers if b.items[-1] > b.items[start]]
        filling.room_bytes = sum(buffer.room_bytes for buffer in growing)
        error = sum(buffer.room_bytes * buffer.error_share for buffer in growing)
        filling.room_interval = max(filling.room_bytes - error, 0), filling.room_bytes + error
        if growing:
            main = max(growing, key=lambda buffer: buffer.gauge.capacity * buffer.item_bytes)
            filling.buffer, filling.capacity = main.gauge.name, main.gauge.capacity
            filling.items, filling.item_bytes = int(main.items[-1]), main.item_bytes
            if main.gauge.others:
                filling.buffer += f" and {len(main.gauge.others)} more"
            if main.error_share > _VAGUE_SHARE:
                filling.room_bytes = filling.room_interval = filling.item_bytes = None
    elif name == "copied":
        filling.room_bytes = float(samples["inherited"][last])
    elif column and column in evidence.node.ceilings:
        filling.room_bytes = max(evidence.node.ceilings[column] - float(samples[column][last]), 0)
    elif name == "device_slack":
        filling.room_bytes = 0  # It takes no host memory.
    return filling


def _slack_bytes(readings: Series, is_growing: bool) -> float | None:
    """What stayed free for a while, and is resident: pages never touched cost nothing."""
    if not readings.has("kept"):
        return None
    recent = readings.seconds >= readings.seconds[-1] - _SLACK_SECONDS / (10 if is_growing else 1)
    return max(float((readings["anonymous"] - readings["touched"])[recent].min()), 0)


def _benign_verdict(result: Assessment, evidence: Evidence) -> str:
    previous = evidence.assessment
    for filling in result.fillings:
        if filling.mechanism == "allocator":
            return "slack"
        if filling.room_bytes != 0:
            return "filling"
    samples = evidence.samples
    if samples.seconds[-1] - samples.seconds[0] < signals.LEAK_SECONDS:
        return "undecided"
    if result.is_suspect and previous.verdict == "undecided":
        return "undecided"
    if result.slack_bytes:
        leeway = 0.5 if previous.verdict == "slack" else 1
        anonymous = evidence.readings["anonymous"][-1]
        needed = max(_SLACK_GROWTHS * evidence.min_growth_bytes, _SLACK_SHARE * anonymous)
        if result.slack_bytes >= leeway * needed:
            return "slack"
    return "stable"
