"""The mechanism behind a leak, from the looks at its heap. The most specific that fits wins."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from distmem import units
from distmem.analysis import holders, signals
from distmem.analysis.holders import DEAD, HIDDEN, Branch, Tree
from distmem.analysis.signals import Evidence
from distmem.recording.history import Array
from distmem.recording.records import Cause, Growth, Holder

EXPLAINED_SHARE = 0.6  # A named cause must explain most of the measured rate.
FELL = "unexplained: memory fell while it was being inspected"
_GRAPH_SHARE = 0.8  # Below it, tensors' own bytes leave room for what their graphs keep.
_MIN_GRAPH_NODES, _KEPT_GRAPH_NODES = 10, 200
_LONG_GRAPH_NODES = 19_000  # The probe stops counting at 20,000: no one step builds as many.
_MIN_COMPILES = 3
_PYTHON_SHARE = 0.3
_MAX_HOLDERS = 5
_NEAR_LABELS = 3  # How far from a dead cycle to look for the objects that it keeps.
_CACHE = re.compile("cache|memoi[sz]|memo(?![a-z])", re.IGNORECASE)
_COUNTED = {"children": "child processes", "segments": "shared-memory segments"}


def explain(evidence: Evidence, trees: Sequence[Tree]) -> Cause:
    """`trees` are the looks since the leak began, oldest first."""
    assessment = evidence.node.assessment
    name = assessment.signal or ""
    found = _by_bytes(trees, assessment.leak) if assessment.leak else []
    implied = signals.LEAKS.get(name)
    if implied:
        return _counted(evidence, implied, trees, found)
    if not evidence.is_probed or not evidence.node.facts:
        if evidence.node.is_python or not evidence.samples.has("writable"):
            return Cause(evidence="seen from outside only, so what holds it is unknown")
        return Cause("native", "not a Python process, so it is seen from outside only")
    share = sum(holder.share or 0 for holder in found)
    cause = (
        _cyclic(evidence, trees, found)
        or ((share < _GRAPH_SHARE or found[0].path.startswith(HIDDEN)) and _autograd(trees))
        or (not (share >= EXPLAINED_SHARE and not _is_jax(found)) and _recompiling(evidence))
        or (share >= EXPLAINED_SHARE and _held(found, trees))
        or _unexplained(evidence, trees, found)
    )
    cause.is_partial = bool(trees) and trees[-1].look.partial
    return cause


def _comparable(trees: Sequence[Tree]) -> list[Sequence[Tree]]:
    """Three looks of any depth, and two or three that both went into the libraries."""
    deep = [tree for tree in trees if tree.look.deep]
    return [looks for looks, least in ((deep[-3:], 2), (trees[-3:], 3)) if len(looks) >= least]


def _by_bytes(trees: Sequence[Tree], leak: Growth) -> list[Holder]:
    for looks in _comparable(trees):
        seconds = looks[-1].look.clock - looks[0].look.clock
        expected, age = leak.per_second * seconds, looks[-1].look.clock - leak.onset_seconds
        picks = holders.growing(looks, Branch.unbounded_bytes, expected, age / seconds)
        # Where lengthening containers explain it, whatever else grew did so by chance.
        lengthened = [(branch, gain) for branch, gain in picks if branch.path.length > 0]
        if sum(gain for _, gain in lengthened) >= _GRAPH_SHARE * expected:
            picks = lengthened
        if picks:
            return [_holder(branch, gain / expected) for branch, gain in picks[:_MAX_HOLDERS]]
    return []


def _holder(branch: Branch, share: float | None) -> Holder:
    labels = list(branch.labels)
    return Holder(branch.text, branch.contents(), share and min(share, 1.0), labels)


def _counted(
    evidence: Evidence, mechanism: str, trees: Sequence[Tree], found: list[Holder]
) -> Cause:
    assessment = evidence.node.assessment
    name = assessment.signal or ""
    per_second = assessment.growths[name].per_second
    if name in signals.HOST_BYTES:
        text = f"shared memory rises by {units.rate(per_second)}"
    else:
        text = f"{per_second * 60:.3g} more {_COUNTED.get(name, name)} a minute"
    site = trees[-1].look.thread_site if trees and mechanism == "threads" else None
    return Cause(mechanism, text, found, site, is_explained=True)


def _cyclic(evidence: Evidence, trees: Sequence[Tree], found: list[Holder]) -> Cause | None:
    """The collector may run between two looks, so a large amount counts as well as a rising one."""
    leak = evidence.node.assessment.leak
    if not leak:
        return None
    rising = sum(holder.share or 0 for holder in found if holder.path.startswith(DEAD))
    reachable = sum(holder.share or 0 for holder in found) - rising
    for tree in reversed(trees):
        dead = [root for root in tree.roots if root.text.startswith(DEAD)]
        total, grown = sum(root.path.bytes for root in dead), _grown_by(tree, leak, evidence)
        if (
            dead
            and reachable < EXPLAINED_SHARE
            and max(total / grown, rising) >= EXPLAINED_SHARE / 2
        ):
            root = max(dead, key=lambda root: root.path.bytes)
            heaviest = root.heaviest()[-1]
            cycle = tree.look.cycles.get(root.text, root.path.kind)
            near = [b for b in root.walk() if len(b.labels) <= _NEAR_LABELS and b.children]
            kinds = [b.path.kind for b in sorted(near, key=lambda b: -b.path.bytes)]
            classes = list(dict.fromkeys(kind for kind in kinds if kind.lstrip("_")[:1].isupper()))
            path = heaviest.text + (f" (dead {', '.join(classes[:4])})" if classes[1:] else "")
            holder = Holder(path, heaviest.path.kind, min(max(total / grown, rising), 1.0))
            text = f"{units.size(total)} is unreachable but alive, in the cycle {cycle}"
            return Cause("cyclic-garbage", text, [holder], is_explained=True)
    return None


def _grown_by(tree: Tree, leak: Growth, evidence: Evidence) -> float:
    """What a look has to explain: the growth until then, less what has been collected."""
    readings, seconds = evidence.readings, tree.look.clock - leak.onset_seconds
    grown = (
        leak.per_second * float(np.clip(seconds / leak.window_seconds, 1, 2)) * leak.window_seconds
    )
    start, live = readings.at(leak.onset_seconds), readings["typical_live"]
    if _largest_fall(live[start:]) > grown / 2:
        grown = min(grown, float(live[readings.at(tree.look.clock)] - live[start]))
    return max(grown, evidence.min_growth_bytes)


def _largest_fall(values: Array) -> float:
    return float((np.maximum.accumulate(values) - values).max())


def _autograd(trees: Sequence[Tree]) -> Cause | None:
    for looks in _comparable(trees):
        picks = holders.growing(
            looks, lambda branch: branch.path.graph_nodes, 10 * _MIN_GRAPH_NODES
        )
        # One step's graph can be caught larger at each look by chance. A kept one has many steps.
        picks = [
            (branch, gain)
            for branch, gain in picks
            if branch.path.graph_nodes >= _KEPT_GRAPH_NODES or branch.text.startswith(HIDDEN)
        ]
        endless = [
            b
            for b in looks[-1].walk()
            if b.path.graph_nodes >= _LONG_GRAPH_NODES and not b.children
        ]
        branches = [branch for branch, _ in picks] or endless
        if not branches:
            continue
        first = branches[0]
        root = next(root for root in looks[-1].roots if root.key == first.key[:2])
        if root.text.startswith(HIDDEN) and root.children:
            kept = sorted(root.children, key=lambda child: -child.path.bytes)
            names = ", ".join(child.labels[-1].lstrip(".") for child in kept)
            text = f"{root.path.kind} contexts pile up, each with its {names}"
            return Cause(
                "autograd-graph",
                text,
                [Holder(kept[0].text, kept[0].contents())],
                is_explained=True,
            )
        text = (
            f"{first.path.graph_nodes:,} or more autograd nodes hang from {first.text}, with "
            "what they saved"
        )
        found = [_holder(branch, None) for branch in branches[:_MAX_HOLDERS]]
        return Cause("autograd-graph", text, found, is_explained=True)
    return None


def _is_jax(found: list[Holder]) -> bool:
    return found[0].path.startswith(("jax.", "jaxlib.", HIDDEN))


def _recompiling(evidence: Evidence) -> Cause | None:
    node = evidence.node
    recompiled, leak = node.facts and node.facts.recompiled, node.assessment.leak
    if not recompiled or not leak or "compile" not in node.events:
        return None
    counts = np.nan_to_num(evidence.readings[f"event{node.events.index('compile')}"])
    recent = (
        counts[-1] - counts[evidence.readings.at(node.assessment.seconds - leak.window_seconds / 2)]
    )
    if recent < _MIN_COMPILES:
        return None
    text = f"{recompiled.function} keeps being compiled, {counts[-1]:,.0f} times since warm-up"
    if recompiled.changing:
        text += f": {' and '.join(recompiled.changing)} changes"
    holder = Holder(
        f"the compiled versions of {recompiled.function}", ", ".join(recompiled.changing)
    )
    return Cause("recompilation", text, [holder], recompiled.site, is_explained=True)


def _held(found: list[Holder], trees: Sequence[Tree]) -> Cause:
    first = found[0]
    own_name = [label for label in first.labels if label not in ("", holders.ITEM)][-1]
    is_cache = _CACHE.search(own_name.rpartition(".")[2] + " " + first.contents.split(" ")[0])
    text = "it grew at every look, and its contents explain the rate"
    return Cause("cache" if is_cache else "container", text, found, is_explained=True)


def _opaque_owners(trees: Sequence[Tree]) -> list[Holder]:
    """Containers that keep gaining objects whose bytes cannot be seen."""
    picks = holders.growing(trees[-3:], lambda branch: branch.path.opaque, 0)
    return [
        _holder(branch, None) for branch, _ in picks if branch.is_opaque and branch.path.length > 0
    ][:_MAX_HOLDERS]


def _unexplained(evidence: Evidence, trees: Sequence[Tree], found: list[Holder]) -> Cause:
    leak, readings = evidence.node.assessment.leak, evidence.readings
    deep = [tree for tree in trees if tree.look.deep]
    if len(deep) < 2 or not leak:
        return Cause(evidence="still being inspected", holders=found)
    start, live = readings.at(leak.onset_seconds), readings["typical_live"]
    lately = _largest_fall(live[readings.at(deep[-2].look.clock) :])
    least = evidence.min_growth_bytes
    # A collection may have taken the evidence. No native leak gives back half of all that it took.
    if lately > max(least, leak.per_second * leak.window_seconds / 2) or (
        _largest_fall(live[start:]) > max(least, (live[start:].max() - live[start]) / 2)
    ):
        return Cause(evidence=FELL, holders=found)
    small = readings["small_objects"][-1] - readings["small_objects"][start]
    grown = leak.per_second * (readings.seconds[-1] - readings.seconds[start])
    on_device = evidence.node.assessment.signal in signals.DEVICE_BYTES
    is_pythons = small >= _PYTHON_SHARE * grown or any(h.path.startswith(DEAD) for h in found)
    if not (is_pythons or deep[-1].look.ran_out or on_device):
        text = "allocated memory rises, but nothing that Python holds explains it"
        if owners := _opaque_owners(trees):
            text = f"allocated memory rises with the native objects in {owners[0].path}"
        return Cause("native", text, owners or found, is_explained=True)
    share = sum(holder.share or 0 for holder in found)
    return Cause(
        evidence=f"unexplained: what inspection saw accounts for {share:.0%} of it", holders=found
    )
