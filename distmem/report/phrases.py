"""The report in words, which every renderer shares."""

from __future__ import annotations

from distmem import units
from distmem.collection.nodes import OOM_KILLED
from distmem.report import siblings
from distmem.report.model import HostReport, NodeReport, Report

_NOTABLE_SLACK_BYTES = 60 * units.MIB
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


def summary(report: Report) -> str:
    """The verdict in a sentence."""
    left = report.seconds_to_limit
    ending = "." if left is None else f"; the job reaches its limit in {units.duration(left)}."
    leaks = report.leaks
    if leaks:
        worst = leaks[0]
        others = (
            f", and {len(leaks) - 1} more node{'s leak' if len(leaks) > 2 else ' leaks'}"
            if leaks[1:]
            else ""
        )
        where = " of GPU memory" if worst.resource == "gpu" else ""
        rate = (
            units.rate(worst.bytes_per_second) + where if worst.bytes_per_second else worst.resource
        )
        host = f" on {worst.host}" if len(report.hosts) > 1 else ""
        held = f", held by {worst.holder}" if worst.holder else ""
        return f"{worst.name}{host} leaks {rate}{held}{others}{ending}"
    if all(node.verdict == "undecided" for node in report.nodes):
        return "Too soon to judge" + ending
    ignored = any(node.ignored for node in report.nodes)
    return ("No leak but those ignored" if ignored else "No leak found") + ending


def headline(node: NodeReport) -> str:
    """What follows a node's name and verdict."""
    parts = [_leak(node) if node.verdict == "leak" else _benign(node)]
    if node.seconds_to_limit is not None:
        parts.append(f"limit in {units.duration(node.seconds_to_limit)}")
    elif node.verdict == "filling" and node.ceiling_bytes and node.host:
        parts.append("it will fit")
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
        return ", ".join(
            filter(None, [_buffer(node) or _FILLS.get(node.mechanism or ""), rate, ceiling])
        )
    if node.verdict == "slack":
        return ", ".join(filter(None, [_slack(node), rate]))
    return units.size(node.resident_bytes)


def _buffer(node: NodeReport) -> str | None:
    if not node.buffer_capacity:
        return None
    share = (node.buffer_items or 0) / node.buffer_capacity
    return f"{node.buffer} at {share:.0%} of {node.buffer_capacity:,} items"


def _slack(node: NodeReport) -> str:
    copies = node.slack_parameter_copies
    text = f"{(node.slack_bytes or 0) / units.MIB:,.0f} MiB freed but kept by the allocator"
    return text + (f" = {copies:,.1f} parameter copies" if copies else "")


def details(node: NodeReport) -> list[str]:
    """The lines under the headline."""
    lines = []
    if node.fate:
        lines.append(f"died ({node.fate}), last seen at {units.size(node.resident_bytes)}")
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
    if (
        node.fix
        and not is_withdrawn
        and (node.verdict != "filling" or node.seconds_to_limit is not None)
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


def deaths(report: Report) -> list[str]:
    """The kernel kills the largest process, which need not be the one that grew."""
    killed = [
        n.name for node in report.nodes for n in (node, *node.children) if n.fate == OOM_KILLED
    ]
    if not killed:
        return []
    growing = [
        node.name for node in report.nodes if node.bytes_per_second or node.verdict == "leak"
    ]
    blame = (
        f"{growing[0]} had been growing"
        if growing
        else "no node had grown for long enough to judge"
    )
    return [f"The kernel's OOM killer killed {', '.join(killed)}; {blame}."]


def groups(nodes: list[NodeReport]) -> list[list[NodeReport]]:
    """Siblings with the same verdict and nothing of their own to tell share a line."""
    found: dict[object, list[NodeReport]] = {}
    for node in nodes:
        is_plain = node.verdict != "leak" and not (
            node.fate or node.explanation or node.restart_of or node.buffer
        )
        key = (
            (siblings.family(node.name), node.verdict, node.status == "lost")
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
