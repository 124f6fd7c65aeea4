"""The report in words, which every renderer shares."""

from __future__ import annotations

from distmem import units
from distmem.report import siblings
from distmem.report.makeup import MODEL_KINDS
from distmem.report.model import Alike, HostReport, NodeReport, PartReport, PeakReport

_NOTABLE_SLACK_BYTES = 60 * units.MIB
_NOTABLE_BYTES = 32 * units.MIB
_MAX_PARTS, _PART_SHARE = 6, 0.02
_FILLS = {
    "lazy-pages": "a preallocated array is being written",
    "copy-on-write": "inherited pages are being copied",
    "file-pages": "a mapped file is being read",
}
_SITES = {
    **dict.fromkeys(("threads", "processes"), "started"),
    "recompilation": "called",
    "cyclic-garbage": "made",
}
_LIMITS = {"cgroup": "the cgroup's limit", "host": "the host's memory", "limit_mb": "limit_mb"}


def headline(node: NodeReport) -> str:
    """What follows a node's name and verdict."""
    parts = [_leak(node) if node.verdict == "leak" else _benign(node)]
    if node.fits is False or (node.fits and node.seconds_to_limit is None):
        parts.append("it will fit" if node.fits else "it will not fit")
    if node.seconds_to_limit is not None:
        parts.append(f"limit in {units.duration(node.seconds_to_limit)}")
    return "; ".join(parts)


def _leak(node: NodeReport) -> str:
    if not node.bytes_per_second or not node.bytes_per_second_interval:
        return node.explanation or f"{node.resource} keep rising"
    low, high = node.bytes_per_second_interval
    margin = f"{(high - low) / 2 / node.bytes_per_second:.1%}"
    text = f"+{units.rate(node.bytes_per_second)} (+/-{margin})"
    text += " of GPU memory" if node.resource == "gpu" else ""
    if node.bytes_per_event:
        text += f" = {units.size(node.bytes_per_event)}/{node.event}"
    if node.parameter_copies_per_event and node.parameter_count:
        copies = node.parameter_copies_per_event
        text += f" = {copies:.2f}" if copies >= 0.01 else f" = {copies:.1g}"
        text += f" x parameters ({units.count(node.parameter_count)})"
    return text


def _benign(node: NodeReport) -> str:
    rate = f"+{units.rate(node.bytes_per_second)}" if node.bytes_per_second else None
    if node.verdict == "filling":
        ceiling = (
            f"levels off near {units.size(node.ceiling_bytes)}" if node.ceiling_bytes else None
        )
        if ceiling and node.ceiling_bytes_interval:
            ceiling += f" ({' to '.join(map(units.size, node.ceiling_bytes_interval))})"
        return ", ".join(filter(None, [filling(node), rate, ceiling]))
    if node.verdict == "slack":
        return ", ".join(filter(None, [_slack(node), rate]))
    return units.size(node.resident_bytes)


def filling(node: NodeReport) -> str:
    return _buffer(node) or _FILLS.get(node.mechanism or "", "memory is rising")


def _buffer(node: NodeReport) -> str | None:
    if not node.buffer_capacity:
        return None
    share = (node.buffer_items or 0) / node.buffer_capacity
    return f"{node.buffer} is at {share:.0%} of {node.buffer_capacity:,} items"


def rise(peak: PeakReport) -> str:
    """What follows "rose"."""
    text = f"by {units.size(peak.rise_bytes)}{_copies(peak.parameter_copies)}"
    text += f" in {peak.function}" if peak.function else ""
    return text + (f", held by {peak.holder}" if peak.holder else "")


def part(found: PartReport) -> str:
    text = f"{units.size(found.bytes)} in {found.name}"
    if found.kind in MODEL_KINDS:
        return text + _copies(found.parameter_copies)
    if found.items is not None and found.capacity:
        return text + f" ({found.items:,} of {found.capacity:,} items)"
    return text


def _copies(copies: float | None) -> str:
    """Of what may be made of them. A hundred copies are something else."""
    return f" ({copies:.1f} x parameters)" if copies and 0.05 <= copies < 100 else ""


def makeup(node: NodeReport) -> list[str]:
    """Its parts, its model and its peaks, in a line each."""
    lines = []
    for title, parts in (("made of", node.parts), ("on the device", node.device_parts)):
        total = sum(each.bytes for each in parts)
        main = [each for each in parts[:_MAX_PARTS] if each.bytes >= _PART_SHARE * total]
        if total >= _NOTABLE_BYTES:
            rest = total - sum(each.bytes for each in main)
            words = [*map(part, main), *[f"{units.size(rest)} more"] * (rest >= units.MIB)]
            lines.append(f"{title}: {', '.join(words)}")
    return lines + model(node) + peaks(node)


def model(node: NodeReport) -> list[str]:
    words = []
    if node.parameter_count:
        source = f", from {node.parameter_source}" if node.parameter_source else ""
        words.append(f"{node.parameter_count:,} parameters{source}")
    if node.event and node.events_per_second:
        words.append(
            f"{node.events_per_second:,.{2 if node.events_per_second < 100 else 0}f} {node.event}/s"
        )
    return ["; ".join(words)] if words else []


def peaks(node: NodeReport) -> list[str]:
    lines = []
    if node.peak_bytes - node.resident_bytes >= max(_NOTABLE_BYTES, node.resident_bytes / 10):
        when = "before it was watched"
        if node.peak_seconds is not None:
            when = f"at {units.duration(node.peak_seconds)}"
        cause = f": it rose {rise(node.peak)}" if node.peak else ""
        lines.append(f"peak {units.size(node.peak_bytes)}, {when}{cause}")
    if node.recurring_peak_bytes and node.recurring_peak_period_seconds:
        lines.append(
            f"a peak of +{units.size(node.recurring_peak_bytes)} comes back every "
            f"{units.duration(node.recurring_peak_period_seconds)}"
            + ", and one of them will meet the limit"
            * (node.seconds_to_limit is not None)
        )
    return lines


def alike(found: Alike) -> str:
    groups = [siblings.fold(names) for names in siblings.by_family(found.nodes)]
    return (
        f"{' and '.join(groups)} each hold {units.size(found.bytes)} in {found.name}: "
        f"{units.size(found.bytes * len(found.nodes))} in {len(found.nodes)} copies."
    )


def _slack(node: NodeReport) -> str:
    copies = node.slack_parameter_copies
    text = f"{(node.slack_bytes or 0) / units.MIB:,.0f} MiB freed but kept by the allocator"
    return text + (f" = {copies:,.1f} parameter copies" if copies else "")


def details(node: NodeReport) -> list[str]:
    """The lines under the headline."""
    lines = []
    if node.fate:
        seen = f", last seen at {units.size(node.resident_bytes)}" * bool(node.resident_bytes)
        lines.append(f"died ({node.fate}){seen}")
    if node.status == "stopped":
        lines.append("stopped by Launchpad as the program ended")
    if node.status == "lost":
        lines.append(
            f"lost with its monitor or its host, last seen at {units.size(node.resident_bytes)}"
        )
    if node.restart_of:
        lines.append(f"a restart of {node.restart_of}")
    if node.members and "+".join(sorted(node.members)) != node.name:
        lines.append(
            f"one process for {', '.join(name for name in node.members if name != node.name)}"
        )
    if node.process:
        lines.append(f"in its child process {node.process}")
    if node.ignored:
        lines.append("ignored, as asked")
    is_withdrawn = node.verdict != "leak" and node.explanation is not None
    if is_withdrawn:
        lines.append("grew like a leak for a while, then levelled off")
    for holder in node.holders:
        notes = [holder.contents, f"{holder.share:.0%} of the growth" if holder.share else ""]
        lines.append(
            f"held by {holder.path} ({'; '.join(filter(None, notes))})".removesuffix(" ()")
        )
    if node.site:
        lines.append(f"{_SITES.get(node.mechanism or '', 'grows')} at {node.site}")
    if node.native_types:
        blocks = (f"{each.name} ({units.size(each.bytes)})" for each in node.native_types[:3])
        lines.append(f"growing native memory: {'; '.join(blocks)}")
    if node.native_stack:
        lines.append(f"native stack: {' < '.join(node.native_stack)}")
    if node.verdict == "leak":
        lines += _leak_details(node)
    if node.bytes_per_item:
        most = node.largest_capacity
        lines.append(
            f"each item takes {units.size(node.bytes_per_item)}"
            + ("" if most is None else f", and at most {most:,} fit")
        )
    if (
        node.fix
        and not is_withdrawn
        and (node.verdict != "filling" or (node.seconds_to_limit is not None and not node.fits))
    ):
        lines.append(node.fix)
    has_slack = (node.slack_bytes or 0) >= max(_NOTABLE_SLACK_BYTES, node.resident_bytes / 10)
    if has_slack and node.slack_fix and node.slack_fix != node.fix:
        lines.append(f"also {_slack(node)}. {node.slack_fix}")
    return lines


def _leak_details(node: NodeReport) -> list[str]:
    lines = []
    if node.explanation:
        prefix = f"{node.mechanism}: " if node.mechanism else ""
        lines.append(prefix + node.explanation + " (from a partial snapshot)" * node.partial)
    if node.fits_parameters is False:
        lines.append(
            "the growth does not fit the parameters: it is no whole number of copies per event"
        )
    if node.buffer:
        lines.append(f"apart from that, {_buffer(node)}")
    if node.siblings:
        lines.append(node.siblings)
    return lines


def limit(host: HostReport) -> str | None:
    if not host.limit_bytes or host.used_bytes is None:
        return None
    text = f"{units.size(host.used_bytes)} of {units.size(host.limit_bytes)} taken"
    text += f" ({_LIMITS[host.limit_source or '']})"
    if host.seconds_to_limit is not None:
        text += f", full in {units.duration(host.seconds_to_limit)}"
    return text


def groups(nodes: list[NodeReport]) -> list[list[NodeReport]]:
    """Siblings with the same verdict and nothing of their own to tell share a line."""
    found: dict[object, list[NodeReport]] = {}
    for node in nodes:
        is_plain = node.verdict != "leak" and not (
            node.fate or node.explanation or node.restart_of or node.buffer
        )
        key = (
            (siblings.family(node.name), node.verdict, node.status in ("lost", "stopped"))
            if is_plain
            else node.name
        )
        found.setdefault(key, []).append(node)
    return list(found.values())


def group_headline(group: list[NodeReport]) -> str:
    largest = (
        max(group, key=lambda node: node.resident_bytes)
        if group[0].verdict in ("stable", "undecided")
        else group[0]
    )
    return ("each up to: " if len(group) > 1 else "") + headline(largest)
