"""How much of the live data is in buffers with a known capacity."""

from __future__ import annotations

import dataclasses

import numpy as np

from distmem.analysis import slope, trend
from distmem.collection.nodes import TEARDOWN_SECONDS, Gauge, Node
from distmem.recording.history import Array, Series

_MEASURED_ERROR = 0.35  # A snapshot samples the items, and allocators round up by as much as 25%.
_FITTED_ERROR = 1.0  # Items that we cannot see, such as Reverb's compressed ones, may double.
_DRIFT = 0.06  # Of a full table. R2D2's items compress about 2% worse as its LSTM trains.
_SAMPLED_ERROR = 0.05
_MIN_FIT_POINTS = 4
_PROVEN_SECONDS = 30.0  # A container has then been followed for longer than the shortest window.


@dataclasses.dataclass
class Buffer:
    gauge: Gauge
    items: Array
    item_bytes: float
    error_share: float = _SAMPLED_ERROR  # Of item_bytes: half of a 95% interval.

    @property
    def room_bytes(self) -> float:
        return max(self.gauge.capacity - float(self.items[-1]), 0) * self.item_bytes


@dataclasses.dataclass
class Account:
    buffers: list[Buffer]
    buffered: Array  # Bytes in the buffers.
    error: Array  # How far `buffered` may be off, summed over time.
    drift: tuple[Array, float] | None  # What replacing items may add, over time and at most.
    held: Array  # Bytes in the followed containers that show no capacity.


def account(node: Node, readings: Series) -> Account | None:
    gauges = [(gauge, readings[f"gauge{slot}"]) for slot, gauge in enumerate(node.gauges)]
    gauges = [(gauge, items) for gauge, items in gauges if not np.isnan(items).all()]
    if not gauges:
        return None
    live = readings["live"]
    result = Account([], np.zeros(len(live)), np.zeros(len(live)), None, np.zeros(len(live)))
    found, has_buffer = 0, any(gauge.capacity for gauge, _ in gauges)
    opaque = []
    for gauge, lengths in gauges:
        first = int(np.argmax(~np.isnan(lengths)))
        items = _carried_forward(lengths, first)
        if not gauge.capacity:
            if has_buffer or readings.seconds[-1] - readings.seconds[first] >= _PROVEN_SECONDS:
                items = _extended_back(readings.seconds, items, first)
            if not _was_emptied(items[: readings.at(readings.seconds[-1] - TEARDOWN_SECONDS) + 1]):
                result.held += items * (gauge.item_bytes or 0)
            continue
        found = max(found, first)
        if gauge.item_bytes is None:
            opaque.append(Buffer(gauge, np.maximum.accumulate(items), 0))
        else:
            _add(result, Buffer(gauge, items, gauge.item_bytes), _MEASURED_ERROR)
    _add_opaque(result, opaque, node, readings)
    # What a buffer already held when it was found explains that much of the growth before.
    lowest = trend.floor(live[: found + 1])
    result.buffered[:found] = np.maximum(result.buffered[found] - (lowest[-1] - lowest[:-1]), 0)
    result.error[:found] = result.error[found] - (result.buffered[found] - result.buffered[:found])
    return result


def _add_opaque(result: Account, buffers: list[Buffer], node: Node, readings: Series) -> None:
    """As a census weighed their items or, until one has, by what each added as they filled."""
    for buffer in buffers:
        if weighed := node.table_items.get(buffer.gauge.name):
            buffer.item_bytes, buffer.error_share = weighed[0], weighed[1] / weighed[0] + _DRIFT
            _add(result, buffer, _FITTED_ERROR)
    if rest := [buffer for buffer in buffers if not buffer.item_bytes]:
        size, error = _fitted_item_bytes(rest, readings["live"] - result.buffered - result.held)
        for buffer in rest:
            buffer.item_bytes, buffer.error_share = size, error + _DRIFT
            _add(result, buffer, _FITTED_ERROR)
    if buffers and "insert" in node.events:
        inserts = np.nan_to_num(readings[f"event{node.events.index('insert')}"])
        most = _DRIFT * sum(float(buffer.items[-1]) * buffer.item_bytes for buffer in buffers)
        result.drift = inserts * _DRIFT * max(buffer.item_bytes for buffer in buffers), most


def _add(result: Account, buffer: Buffer, error: float) -> None:
    result.buffers.append(buffer)
    result.buffered += buffer.items * buffer.item_bytes
    result.error += np.maximum.accumulate(buffer.items) * buffer.item_bytes * error


def _was_emptied(items: Array) -> bool:
    """Since it was nearly at its longest, as a rollout is. It would only blur a leak beside it."""
    longest = items.max()
    return bool(items[np.argmax(items >= 0.7 * longest) :].min() < longest / 4)


def _carried_forward(values: Array, first: int) -> Array:
    known = np.where(np.isnan(values), first, np.arange(len(values)))
    return values[np.maximum.accumulate(known)]  # type: ignore[no-any-return]


def _extended_back(seconds: Array, items: Array, first: int) -> Array:
    """A buffer or noise hides a container until it is found. Take it to have grown as since."""
    watched = seconds[-1] - seconds[first]
    pace = max(items[-1] - items[first], 0) / watched if watched else 0
    lead = np.minimum(np.maximum(seconds[first] - seconds, 0), watched)
    return np.maximum(items - pace * lead, 0)  # type: ignore[no-any-return]


def _fitted_item_bytes(buffers: list[Buffer], live: Array) -> tuple[float, float]:
    items = np.sum([buffer.items for buffer in buffers], axis=0)
    rising = np.flatnonzero(np.diff(items) > 0) + 1
    line = slope.fit(items[rising], live[rising]) if len(rising) >= _MIN_FIT_POINTS else None
    return (line.value, line.high / line.value - 1) if line and line.value > 0 else (0, 0)
