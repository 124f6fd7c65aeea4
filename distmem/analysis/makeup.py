"""What is worth knowing of any node, leaking or not: its parts, its pace and its peaks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from distmem.analysis import events, parts, recurrence
from distmem.analysis.holders import Tree
from distmem.analysis.signals import Evidence
from distmem.analysis.sizes import Sizes
from distmem.collection.nodes import Job
from distmem.recording.findings import Finding


def describe(finding: Finding, evidence: Evidence, censuses: Sequence[Tree], job: Job) -> None:
    """Fills in those fields of the finding."""
    samples = evidence.samples.until(job.stopping_seconds or math.inf)
    if not len(samples):
        return
    recent = samples["resident"][-3:]  # The very last may be mid-exit, with its data freed.
    row = len(samples) - len(recent) + int(np.argmax(recent >= 0.995 * recent.max()))
    sizes = Sizes(evidence, finding.cause, float(samples.seconds[row]))
    finding.parts, finding.device_parts = parts.of(sizes, row, censuses)
    if finding.cause:
        holders = [sizes.refreshed(holder, censuses) for holder in finding.cause.holders]
        finding.cause = replace(finding.cause, holders=holders)
    if samples.has("footprint"):
        finding.own_bytes = float(samples["footprint"][row])
        private = samples["anonymous"][row] - np.nan_to_num(samples["inherited"][row])
        finding.private_bytes = float(np.clip(private, 0, finding.own_bytes))
    finding.pace = events.pace(evidence.node, evidence.readings)
    finding.recurrence = recurrence.find(samples)
