"""What is worth knowing of any node, leaking or not: its parts, its pace and its peaks."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from distmem.analysis import events, parts, recurrence
from distmem.analysis.holders import Tree
from distmem.analysis.signals import Evidence
from distmem.analysis.sizes import Sizes
from distmem.collection.nodes import Job
from distmem.recording.findings import Finding


def describe(finding: Finding, evidence: Evidence, censuses: Sequence[Tree], job: Job) -> None:
    """Fills in those fields of the finding."""
    samples = (
        evidence.samples.until(job.stopping_seconds) if job.stopping_seconds else evidence.samples
    )
    if not len(samples):
        return
    recent = samples["resident"][
        -3:
    ].tolist()  # The very last may be mid-exit, with its data freed.
    row = len(samples) - len(recent) + [size >= 0.995 * max(recent) for size in recent].index(True)
    sizes = Sizes(evidence, finding.cause, float(samples.seconds[row]))
    finding.parts, finding.device_parts = parts.of(sizes, row, censuses)
    if finding.cause:
        holders = [sizes.refreshed(holder, censuses) for holder in finding.cause.holders]
        finding.cause = replace(finding.cause, holders=holders)
    if samples.has("footprint"):
        finding.own_bytes = float(samples["footprint"][row])
        private = float(samples["anonymous"][row]) - parts.inherited_bytes(evidence, row)
        finding.private_bytes = (
            private if evidence.node.is_fork else max(private, finding.own_bytes)
        )
    finding.pace = events.pace(evidence.node, evidence.readings)
    finding.recurrence = recurrence.find(samples, evidence.assessment.peak_bytes)
