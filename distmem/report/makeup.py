"""A node's parts and peaks in the report, and the parts that several nodes each hold alike."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from distmem.collection.nodes import Node
from distmem.reader.records import Rise
from distmem.recording.findings import Finding, Part
from distmem.report import siblings
from distmem.report.model import Alike, NodeReport, PartReport, PeakReport
from distmem.units import MIB

_SAME_PEAK_SHARE, _SAME_PEAK_SECONDS = 0.9, 2.0  # A rise so near the peak is what made it.
_ROUNDING_SHARE = 0.03
_ALIKE_BYTES, _ALIKE_SHARE = 16 * MIB, 0.9
_MAX_ALIKE = 5
MODEL_KINDS = ("parameters", "gradients", "optimizer")
OTHERS = ("other variables", "not yet inspected")


def add(report: NodeReport, node: Node, finding: Finding) -> None:
    """Once the report has its resident bytes and its parameters."""
    copy_bytes = report.parameter_bytes
    report.own_bytes = report.resident_bytes if finding.own_bytes is None else finding.own_bytes
    report.private_bytes = finding.private_bytes
    report.parts = _parts(_balanced(finding.parts, report.resident_bytes), copy_bytes)
    report.device_parts = _parts(finding.device_parts, copy_bytes)
    report.peak_bytes = max(report.peak_bytes, report.resident_bytes, node.peak_bytes)
    report.peak_seconds = node.peak_seconds
    report.last_rise = _peak(node.last_rise, copy_bytes)
    if (rise := node.highest) and node.peak_seconds is not None:
        is_then = abs(rise.seconds - node.peak_seconds) <= _SAME_PEAK_SECONDS
        if is_then or rise.resident_bytes >= _SAME_PEAK_SHARE * report.peak_bytes:
            report.peak, report.peak_stack = _peak(rise, copy_bytes), rise.stack
    if finding.recurrence:
        report.recurring_peak_bytes = finding.recurrence.height_bytes
        report.recurring_peak_period_seconds = finding.recurrence.period_seconds
    if finding.pace and not report.event:
        report.event, report.events_per_second = finding.pace.event, finding.pace.per_second


def _balanced(parts: Sequence[Part], resident_bytes: float) -> list[Part]:
    """A quiet node is seldom assessed, so it may have moved since."""
    total = sum(part.bytes for part in parts)
    if resident_bytes - total > _ROUNDING_SHARE * resident_bytes:
        rest = Part(OTHERS[1], "unknown", resident_bytes - total)
        rest.bytes += sum(part.bytes for part in parts if part.name == rest.name)
        return [*(part for part in parts if part.name != rest.name), rest]
    if total - resident_bytes > _ROUNDING_SHARE * resident_bytes:
        return [replace(part, bytes=round(part.bytes * resident_bytes / total)) for part in parts]
    return list(parts)


def _parts(parts: Sequence[Part], copy_bytes: int | None) -> list[PartReport]:
    return [
        PartReport(
            p.name, p.kind, p.bytes, _copies(p.bytes, copy_bytes), p.items, p.capacity, p.item_bytes
        )
        for p in sorted(parts, key=lambda part: -part.bytes)
    ]


def _peak(rise: Rise | None, copy_bytes: int | None) -> PeakReport | None:
    if not rise:
        return None
    height = rise.resident_bytes - rise.base_bytes
    return PeakReport(
        *(rise.seconds, rise.resident_bytes, height, rise.stack, rise.function, rise.holder),
        rise.holder_bytes if rise.holder else None,
        _copies(height, copy_bytes),
    )


def _copies(size: float, copy_bytes: int | None) -> float | None:
    return size / copy_bytes if copy_bytes else None


def processes(nodes: Iterable[NodeReport]) -> list[NodeReport]:
    """With the children of Launchpad's nodes, whose sizes those then no longer include."""
    found = []
    for node in nodes:
        counted = [child for child in node.children if child.status == node.status]
        sizes = {
            name: getattr(node, name) - sum(getattr(child, name) for child in counted)
            for name in ("resident_bytes", "own_bytes", "private_bytes")
        }
        parts = [part for part in node.parts if part.kind != "children"]
        found += [replace(node, parts=parts, **sizes) if counted else node, *node.children]
    return found


def by_kind(node: NodeReport) -> dict[str, float]:
    found: dict[str, float] = collections.defaultdict(float)
    for part in node.parts:
        found[part.kind] += part.bytes
    return dict(found)


def alike(nodes: Iterable[NodeReport]) -> list[Alike]:
    """By name and size. What a fork still shares with its parent is no copy."""
    found = collections.defaultdict(list)
    for node in nodes:
        for part in node.parts:
            is_named = part.kind in ("data", "buffer", "parameters") and part.name not in OTHERS
            if is_named and _ALIKE_BYTES <= part.bytes <= node.private_bytes:
                found[part.name].append((part.bytes, node))
    result = []
    for name, holders in found.items():
        middle = sorted(size for size, _ in holders)[len(holders) // 2]
        same = [n for size, n in holders if min(size, middle) >= _ALIKE_SHARE * max(size, middle)]
        names = sorted((node.name for node in together(same)), key=siblings.natural_order)
        result += [Alike(name, middle, names)] * (len(names) > 1)
    return sorted(result, key=lambda each: -each.bytes * len(each.nodes))[:_MAX_ALIKE]


def together(nodes: Sequence[NodeReport]) -> list[NodeReport]:
    """Those that ran at the last time when most did. Workers may be replaced at each epoch."""
    last = max((n.ended_seconds or n.watched_seconds for n in nodes), default=0)
    ends = np.array([last if n.ended_seconds is None else n.ended_seconds for n in nodes])
    starts = ends - [node.watched_seconds for node in nodes]
    moments = np.sort(ends)[::-1] - 1e-3
    running = np.sort(starts).searchsorted(moments) - np.sort(ends).searchsorted(moments)
    moment = moments[running.argmax()] if nodes else 0
    return [node for node, start, end in zip(nodes, starts, ends) if start <= moment <= end]
