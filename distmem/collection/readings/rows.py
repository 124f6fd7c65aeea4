"""A reading, and its row in the history."""

from __future__ import annotations

import dataclasses
import math

from distmem.collection.nodes import Gauge, Node

MAX_EVENTS, MAX_GAUGES = 8, 6
TYPICAL_READINGS = 5  # typical_live is the median of this many.
_MAX_NAME_LENGTH = 200
COLUMNS = (
    *("live", "typical_live", "kept", "small_objects", "anonymous", "touched"),
    *("off_heap", "off_heap_mapped", "warmup_seconds", "segments", "segment_bytes"),
    *("device", "device_kept", "device_room"),
    *(f"event{slot}" for slot in range(MAX_EVENTS)),
    *(f"gauge{slot}" for slot in range(MAX_GAUGES)),
)


@dataclasses.dataclass
class Reading:
    figures: dict[str, float]  # By column, and `writable`. `kept` is missing where it is unknown.
    events: dict[str, float]
    gauges: dict[str, tuple[float, float]]  # Each one's length and capacity.

    @property
    def level(self) -> float:
        """One number that rises whenever any of its signals does."""
        sizes = sum(self.figures.get(name, 0) for name in ("live", "device", "segment_bytes"))
        return sizes + self.figures.get("segments", 0) * 2**18


def row(node: Node, reading: Reading, seconds: float, recent_live: list[float]) -> list[float]:
    """New events and buffers take the node's free columns."""
    figures = reading.figures
    live, anonymous, kept = figures["live"], figures["anonymous"], figures.get("kept", 0)
    recent_live[:] = [*recent_live[1 - TYPICAL_READINGS :], live]
    values = {
        **figures,
        "typical_live": sorted(recent_live)[len(recent_live) // 2],
        # Free pages that were never touched, or were handed back, are not resident.
        "touched": max(anonymous - kept, min(live, anonymous)),
        "off_heap": anonymous - live - kept,
        "off_heap_mapped": figures["writable"] - live - kept,
        **_events(node, reading.events),
        **_gauges(node, reading.gauges),
    }
    return [node.id, seconds, live, *[values.get(column, math.nan) for column in COLUMNS]]


def _events(node: Node, events: dict[str, float]) -> dict[str, float]:
    if len(node.events) < MAX_EVENTS and events.keys() - node.events:
        fresh = [n for n in events if n not in node.events and len(n) <= _MAX_NAME_LENGTH]
        node.events = [*node.events, *fresh][:MAX_EVENTS]
    return {f"event{slot}": events[n] for slot, n in enumerate(node.events) if n in events}


def _gauges(node: Node, gauges: dict[str, tuple[float, float]]) -> dict[str, float]:
    known = {gauge.name for gauge in node.gauges}
    node.gauges = [*node.gauges, *(Gauge(name) for name in gauges if name not in known)][
        :MAX_GAUGES
    ]
    for gauge in node.gauges:
        if gauge.name in gauges and not gauge.labels:
            gauge.capacity = int(gauges[gauge.name][1])
    return {
        f"gauge{slot}": gauges[g.name][0] for slot, g in enumerate(node.gauges) if g.name in gauges
    }
