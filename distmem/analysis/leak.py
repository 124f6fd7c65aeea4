"""The size of a leak: in bytes a second, in bytes an event, and in time to its own limit."""

from __future__ import annotations

import numpy as np

from distmem.analysis import ending, events, rates, resources, signals, slope
from distmem.analysis.signals import Evidence
from distmem.analysis.trend import Signal
from distmem.recording.findings import Assessment, EventFit, Growth

# Widths of a rate's interval, as shares of the rate.
_VAGUE_SHARE = 0.2  # Wider cannot promise the rate within 10%.
_STEADY_SHARE = 0.4


def quantify(result: Assessment, evidence: Evidence, moving: dict[str, Signal]) -> None:
    """Adds to `result` the leak in bytes, against its event, and against any limit of its own."""
    name = result.signal
    assert name
    room = _own_room(name, evidence)
    if room is not None:
        result.seconds_to_own_limit = max(room, 0) / result.growths[name].per_second
    if name == "children":
        samples, count = evidence.samples, result.growths[name]
        signal = Signal(samples.seconds, np.nan_to_num(samples["children_bytes"]), 0, 0, 0)
        result.leak = rates.measured(
            ending.settled(signal), Growth(count.onset_seconds, count.window_seconds)
        )
        return
    in_bytes = (
        {name: result.growths[name]}
        if name in resources.DEVICE_BYTES
        else _on_host(result, evidence, moving)
    )
    if not in_bytes:
        return
    name = max(in_bytes, key=lambda each: in_bytes[each].per_second)
    signal, result.leak = ending.settled(moving[name]), in_bytes[name]
    if name in signals.HEAPS:
        if "off_heap" in moving and "lazy" not in result.growths:
            signal = _with_off_heap(signal, evidence, result.leak)
            result.leak = rates.measured(signal, result.leak)
        _add_stranded_slack(result)
    # The median lags behind the counts, which blurs a staircase.
    raw = [moving["heap"]] if name == "typical_heap" and "heap" in moving else []
    fit, standing = _event_fit(evidence, [signal, *raw], result.leak), _while_idle(evidence)
    # With no new events, a new fit would only rest on fewer of them.
    result.event_fit = standing if standing and (not fit or fit.event == standing.event) else fit


def _on_host(
    result: Assessment, evidence: Evidence, moving: dict[str, Signal]
) -> dict[str, Growth]:
    """The rising signals that are bytes of host memory, with one for each way of seeing them."""
    found = {name: result.growths[name] for name in resources.HOST_BYTES if name in result.growths}
    heaps = [found.pop(name) for name in signals.HEAP_VIEWS if name in found]
    if heaps:
        found.update([_sharpest_view(min(heaps, key=lambda g: g.onset_seconds), evidence, moving)])
    if "anonymous" in found and "writable" in found:  # The faster one includes a look-alike.
        del found[max(("anonymous", "writable"), key=lambda name: found[name].per_second)]
    return found


def _event_fit(evidence: Evidence, views: list[Signal], leak: Growth) -> EventFit | None:
    readings, signal = evidence.readings, views[0]
    if not evidence.has_readings or not evidence.node.events:
        return None
    first, last = readings.seconds.searchsorted(signal.seconds[[rates.fit_start(signal, leak), -1]])
    seconds = readings.seconds[first : last + 1]
    values = [np.interp(seconds, view.seconds, view.values) for view in views]
    return (
        events.best_fit(evidence.node, readings, int(first), values) if len(seconds) > 2 else None
    )


def _while_idle(evidence: Evidence) -> EventFit | None:
    """The last fit stands for as long as its event does not happen."""
    node, readings = evidence.node, evidence.readings
    fit = evidence.assessment.event_fit
    if not fit or fit.event not in node.events:
        return None
    counts = readings[f"event{node.events.index(fit.event)}"]
    return (
        fit
        if counts[-1] == counts[readings.at(readings.seconds[-1] - signals.LOOK_ALIKE_SECONDS)]
        else None
    )


def _own_room(name: str, evidence: Evidence) -> float | None:
    if name == "descriptors" and evidence.node.descriptor_limit:
        return evidence.node.descriptor_limit - float(evidence.samples["descriptors"][-1])
    return _device_room(evidence) if name in resources.DEVICE_BYTES else None


def _add_stranded_slack(result: Assessment) -> None:
    """Leaked blocks strand the free space between them. Slack that keeps step is the leak's."""
    leak, slack = result.leak, result.growths.get("slack")
    if not leak or not slack:
        return
    is_steady = rates.width(slack) <= _STEADY_SHARE * slack.per_second
    if is_steady and slack.onset_seconds <= leak.onset_seconds + leak.window_seconds / 4:
        result.fillings = [
            filling for filling in result.fillings if filling.mechanism != "allocator"
        ]
        result.stranded_per_second = slack.per_second


def _sharpest_view(
    growth: Growth, evidence: Evidence, moving: dict[str, Signal]
) -> tuple[str, Growth]:
    """Of the signals that see the heap, the one that measures its growth best."""
    views = {
        name: rates.measured(ending.settled(moving[name]), growth)
        for name in signals.HEAP_VIEWS
        if name in moving
    }
    held = views.pop("held", None)
    if not views:
        assert held
        return "held", held
    name, whole = min(views.items(), key=lambda view: rates.width(view[1]))
    if held and held.per_second > 0:
        # A container is only part of the heap, so it counts where the heap cannot say better.
        is_vague = (
            rates.width(whole) > _VAGUE_SHARE * whole.per_second
            and held.per_second > whole.low_per_second
        )
        is_blurred = _is_filling(evidence) and whole.per_second < 2 * held.per_second
        if (is_vague or is_blurred) and rates.width(held) <= max(
            rates.width(whole), _VAGUE_SHARE * held.per_second
        ):
            return "held", held
    return name, whole


def _with_off_heap(heap: Signal, evidence: Evidence, growth: Growth) -> Signal:
    """Adds memory that was mapped and touched beside the heap, such as compiled code."""
    readings = evidence.readings
    rows = slice(rates.fit_start(heap, growth), len(heap.seconds))
    lines = [
        slope.fit(readings.seconds[rows], readings[c][rows])
        for c in ("off_heap", "off_heap_mapped")
    ]
    if not all(line and line.low > 0 for line in lines) or heap.seconds[0] != readings.seconds[0]:
        return heap
    return Signal(heap.seconds, heap.values + readings["off_heap"][: len(heap.values)], 0, 0, 0)


def _device_room(evidence: Evidence) -> float | None:
    """In the framework's pool if it has a bound, else on the card and in the framework's cache."""
    if evidence.readings.has("device_room"):
        return float(evidence.readings["device_room"][-1])
    if not evidence.samples.has("gpu_room"):
        return None
    kept = evidence.readings["device_kept"][-1] if evidence.readings.has("device_kept") else 0
    return float(evidence.samples["gpu_room"][-1] + kept)


def _is_filling(evidence: Evidence) -> bool:
    return bool(evidence.account and any(buffer.room_bytes for buffer in evidence.account.buffers))
