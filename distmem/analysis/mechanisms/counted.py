"""Threads, descriptors, processes and shared memory: what rises is its own explanation."""

from __future__ import annotations

from distmem import units
from distmem.analysis import resources
from distmem.analysis.mechanisms.leak import Leak
from distmem.recording.findings import Cause

FIXES = {each.mechanism: each.fix for each in resources.ALL.values() if each.mechanism and each.fix}


def explain(leak: Leak) -> Cause | None:
    assessment = leak.evidence.assessment
    resource = resources.LEAKS[assessment.signal or ""]
    if not resource.mechanism:
        return None
    per_second = assessment.growths[assessment.signal or ""].per_second
    text = f"{resource.noun} rises by {units.rate(per_second)}"
    if resource.unit == resources.COUNT:
        text = f"{per_second * 60:.3g} more {resource.noun} a minute"
    return Cause(
        resource.mechanism, text, leak.holders, starter=resource.starter, is_explained=True
    )
