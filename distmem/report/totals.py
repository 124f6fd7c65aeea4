"""The job's own total and peak over all its hosts, and what it will need on one."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from distmem.recording.contents import Recording
from distmem.report import capacity
from distmem.report.model import NodeReport, Report

Members = Sequence[tuple[Recording, Sequence[NodeReport]]]


def add(report: Report, members: Members) -> None:
    """Each monitor knows its own peak alone, so several are taken to have come at once."""
    needs: dict[str, float] = collections.defaultdict(float)
    total = peak = highest = 0.0
    for recording, nodes in members:
        job = recording.job
        own_total = job.total_bytes or job.footprint_bytes or 0
        own_peak = max(job.peak_bytes or 0, own_total, *map(_unwatched_peak, nodes), 0)
        total, peak = total + own_total, peak + own_peak
        if own_peak > highest:
            highest = own_peak
            report.peak_seconds = job.peak_seconds if own_peak == job.peak_bytes else None
        to_come = sum(capacity.room_bytes(node) for node in nodes if node.fits is not None)
        recent = max((job.footprint_bytes or 0) + job.library_bytes, own_total)
        needs[job.host] += max(own_peak, recent + to_come)
    report.total_bytes, report.peak_bytes = total or None, peak or None
    is_unbounded = any(
        node.verdict == "filling" and not node.ceiling_bytes for node in report.nodes
    )
    is_cut_short = report.outcome in ("oom-killed", "failed")
    is_cut_short |= report.outcome != "finished" and all(
        n.verdict == "undecided" for n in report.nodes
    )
    if peak and not (report.leaks or is_unbounded or is_cut_short):
        report.request_bytes = capacity.request_bytes(max(needs.values()))


def _unwatched_peak(node: NodeReport) -> float:
    """The kernel's mark of a time before the monitor began, or a format 1 recording's."""
    files = sum(part.bytes for part in node.parts if part.kind == "files")
    return node.peak_bytes - files if node.peak_seconds is None and not node.children else 0
