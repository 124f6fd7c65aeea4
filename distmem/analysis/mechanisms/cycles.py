"""Dead objects in cycles, which the collector reaches late or never."""

from __future__ import annotations

import numpy as np

from distmem import units
from distmem.analysis.holders import Tree
from distmem.analysis.mechanisms.leak import EXPLAINED_SHARE, Leak, largest_fall
from distmem.analysis.signals import Evidence
from distmem.reader.records import DEAD
from distmem.recording.findings import Cause, Growth, Holder

FIXES = {"cyclic-garbage": "Break the cycle, or call gc.collect() after dropping the object."}
_NEAR_LABELS = 3  # How far from a dead cycle to look for the objects that it keeps.


def explain(leak: Leak) -> Cause | None:
    """The collector may run between two snapshots, so a large amount counts, like a rising one."""
    growth = leak.evidence.assessment.leak
    rising = sum(holder.share or 0 for holder in leak.holders if holder.path.startswith(DEAD))
    if not growth or not leak.evidence.has_readings or leak.share_in_containers >= EXPLAINED_SHARE:
        return None
    for tree in reversed(leak.deep):
        dead = [root for root in tree.roots if root.text.startswith(DEAD)]
        total = sum(root.path.bytes for root in dead)
        share = max(total / _grown_by(tree, growth, leak.evidence), rising)
        if dead and share >= EXPLAINED_SHARE / 2:
            root = max(dead, key=lambda root: root.path.bytes)
            heaviest = root.heaviest()[-1]
            cycle = tree.snapshot.cycles.get(root.text, root.path.kind)
            near = [b for b in root.walk() if len(b.labels) <= _NEAR_LABELS and b.children]
            kinds = [b.path.kind for b in sorted(near, key=lambda b: -b.path.bytes)]
            classes = list(dict.fromkeys(kind for kind in kinds if kind.lstrip("_")[:1].isupper()))
            path = heaviest.text + (f" (dead {', '.join(classes[:4])})" if classes[1:] else "")
            holder = Holder(
                path,
                heaviest.path.kind,
                min(share, 1.0),
                [DEAD + n for n in classes[:4]] or [root.text],
            )
            text = f"{units.size(total)} is unreachable but alive, in the cycle {cycle}"
            return Cause("cyclic-garbage", text, [holder], is_explained=True)
    return None


def _grown_by(tree: Tree, growth: Growth, evidence: Evidence) -> float:
    """What a snapshot has to explain: the growth until then, less what has been collected."""
    readings, windows = (
        evidence.readings,
        (tree.seconds - growth.onset_seconds) / growth.window_seconds,
    )
    grown = growth.per_second * float(np.clip(windows, 1, 2)) * growth.window_seconds
    start, live = readings.at(growth.onset_seconds), readings["typical_live"]
    if largest_fall(live[start:]) > grown / 2:
        grown = min(grown, float(live[readings.at(tree.seconds)] - live[start]))
    return max(grown, evidence.min_growth_bytes)
