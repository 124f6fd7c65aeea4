"""Which containers are worth following at every reading, and what their items weigh."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

from msgspec.structs import replace

from distmem.analysis import holders
from distmem.analysis.holders import Branch, Tree
from distmem.collection.nodes import Facts, Gauge, Node
from distmem.collection.readings.rows import MAX_GAUGES
from distmem.reader.records import DEAD, HIDDEN, Snapshot

_MAX_UNBOUNDED = 2
_MAX_PATHS = 256  # Each is followed at every reading.
_CAPACITY_ERROR = 0.05  # Of sampling. More means that the bounded containers are multiplying.


def updated(node: Node, snapshots: Sequence[Snapshot], min_growth_bytes: float) -> list[Gauge]:
    """The node's, after the newest snapshot. A gauge keeps its place, which is its column."""
    gauges, tree = list(map(copy.copy, node.gauges)), Tree(snapshots[-1], node.facts or Facts())
    capacities = {branch.labels: branch.path.capacity for branch in tree.by_key.values()}
    for gauge in gauges:
        capacity = sum(capacities.get(tuple(labels), 0) for labels in gauge.paths)
        if capacity > gauge.capacity * (1 + _CAPACITY_ERROR):
            gauge.capacity = 0
    for branch in sorted(_buffers(tree, min_growth_bytes / 2), key=lambda b: len(b.labels)):
        _add_bounded(gauges, branch)
    for gauge in gauges if not node.has_probe else ():
        gauge.labels = gauge.labels or _measured_by(tree, node.facts, gauge.name)
    tree.mark_buffers(gauges)
    weights = tree.item_bytes()
    for gauge in gauges:
        gauge.item_bytes = weights.get(gauge.name, gauge.item_bytes)
    if len(snapshots) > 1:
        *_, before, after = holders.trees(snapshots, replace(node, gauges=gauges))
        _follow_growth(gauges, before, after, min_growth_bytes)
    return gauges


def _measured_by(tree: Tree, facts: Facts | None, hint: str) -> list[str]:
    """With no probe to call a hint's size function, the container that it takes the length of."""
    words = set(facts.buffer_words.get(hint, ())) if facts else set()
    named = (
        b for b in tree.walk() if b.path.length > 0 and b.names[-1] in words and "len" in words
    )
    return next((list(branch.labels) for branch in named), [])


def _buffers(tree: Tree, least_bytes: float) -> list[Branch]:
    """Bounded containers that may come to hold `least_bytes`, alone or together."""
    large, small = [], []
    for branch in tree.walk():
        path, is_cache = branch.path, "cache" in branch.path.kind
        if branch.buffer or not path.capacity or branch.text.startswith((DEAD, HIDDEN)):
            continue
        if is_cache and tree.snapshot.is_deep:  # A library's pins more than it seems to weigh.
            continue
        is_filling = path.length < path.capacity and not is_cache
        if _full_bytes(branch) >= least_bytes or (is_filling and branch.is_opaque):
            large.append(branch)
        elif is_filling:
            small.append(branch)
    return large + small * (sum(map(_full_bytes, small)) >= least_bytes)


def _add_bounded(gauges: list[Gauge], branch: Branch) -> None:
    """When columns run short, it is counted with the buffer whose items are most like its own."""
    followed = [(gauge, "".join(labels)) for gauge in gauges for labels in gauge.paths]
    if any(
        branch.text == text or (gauge.capacity and branch.text.startswith(text + "["))
        for gauge, text in followed
    ):
        return
    hosts = [gauge for gauge in gauges if gauge.capacity and gauge.paths]
    if not hosts or len(gauges) < MAX_GAUGES - _MAX_UNBOUNDED:
        _add(gauges, branch, branch.path.capacity)
    elif len(followed) < _MAX_PATHS:
        host = min(hosts, key=lambda g: abs(math.log((g.item_bytes or 1) / _item_bytes(branch))))
        host.others = [*host.others, list(branch.labels)]
        host.capacity += branch.path.capacity


def _follow_growth(gauges: list[Gauge], before: Tree, after: Tree, min_growth_bytes: float) -> None:
    """Beside a buffer or under noise, a leak shows best as the growth of its own container."""
    for branch, gain in holders.growing(
        [before, after], Branch.unbounded_bytes, min_growth_bytes / 6
    ):
        new_items = branch.path.length - before.by_key[branch.key].path.length
        if new_items <= 0:
            continue
        if (
            not after.snapshot.is_deep
            and sum(not gauge.capacity for gauge in gauges) < _MAX_UNBOUNDED
        ):
            _add(gauges, branch, 0)
        for gauge in gauges:
            if gauge.name == branch.text and not gauge.capacity:
                # Old items may be larger than new ones, and a difference of samples is noisy.
                mean = branch.path.bytes / branch.path.length
                gauge.item_bytes = mean if 0.7 < gain / new_items / mean < 1.4 else gain / new_items


def _item_bytes(branch: Branch) -> float:
    return max(branch.path.bytes, 1) / max(branch.path.length, 1)


def _full_bytes(branch: Branch) -> float:
    return _item_bytes(branch) * branch.path.capacity


def _add(gauges: list[Gauge], branch: Branch, capacity: int) -> None:
    if len(gauges) < MAX_GAUGES and all(gauge.name != branch.text for gauge in gauges):
        gauges.append(Gauge(branch.text, capacity, _item_bytes(branch), list(branch.labels)))
