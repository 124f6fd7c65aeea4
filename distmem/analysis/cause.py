"""The cause of a leak, from the snapshots since it began."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from distmem.analysis import mechanisms
from distmem.analysis.holders import Tree
from distmem.analysis.mechanisms.leak import Leak
from distmem.analysis.signals import Evidence
from distmem.recording.findings import Cause


def explain(evidence: Evidence, trees: Sequence[Tree]) -> Cause:
    leak = Leak(evidence, since_onset(evidence, trees))
    causes = (mechanism.explain(leak) for mechanism in mechanisms.ALL)
    cause = next(filter(None, causes), None) or _unexplained(leak)
    key = cause.starter or "".join(cause.holders[0].labels if cause.holders else ())
    sites = (t.snapshot.sites.get(key) for t in reversed(trees))
    return replace(
        cause,
        site=cause.site or next(filter(None, sites), None),
        is_partial=bool(leak.trees) and leak.trees[-1].snapshot.is_partial,
    )


def since_onset(evidence: Evidence, trees: Sequence[Tree]) -> list[Tree]:
    assessment = evidence.assessment
    growth = assessment.leak or assessment.growths[assessment.signal or ""]
    return [t for t in trees if t.seconds >= growth.onset_seconds - growth.window_seconds / 12]


def _unexplained(leak: Leak) -> Cause:
    if not leak.evidence.has_readings or not leak.evidence.node.facts:
        return Cause(evidence="its memory was not read, so what holds it is unknown")
    text = f"unexplained: the snapshots account for {leak.share:.0%} of it"
    return Cause(
        evidence=text if len(leak.deep) >= 2 else "still being inspected", holders=leak.holders
    )
