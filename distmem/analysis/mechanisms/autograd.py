"""A kept tensor drags its graph along, or a custom Function's contexts pile up."""

from __future__ import annotations

from distmem.analysis import holders
from distmem.analysis.mechanisms.leak import AMPLE_SHARE, MAX_HOLDERS, Leak, holder
from distmem.reader.records import HIDDEN
from distmem.recording.findings import Cause

FIXES = {
    "autograd-graph": "Keep the tensor's .detach() or .item(), or compute it under torch.no_grad()."
}
_EXPECTED_NODES, _KEPT_NODES = 100, 200


def explain(leak: Leak) -> Cause | None:
    if leak.share >= AMPLE_SHARE and not leak.holders[0].path.startswith(HIDDEN):
        return None
    for trees in leak.comparable:
        picks = holders.growing(trees, lambda branch: branch.path.graph_nodes, _EXPECTED_NODES)
        # One step's graph can be caught larger each time by chance. A kept one has many steps.
        branches = [
            branch
            for branch, _ in picks
            if branch.path.graph_nodes >= _KEPT_NODES or branch.text.startswith(HIDDEN)
        ]
        if not branches:
            continue
        first = branches[0]
        root = trees[-1].by_key[first.key[:2]]
        if root.text.startswith(HIDDEN) and root.children:
            kept = sorted(root.children, key=lambda child: -child.path.bytes)
            names = ", ".join(filter(None, (child.labels[-1].lstrip(".") for child in kept)))
            text = f"{root.path.kind} contexts pile up, each with its {names}"
            return Cause("autograd-graph", text, [holder(kept[0])], is_explained=True)
        text = (
            f"autograd graphs {first.path.graph_nodes:,} nodes deep in all hang from {first.text}"
        )
        found = list(map(holder, branches[:MAX_HOLDERS]))
        return Cause("autograd-graph", f"{text}, with what they saved", found, is_explained=True)
    return None
