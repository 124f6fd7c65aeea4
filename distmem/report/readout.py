"""The labelled figures, parts and stacks that the page and `top` both show, as printable text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from distmem import units
from distmem.report import phrases, ranking
from distmem.report.model import NodeReport, PartReport, PeakReport, Report

_LIMITS = {"cgroup": "the cgroup's", "host": "the host's memory", "limit_mb": "set by limit_mb"}
_MAX_CHILDREN = 20


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""


class Part(NamedTuple):
    name: str
    kind: str
    size: str
    share: float
    note: str


class Stack(NamedTuple):
    title: str
    caption: str
    frames: list[str]


def has_died(node: NodeReport) -> bool:
    return node.status == "died"


def of_node(node: NodeReport) -> dict[str, Any]:
    return {
        "name": units.printable(node.name),
        "verdict": node.verdict,
        "lines": lines(node),
        "figures": node_figures(node),
        "parts": parts(node.parts),
        "deviceParts": parts(node.device_parts),
        "stacks": stacks(node),
        "children": children(node),
    }


def lines(node: NodeReport) -> list[str]:
    return [units.printable(line) for line in (phrases.headline(node), *phrases.details(node))]


def job_figures(report: Report) -> list[Figure]:
    figures = []
    if report.total_bytes is not None:
        when = "now" if report.outcome == "running" else "at the end"
        figures.append(Figure("total", units.size(report.total_bytes), when))
    if report.peak_bytes is not None:
        figures.append(Figure("peak", units.size(report.peak_bytes), _at(report.peak_seconds)))
    limits = [(host.limit_bytes, host.limit_source) for host in report.hosts if host.limit_bytes]
    if len(limits) == 1:
        figures.append(
            Figure("limit", units.size(limits[0][0]), _LIMITS.get(limits[0][1] or "", ""))
        )
    elif limits:
        sizes = [size for size, _ in limits]
        span = _span(min(sizes), max(sizes))
        figures.append(Figure("limit", span, f"on each of {len(limits)} hosts"))
    if report.fits is not None:
        figures.append(Figure("fits", "yes" if report.fits else "no"))
    if report.request_bytes:
        figures.append(Figure("request", units.size(report.request_bytes), "from a scheduler"))
    return figures


def node_figures(node: NodeReport) -> list[Figure]:
    figures = [Figure("resident", units.size(node.resident_bytes))]
    if node.own_bytes:
        figures.append(Figure("own", units.size(node.own_bytes)))
    figures.append(Figure("peak", units.size(node.peak_bytes), _at(node.peak_seconds)))
    if node.recurring_peak_bytes:
        period = node.recurring_peak_period_seconds
        every = f"every {units.duration(period)}" if period else ""
        figures.append(Figure("recurring peak", f"+{units.size(node.recurring_peak_bytes)}", every))
    if node.ceiling_bytes:
        span = _span(*node.ceiling_bytes_interval) if node.ceiling_bytes_interval else ""
        figures.append(Figure("ceiling", units.size(node.ceiling_bytes), span))
    if node.largest_capacity is not None:
        each = f"of {units.size(node.bytes_per_item)} each" if node.bytes_per_item else ""
        figures.append(Figure("largest capacity", f"{node.largest_capacity:,} items", each))
    if node.holder and node.holder_bytes is not None:
        figures.append(
            Figure("holder", units.size(node.holder_bytes), units.printable(node.holder))
        )
    if node.parameter_count:
        copy = f"{units.size(node.parameter_bytes)} a copy" if node.parameter_bytes else ""
        figures.append(Figure("parameters", units.count(node.parameter_count), copy))
    return figures


def parts(found: Sequence[PartReport]) -> list[Part]:
    total = sum(part.bytes for part in found) or 1
    return [
        Part(
            units.printable(part.name),
            units.printable(part.kind),
            units.size(part.bytes),
            round(max(part.bytes / total, 0), 4),
            ", ".join(filter(None, [_fill(part), _copies(part.parameter_copies)])),
        )
        for part in found
    ]


def stacks(node: NodeReport) -> list[Stack]:
    """What a node that died was doing comes first, since its peak may have been long before."""
    found = []
    last = node.last_rise if has_died(node) or node.status == "lost" else None
    if last:
        found.append(_stack("Last seen rising", last, last.stack))
    if node.peak and node.peak != last:
        found.append(_stack("At its peak", node.peak, node.peak.stack or node.peak_stack))
    elif node.peak_stack and not node.peak:
        caption = f"{units.size(node.peak_bytes)} {_at(node.peak_seconds)}".strip()
        found.append(Stack("At its peak", caption, list(map(units.printable, node.peak_stack))))
    return found


def children(node: NodeReport) -> list[tuple[str, str, str]]:
    """The name, verdict and peak of those with the highest peaks."""
    ranked = ranking.by_peak(node.children)
    rows = [
        (name(each), each.node.verdict, units.size(each.node.peak_bytes))
        for each in ranked[:_MAX_CHILDREN]
    ]
    if rest := ranked[_MAX_CHILDREN:]:
        rows.append((f"{len(rest)} more", "", f"up to {units.size(rest[0].node.peak_bytes)}"))
    return rows


def name(ranked: ranking.Ranked) -> str:
    times = f" (highest of {ranked.processes})" if ranked.processes > 1 else ""
    return units.printable(ranked.name) + times


def _stack(title: str, rise: PeakReport, frames: Sequence[str]) -> Stack:
    caption = f"{units.size(rise.bytes)} {_at(rise.seconds)}, up {units.size(rise.rise_bytes)}"
    if copies := _copies(rise.parameter_copies):
        caption += f" = {copies}"
    if rise.holder:
        caption += f", held by {rise.holder}"
        caption += f" ({units.size(rise.holder_bytes)})" if rise.holder_bytes else ""
    return Stack(title, units.printable(caption), list(map(units.printable, frames)))


def _at(seconds: float | None) -> str:
    return "" if seconds is None else f"at {units.duration(seconds)}"


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(units.size, (low, high))))


def _copies(copies: float | None) -> str:
    return f"{copies:,.1f} x parameters" if copies and copies >= 0.05 else ""


def _fill(part: PartReport) -> str:
    if part.items is None:
        return ""
    return f"{part.items:,}" + (f" of {part.capacity:,}" if part.capacity else "") + " items"
