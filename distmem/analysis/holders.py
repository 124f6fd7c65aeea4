"""Which reference paths grew in each snapshot."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from distmem.collection.nodes import Facts, Gauge, Node
from distmem.reader.records import DEAD, HIDDEN, ITEM, Path, Snapshot

_MIN_SHARE = 0.1  # Of the growth. Smaller holders are not worth a user's time.
_MIN_ITEMS_TO_WEIGH = 2
_SWELLING_SNAPSHOTS = 4


@dataclasses.dataclass
class Branch:
    """One path of a snapshot, with the paths below it."""

    path: Path
    labels: tuple[str, ...]
    key: tuple[str, ...]  # The same in every snapshot.
    seconds: float  # Its snapshot's.
    children: list[Branch] = dataclasses.field(default_factory=list)
    buffer: str | None = None  # The gauge that bounds it.
    is_swelling: bool = False

    @property
    def text(self) -> str:
        return "".join(self.labels)

    @property
    def names(self) -> list[str]:
        return [label.rpartition(".")[2].strip("[']") for label in self.labels if label]

    @property
    def is_opaque(self) -> bool:
        """Whether most of its items have a part that cannot be weighed."""
        return self.path.opaque > max(self.path.length / 2, 0)

    def walk(self) -> Iterator[Branch]:
        """Parents first, and nothing inside a buffer."""
        yield self
        if not self.buffer:
            for child in self.children:
                yield from child.walk()

    def unbounded_bytes(self) -> float:
        return self.path.bytes - sum(branch.path.bytes for branch in self.walk() if branch.buffer)

    def heaviest(self) -> list[Branch]:
        """From here down, by the largest child."""
        chain = [self]
        while chain[-1].children:
            chain.append(max(chain[-1].children, key=lambda child: child.path.bytes))
        return chain

    def contents(self) -> str:
        """Such as `list of 2,210 dict, holding ndarray float32[256, 64]`."""
        kinds = [branch.path.kind for branch in self.heaviest()[1:] if branch.labels[-1]]
        text = self.path.kind
        if self.path.length > 0:
            text += f" of {self.path.length:,} {kinds.pop(0) if kinds else 'items'}"
        return text + (f", holding {kinds[-1]}" if kinds else "")


class Tree:
    def __init__(self, snapshot: Snapshot, facts: Facts) -> None:
        self.snapshot, self.seconds = snapshot, snapshot.seconds
        self.roots: list[Branch] = []
        branches: list[Branch] = []
        for path in snapshot.paths:
            parent = (
                None
                if path.parent is None or path.parent >= len(branches)
                else branches[path.parent]
            )
            labels, key = (parent.labels, parent.key) if parent else ((), ())
            key = (*key, path.label, path.kind.split(" ")[0])
            branch = Branch(path, (*labels, path.label), key, self.seconds)
            (parent.children if parent else self.roots).append(branch)
            branches.append(branch)
        self.by_key = {branch.key: branch for branch in branches}
        for name, (least, most) in snapshot.hinted.items():
            self._mark_hinted(name, least, most, set(facts.buffer_words.get(name, ())) - {"self"})

    def walk(self) -> Iterator[Branch]:
        for root in self.roots:
            yield from root.walk()

    @property
    def own_bytes(self) -> float:
        """What variables reach."""
        return sum(r.path.bytes for r in self.roots if not r.text.startswith((DEAD, HIDDEN)))

    def mark_buffers(self, gauges: Sequence[Gauge]) -> None:
        followed = {tuple(labels): gauge for gauge in gauges for labels in gauge.paths}
        for branch in self.by_key.values():
            if gauge := followed.get(branch.labels):
                branch.buffer = gauge.name if gauge.capacity else None

    def _mark_hinted(self, name: str, least: int, most: int, words: set[str]) -> None:
        """By length and, where several are that long, by the names in the size function."""
        matches = [branch for branch in self.walk() if 0 < least <= branch.path.length <= most]

        named = [b for b in matches if b.names[-1] in words]
        for branch in named or [b for b in matches if words & set(b.names)] or matches:
            branch.buffer = name

    def item_bytes(self) -> dict[str, float | None]:
        """For each buffer. A hinted one has a part of each item in each of its containers."""
        parts: dict[str, list[Branch]] = {}
        for branch in self.walk():
            if branch.buffer and branch.path.length >= _MIN_ITEMS_TO_WEIGH:
                parts.setdefault(branch.buffer, []).append(branch)
        return {name: self._weigh(name, branches) for name, branches in parts.items()}

    def _weigh(self, name: str, branches: list[Branch]) -> float | None:
        paths = [branch.path for branch in branches]
        if any(branch.is_opaque for branch in branches):
            return None
        if name in self.snapshot.hinted:
            return sum(path.bytes / path.length for path in paths)
        return sum(path.bytes for path in paths) / sum(path.length for path in paths)


def trees(snapshots: Sequence[Snapshot], node: Node) -> list[Tree]:
    """With the node's buffers marked."""
    found = [Tree(snapshot, node.facts or Facts()) for snapshot in snapshots]
    for tree in found:
        tree.mark_buffers(node.gauges)
    # A bound on the number of items is none on their size: a leak may be inside one of them.
    for end in range(_SWELLING_SNAPSHOTS, len(found) + 1):
        for key in [key for key, branch in found[end - 1].by_key.items() if branch.buffer]:
            seen = [
                t.by_key[key] for t in found[end - _SWELLING_SNAPSHOTS : end] if key in t.by_key
            ]
            if len(seen) == _SWELLING_SNAPSHOTS and all(
                a.path.length == b.path.length and a.path.bytes < b.path.bytes
                for a, b in zip(seen, seen[1:])
            ):
                for branch in seen:
                    branch.is_swelling = True
    for tree in found:
        for branch in tree.by_key.values():
            branch.buffer = None if branch.is_swelling else branch.buffer
    return found


def growing(
    trees: Sequence[Tree], amount: Callable[[Branch], float], expected: float, age_ratio: float = 1
) -> list[tuple[Branch, float]]:
    """The paths that hold the growth of `amount`, and the gain of each from first snapshot to last.

    `age_ratio` is how many times longer the growth has gone on than the snapshots span.
    """

    def steady_gain(branch: Branch, measure: Callable[[Branch], float]) -> float:
        # A path that was too small to report at first starts from nothing.
        found = [tree.by_key.get(branch.key) for tree in trees]
        levels = [measure(earlier) if earlier else 0 for earlier in found]
        is_steady = all(before < after for before, after in zip(levels, levels[1:]))
        return levels[-1] - levels[0] if is_steady and found[-2] else 0

    def pick(branch: Branch) -> list[tuple[Branch, float]]:
        if branch.buffer:
            return []
        gain = steady_gain(branch, amount)
        is_holder = gain > 0 and gain >= _MIN_SHARE * expected
        if (
            is_holder
            and steady_gain(branch, lambda b: b.path.length)
            and _grows_by_items(branch, gain)
        ):
            return [(branch, gain)]
        below = [found for child in branch.children for found in pick(child)]
        # A batch can be larger at each look by chance, but it does not hold all growth so far.
        is_holder &= amount(branch) >= gain * age_ratio / 2
        # Nor has a variable grown that was not yet bound in the first snapshot.
        is_holder &= branch.key in trees[0].by_key or len(trees) < 3
        return (
            [(branch, gain)] if is_holder and sum(part for _, part in below) < gain / 2 else below
        )

    def _grows_by_items(branch: Branch, gain: float) -> bool:
        """A registry that gains a key now and then is not what holds one key's growth."""
        named = [child for child in branch.children if child.labels[-1] not in (ITEM, "")]
        return sum(steady_gain(child, amount) for child in named) < gain / 2

    picks = [found for root in trees[-1].roots for found in pick(root)]
    return sorted(picks, key=lambda found: -found[1])
