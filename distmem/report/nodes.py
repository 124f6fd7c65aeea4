"""One node's part of the report."""

from __future__ import annotations

import math
import os

from distmem.analysis import resources
from distmem.collection.nodes import Job, Node
from distmem.recording.contents import Recording
from distmem.recording.findings import Finding
from distmem.report import advice, makeup
from distmem.report.model import HolderReport, NativeType, NodeReport, PartReport

_ORDER = {
    verdict: place
    for place, verdict in enumerate(("leak", "filling", "slack", "undecided", "stable"))
}
_OF_THE_PARENT = (
    *("name", "pid", "members", "status", "fate", "watched_seconds", "ended_seconds", "last_rise"),
    *("peak", "peak_bytes", "peak_seconds", "peak_stack", "device_parts"),
)
_CEILING_ERROR = 0.02  # The rest of a node moves by as much.
_COPY_TOLERANCE = 0.15  # How near a whole number of copies, or a half for 16-bit floats, is a fit.


def severity(node: NodeReport) -> tuple[float, ...]:
    """Sorts the worst first."""
    left = math.inf if node.seconds_to_limit is None else node.seconds_to_limit
    return (
        _ORDER[node.verdict],
        node.ignored,
        -(node.bytes_per_second or 0),
        left,
        -(node.slack_bytes or 0) * (node.verdict == "slack"),
    )


def describe(node: Node, recording: Recording, resident_bytes: float | None = None) -> NodeReport:
    """`resident_bytes` is for a node that has been sampled since it was assessed."""
    job, finding = recording.job, recording.finding(node)
    assessment = finding.assessment
    is_trace = job.source == "trace"
    if job.is_stopping and finding.parts and not node.fate:  # As it was before its last checkpoint.
        resident_bytes = sum(part.bytes for part in finding.parts)
    end = job.seconds if node.ended_seconds is None else node.ended_seconds
    report = NodeReport(
        node.name,
        node.pid or None,
        None if is_trace else job.host,
        assessment.verdict,
        ignored=assessment.verdict == "leak" and recording.is_ignored(node),
        resident_bytes=resident_bytes or assessment.resident_bytes,
        peak_bytes=assessment.peak_bytes,
        slack_bytes=assessment.slack_bytes,
        seconds_to_limit=finding.seconds_to_limit,
        members=node.members + node.colocated,
        evidence=["samples"]
        + ["probe"] * node.has_probe
        + ["inspection"] * bool(node.facts and finding.cause),
        status=_status(node, job),
        ended_seconds=node.ended_seconds,
        fate=node.fate,
        restart_of=node.restart_of,
        watched_seconds=end - node.started_seconds,
    )
    _add_fillings(report, finding)
    if report.verdict == "filling" and report.ceiling_bytes and job.limit_bytes:
        room = report.ceiling_bytes - report.resident_bytes
        if report.seconds_to_limit is None or room > job.limit_bytes - (job.used_bytes or 0):
            report.fits = report.seconds_to_limit is None
    _add_leak(report, finding)
    _add_parameters(report, node)
    makeup.add(report, node, finding)
    if job.main_script:
        _name_script(report, job.main_script)
    allocator = node.facts.allocator if node.facts else None
    report.fix = advice.fix(
        report.mechanism, "device" if "device_slack" in assessment.growths else allocator
    )
    report.slack_fix = advice.fix("allocator", allocator)
    return report


def _status(node: Node, job: Job) -> str:
    if node.fate or node.was_stopped:
        return "died" if node.fate else "stopped"
    has_ended = node.ended_seconds is not None or (job.is_finished and job.source != "inspect")
    return "ended" if has_ended else "running"


def _name_script(report: NodeReport, script: str) -> None:
    """cloudpickle drops the file's name from what it pickles."""

    def named(text: str, file: str = script) -> str:
        return text.replace("<dynamic-code>", file)

    report.site, report.peak_stack = (
        report.site and named(report.site),
        [*map(named, report.peak_stack)],
    )
    for peak in filter(None, (report.peak, report.last_rise)):
        peak.stack = list(map(named, peak.stack))
        peak.function = peak.function and named(peak.function, os.path.basename(script))


def _add_fillings(report: NodeReport, finding: Finding) -> None:
    fillings = finding.assessment.fillings
    if report.verdict == "slack":
        report.mechanism = "allocator"
    if not fillings or report.verdict in ("stable", "undecided"):
        return
    kind = [f for f in fillings if (f.mechanism == "allocator") == (report.verdict == "slack")]
    main = (kind or fillings)[0]
    report.buffer, report.buffer_items, report.buffer_capacity = (
        main.buffer,
        main.items,
        main.capacity,
    )
    report.bytes_per_item = main.item_bytes or None
    arrays = [part for part in finding.parts if part.capacity and part.items != part.capacity]
    if main.mechanism == "lazy-pages" and arrays:
        array = max(arrays, key=lambda part: (part.capacity or 0) * (part.item_bytes or 0))
        report.buffer, report.buffer_items = array.name, array.items
        report.buffer_capacity, report.bytes_per_item = array.capacity, array.item_bytes
    if report.verdict == "leak" or not kind:
        return
    report.mechanism, report.bytes_per_second = main.mechanism, main.bytes_per_second
    report.bytes_per_second_interval = main.interval
    if main.room_bytes is not None:
        # A page that is copied was resident already.
        rooms = [f.room_bytes or 0 for f in fillings if f.mechanism != "copy-on-write"]
        ceiling = report.ceiling_bytes = main.resident_bytes + sum(rooms)
        errors = [f.room_interval[1] - (f.room_bytes or 0) for f in fillings if f.room_interval]
        error = max(sum(errors), _CEILING_ERROR * ceiling)
        report.ceiling_bytes_interval = max(ceiling - error, main.resident_bytes), ceiling + error


def _add_leak(report: NodeReport, finding: Finding) -> None:
    assessment, cause = finding.assessment, finding.cause
    if cause:  # Kept after an alarm is withdrawn.
        report.mechanism = cause.mechanism or (
            None if report.verdict == "leak" else report.mechanism
        )
        report.holders = [HolderReport(h.path, h.contents, h.share) for h in cause.holders]
        report.holder = cause.holders[0].path if cause.holders else None
        report.holder_bytes = cause.holders[0].bytes if cause.holders else None
        report.site, report.native_stack = cause.site, cause.native_stack
        report.native_types = [NativeType(*entry) for entry in cause.native_types]
        report.explanation, report.partial = cause.evidence, cause.is_partial
    if not assessment.signal:
        return
    report.onset_seconds = assessment.growths[assessment.signal].onset_seconds
    implied = resources.LEAKS[assessment.signal].mechanism
    report.resource = implied or (
        "gpu" if assessment.signal in resources.DEVICE_BYTES else "memory"
    )
    if assessment.leak:
        leak, stranded = assessment.leak, assessment.stranded_per_second
        report.bytes_per_second = leak.per_second + stranded
        report.bytes_per_second_interval = (
            leak.low_per_second + stranded,
            leak.high_per_second + stranded,
        )
    if assessment.event_fit:
        fit = assessment.event_fit
        report.event, report.events_per_second = fit.event, fit.events_per_second
        report.bytes_per_event = fit.bytes_per_event
        report.bytes_per_event_interval = fit.low_bytes_per_event, fit.high_bytes_per_event


def _add_parameters(report: NodeReport, node: Node) -> None:
    if not node.facts or not node.facts.parameter_bytes:
        return
    report.parameter_count, report.parameter_bytes = (
        node.facts.parameter_count,
        node.facts.parameter_bytes,
    )
    report.parameter_source = node.facts.parameter_source
    if report.slack_bytes is not None:
        report.slack_parameter_copies = report.slack_bytes / node.facts.parameter_bytes
    if report.bytes_per_event:
        copies = report.parameter_copies_per_event = (
            report.bytes_per_event / node.facts.parameter_bytes
        )
        nearest = max(round(copies), 1) if copies > 0.7 else 0.5
        # Any large number is near a whole one, and no optimizer keeps more than a few copies.
        report.fits_parameters = nearest <= 8 and abs(copies - nearest) <= _COPY_TOLERANCE * min(
            nearest, 2
        )
    elif report.verdict == "leak":
        report.fits_parameters = False


def with_children(own: NodeReport, children: list[NodeReport]) -> NodeReport:
    """A Launchpad node answers for its child processes: it takes the verdict of the worst."""
    growing = [child for child in children if child.verdict in ("leak", "filling", "slack")]
    worst = min([own, *growing], key=severity)
    report = NodeReport(**{name: getattr(worst, name) for name in NodeReport.__struct_fields__})
    for name in _OF_THE_PARENT:
        setattr(report, name, getattr(own, name))
    report.children = sorted(children, key=severity)
    if worst is not own:
        report.process = f"{worst.name} (pid {worst.pid})"
    others = [
        n for n in (own, *children) if n is not worst and (n is own or n.status == own.status)
    ]
    report.resident_bytes += sum(other.resident_bytes for other in others)
    report.peak_bytes = max(report.peak_bytes, report.resident_bytes)
    report.own_bytes += sum(other.own_bytes for other in others)
    report.private_bytes += sum(other.private_bytes for other in others)
    rest = PartReport("child processes", "children", report.resident_bytes - own.resident_bytes)
    report.parts = sorted([*own.parts, *[rest] * (rest.bytes > 0)], key=lambda part: -part.bytes)
    if report.ceiling_bytes and (interval := report.ceiling_bytes_interval):
        added = report.resident_bytes - worst.resident_bytes
        report.ceiling_bytes += added
        report.ceiling_bytes_interval = interval[0] + added, interval[1] + added
    return report
