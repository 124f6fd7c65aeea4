"""The answer to the user's question: killed, will not fit, leaks, or fine."""

from __future__ import annotations

import os
from collections.abc import Sequence

from distmem import units
from distmem.report import capacity, makeup, phrases, siblings
from distmem.report.model import NodeReport, PeakReport, Report
from distmem.report.outcome import Ending

_RECENT_SECONDS = 10.0  # A rise so shortly before a death had a part in it.
_LIKE_SHARE = 0.25  # Siblings that rose by so much of the highest rise are named with it.
_MEMORY_ERRORS = ("MemoryError", "ResourceExhaustedError")


def of(report: Report, ending: Ending, passed_bytes: float | None) -> str:
    """`passed_bytes` is a limit that the job has been over."""
    job = ending.recording.job
    near = makeup.processes(node for node in report.nodes if node.host in (job.host, None))
    victim = next((n for n in near if ending.node and n.pid == ending.node.pid), None)
    if ending.limit_bytes:
        return _killed(report, ending, near, victim)
    opening = _opening(report, ending, victim)
    if passed_bytes:
        answer = f"The job passed its {units.size(passed_bytes)} limit{_at_peak(report)}"
        answer += f" {_leak(report)}" if report.leaks else ""
    elif report.leaks:
        answer = _leak(report)
    elif report.fits is False:
        answer = _will_not_fit(report)
    elif opening and all(node.verdict == "undecided" for node in report.nodes):
        answer = ""
    else:
        answer = "" if job.source == "inspect" else _fine(report)
    return " ".join(filter(None, [opening, answer, _size(report)]))


def _killed(
    report: Report, ending: Ending, nodes: Sequence[NodeReport], victim: NodeReport | None
) -> str:
    job, limit = ending.recording.job, units.size(ending.limit_bytes or 0)
    is_hosts = job.kernel_limit_source == "host" and ending.limit_bytes == job.kernel_limit_bytes
    where = f"when its host's {limit} ran out," if is_hosts else f"at its {limit} limit"
    where += f" on {job.host}" * (len(report.hosts) > 1)
    who = victim.name if victim and report.outcome == "running" else "The job"
    text = f"{who} was {'most likely ' * ending.is_inferred}killed {where} "
    text += f"after {units.duration(ending.seconds)}"
    present = [n for n in nodes if (n.ended_seconds or ending.seconds) >= ending.seconds - 1]
    if not present:
        return text + "."
    named, causes = _causes(present, ending.seconds, victim)
    text += f": {causes[0]}." + "".join(f" Also, {cause}." for cause in causes[1:])
    if victim and victim not in named and who != victim.name:
        text += f" The kernel chose {victim.name}."
    return text


def _causes(
    nodes: Sequence[NodeReport], seconds: float, victim: NodeReport | None
) -> tuple[list[NodeReport], list[str]]:
    """What took the memory: a last rise, lasting growth, or else plain size."""
    rises = [
        (node.last_rise, node)
        for node in nodes
        if node.last_rise and abs(node.last_rise.seconds - seconds) <= _RECENT_SECONDS
    ]
    growing = [n for n in nodes if n.verdict in ("leak", "filling") and n.mechanism != "file-pages"]
    grower = max(growing, key=lambda node: node.bytes_per_second or 0, default=None)
    named, causes = [], []
    if rises:
        rise, first = max(rises, key=lambda entry: entry[0].rise_bytes)
        named = [
            node
            for each, node in rises
            if siblings.family(node.name) == siblings.family(first.name)
            and each.rise_bytes >= _LIKE_SHARE * rise.rise_bytes
        ]
        rise, first = max(
            (entry for entry in rises if entry[1] in named),
            key=lambda entry: (bool(entry[0].holder), entry[1] is victim, entry[0].rise_bytes),
        )
        if grower is first and _is_same(rise, first):
            causes.append(_growth(first) + _place(first, rise))
            grower = None
        else:
            causes.append(f"{first.name} rose {phrases.rise(rise)}")
        if others := sorted((n.name for n in named if n is not first), key=siblings.natural_order):
            causes[0] += (
                f", as did {' and '.join(others) if len(others) < 4 else siblings.fold(others)}"
            )
    if grower:
        named, causes = [*named, grower], [*causes, _growth(grower)]
    largest = max(nodes, key=lambda node: node.own_bytes)
    if not causes or (
        largest not in named and largest.own_bytes > sum(n.peak_bytes for n in named)
    ):
        main = f", with {phrases.part(largest.parts[0])}" if largest.parts else ""
        causes.append(f"{largest.name} held {units.size(largest.resident_bytes)}{main}")
        named.append(largest)
    return named, causes


def _is_same(rise: PeakReport, node: NodeReport) -> bool:
    holder = node.holder or node.buffer or ""
    return bool(rise.holder and holder) and (rise.holder or "").startswith(
        holder[: len(rise.holder or "")]
    )


def _place(node: NodeReport, rise: PeakReport) -> str:
    """Slow growth is seldom caught in the act, so the line that adds to the holder is better."""
    if node.site:
        return f", at {os.path.basename(node.site)}"
    return f", in {rise.function}" if rise.function else ""


def _growth(node: NodeReport) -> str:
    rate = units.rate(node.bytes_per_second) if node.bytes_per_second else node.resource
    if node.verdict == "leak":
        return f"{node.name} leaked {rate}" + (f", held by {node.holder}" if node.holder else "")
    return f"{node.name} was filling by {rate}: {phrases.filling(node)}"


def _opening(report: Report, ending: Ending, victim: NodeReport | None) -> str:
    after = f"after {units.duration(ending.seconds)}"
    if ending.outcome == "failed" and victim:
        fate = victim.fate or ""
        fate = (
            fate
            if "raised " in fate
            else f"ended with {fate}"
            if "status" in fate
            else f"was {fate}"
        )
        rise = victim.last_rise
        if any(map(fate.__contains__, _MEMORY_ERRORS)):
            is_recent = rise and ending.seconds - rise.seconds <= _RECENT_SECONDS
            rose = f" It had risen {phrases.rise(rise)}." if rise and is_recent else ""
            return f"The job ran out of memory {after}: {victim.name} {fate}.{rose}"
        return f"The job failed {after}: {victim.name} {fate}."
    if ending.recording.job.stop_note:
        return f"distmem stopped the job {after}, short of its limit."
    lost = [host for host in report.hosts if host.status == "lost"]
    if ending.outcome == "unknown" and len(lost) == len(report.hosts):
        return f"The recording breaks off {after}, with the job not near its limit."
    return ""


def _at_peak(report: Report) -> str:
    nodes = makeup.processes(report.nodes)
    node = max(nodes, key=lambda n: (n.peak_bytes - n.resident_bytes, n.peak_bytes))
    if node.peak and node.peak_bytes - node.resident_bytes > node.peak_bytes / 20:
        return f" when {node.name} rose {phrases.rise(node.peak)}."
    node = max(nodes, key=lambda n: n.peak_bytes)
    is_brief = node.peak_bytes - node.resident_bytes > node.peak_bytes / 20
    main = f", with {phrases.part(node.parts[0])}" if node.parts and not is_brief else ""
    return f": {node.name} reached {units.size(node.peak_bytes)}{main}."


def _leak(report: Report) -> str:
    worst, *others = report.leaks
    where = " of GPU memory" if worst.resource == "gpu" else ""
    rate = units.rate(worst.bytes_per_second) + where if worst.bytes_per_second else worst.resource
    text = worst.name + f" on {worst.host}" * (len(report.hosts) > 1) + f" leaks {rate}"
    text += f", held by {worst.holder}" if worst.holder else ""
    if others:
        text += f", and {len(others)} more node{'s leak' if others[1:] else ' leaks'}"
    return text + _time_left(report)


def _will_not_fit(report: Report) -> str:
    growing = [node for node in report.nodes if node.seconds_to_limit is not None]
    if not growing:
        return "The job will not fit" + _time_left(report).replace("the job", "it")
    node = max(growing, key=lambda n: (capacity.room_bytes(n), n.bytes_per_second or 0))
    text = f"The job will not fit: in {node.name}, {phrases.filling(node)}"
    if node.ceiling_bytes:
        text += f" and takes it to {units.size(node.ceiling_bytes)}"
    text += _time_left(report)
    if node.largest_capacity is not None:
        text += f" At most {node.largest_capacity:,} items fit."
    return text


def _fine(report: Report) -> str:
    if all(node.verdict == "undecided" for node in report.nodes):
        return "Too soon to judge" + _time_left(report)
    is_ignoring = any(node.ignored for node in report.nodes)
    text = "No leak but those ignored" if is_ignoring else "No leak found"
    return text + (", and the job fits." if report.fits else _time_left(report))


def _time_left(report: Report) -> str:
    if report.seconds_to_limit is None:
        return "."
    peaking = max(report.nodes, key=lambda node: node.recurring_peak_bytes or 0)
    at = f", at one of {peaking.name}'s peaks" if peaking.recurring_peak_bytes else ""
    return f"; the job reaches its limit in {units.duration(report.seconds_to_limit)}{at}."


def _size(report: Report) -> str:
    if not report.total_bytes or not report.peak_bytes:
        return ""
    verb = "takes" if report.outcome == "running" else "took"
    text = f"In all it {verb} {units.size(report.total_bytes)}, and "
    text += f"{units.size(report.peak_bytes)} at its peak"
    if report.request_bytes:
        text += f": request {units.size(report.request_bytes)}"
        text += " for each host" * (len({host.name for host in report.hosts}) > 1)
    return text + "."
