"""The report as plain lines, never wrapped, so that grep finds a name or a path whole."""

from __future__ import annotations

from distmem import units
from distmem.report import phrases, ranking, readout, siblings
from distmem.report.model import NodeReport, Report

_MAX_NAME_WIDTH = 28
_MAX_LEAKS_IN_FULL = 10


def verdict_word(node: NodeReport) -> str:
    return "LEAK" if node.verdict == "leak" and not node.ignored else node.verdict


def render_parts(report: Report) -> str:
    """Every part of the largest of each group of siblings."""
    lines = [report.summary]
    for family in siblings.families(sorted(report.nodes, key=ranking.order)).values():
        node = max(family, key=lambda each: each.resident_bytes)
        names = sorted((each.name for each in family), key=siblings.natural_order)
        which = f"the largest, {node.name}, has " if family[1:] else ""
        lines += ["", f"{siblings.fold(names)}: {which}{units.size(node.resident_bytes)}"]
        for parts, where in ((node.parts, ""), (node.device_parts, "on the device: ")):
            lines += [
                f"{p.size:>10} {p.share:>4.0%}  {p.kind:<10}  {where}{p.name}"
                + f" ({p.note})" * bool(p.note)
                for p in readout.parts(parts)
            ]
        lines += [f"  {line}" for line in phrases.model(node) + phrases.peaks(node)]
    return "".join(
        units.printable(line) + "\n" for line in lines + [""] * bool(report.notes) + report.notes
    )


def render(report: Report) -> str:
    groups = phrases.groups(report.nodes)
    names = [units.printable(siblings.fold([node.name for node in group])) for group in groups]
    width = min(max(map(len, names), default=0), _MAX_NAME_WIDTH)
    lines = [report.summary, ""]
    for place, (name, group) in enumerate(zip(names, groups)):
        node = group[0]
        host = (
            f"on {node.host}: "
            if len(report.hosts) > 1 and len({n.host for n in group}) == 1
            else ""
        )
        lines.append(
            f"{name:<{width}}  {verdict_word(node):<9}  {host}{phrases.group_headline(group)}"
        )
        if node.verdict != "leak" or place < _MAX_LEAKS_IN_FULL:
            largest = max(group, key=lambda each: each.peak_bytes)
            details = phrases.details(node) + phrases.makeup(largest)
            lines += [" " * (width + 2) + line for line in details]
    lines.append("")
    for host_report in report.hosts:
        state = "LOST, " if host_report.status == "lost" else ""
        limit = phrases.limit(host_report)
        if limit or state:
            lines.append(f"{host_report.name}: {state}{limit or 'no figures'}")
    is_running = any(host.status == "running" for host in report.hosts)
    lines.append(
        f"{len(report.nodes)} node{'s' * (len(report.nodes) != 1)} "
        f"over {units.duration(report.seconds)}{' so far' * is_running}."
    )
    return "".join(units.printable(line) + "\n" for line in lines + report.notes)
