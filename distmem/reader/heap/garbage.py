"""What no variable reaches: dead cycles, and objects that only native code holds.

It reasons as the collector does, from reference counts. A reference that it cannot see makes an
object look alive, never dead.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from distmem.reader.cpython.types import Kind
from distmem.reader.heap import labels as label
from distmem.reader.heap.edges import Edges, edges, joined
from distmem.reader.heap.references import Batch
from distmem.reader.heap.seen import Seen
from distmem.reader.heap.unreached import Unreached, can_die
from distmem.reader.heap.walk import Walk
from distmem.reader.pages import Mask, Words, are_pointers, spread
from distmem.reader.records import DEAD, HIDDEN

_MAX_OBJECTS = 300_000
_BATCH_OBJECTS = 8192
_MAX_ITEMS = 1_000_000  # Of one batch's containers.
_MAX_WAVES = 200
_MAX_CYCLES, _MAX_STEPS = 50, 12
_MIN_HIDDEN_ITEMS = 32
_CALLBACKS = {"method", "function", "functools.partial", "_contextvars.Context", "Context"}


class Graph:
    """The unreached objects, all else that they lead to, and the references among those."""

    def __init__(self, walk: Walk, unreached: Unreached) -> None:
        self._walk, self._heap = walk, walk.heap
        self.is_whole = unreached.is_whole
        addresses, lengths, found = self._gather(unreached.addresses)
        order = addresses.argsort()
        self._addresses, self._lengths = addresses[order], lengths[order]
        self._numbers, self._references, _, _ = self._heap.headers(self._addresses)
        self._weights = np.zeros(len(order))  # 0 where a sample passed it over.
        at, is_known = self._find(unreached.addresses)
        self._weights[at[is_known]] = unreached.weights[is_known]
        targets, is_known = self._find(found.targets)
        found = found._replace(owners=self._find(found.owners)[0], targets=targets)
        # C code may point to its own object without holding a reference.
        is_borrowed = (found.owners == found.targets) & (found.labels == label.UNNAMED)
        found = found.where(is_known & ~is_borrowed)
        self._edges = found.where(found.owners.argsort(kind="stable"))
        self._starts = self._edges.owners.searchsorted(np.arange(len(order) + 1))
        self._inward = np.bincount(self._edges.targets, minlength=len(order))

    def dead(self) -> tuple[Edges, dict[str, str]]:
        """One object of each outermost dead cycle as a root, and for each label its cycle."""
        is_dead = ~self._reached_from(
            (self._references != self._inward) | (self._inward * self._numbers == 0)
        )
        among = self._edges.where(is_dead[self._edges.owners] & is_dead[self._edges.targets])
        after: dict[int, list[int]] = {}
        before: dict[int, list[int]] = {}
        for owner, target in zip(among.owners.tolist(), among.targets.tolist()):
            after.setdefault(owner, []).append(target)
            before.setdefault(target, []).append(owner)
        kinds, numbers = self._heap.catalogue.types, self._numbers.tolist()
        ranks = {n: (kind.is_instance, kind.name) for n, kind in kinds.items()}
        roots, cycles = [], {}  # type: list[tuple[int, int, int, float]], dict[str, str]
        for members in _outermost_cycles(after, before):
            head = max(members, key=lambda at: (ranks.get(numbers[at], (False, "")), -at))
            if weight := self._weights[head]:
                text = DEAD + kinds[numbers[head]].name
                roots.append((0, self._heap.labels.of(text), self._addresses[head], weight))
                if text not in cycles and len(cycles) < _MAX_CYCLES:
                    cycles[text] = self._describe(_shortest_cycle(head, after))
        return edges(*zip(*roots)) if roots else joined([]), cycles

    def hidden(self) -> Edges:
        """Live instances, callbacks and long containers that nothing in sight refers to."""
        kinds, parts = self._heap.catalogue.types, []
        is_lone = (self._inward == 0) & (self._weights > 0) & (self._numbers != 0)
        for number in np.unique(self._numbers[is_lone]).tolist():
            kind, chosen = kinds[number], is_lone & (self._numbers == number)
            is_owner = (
                kind.is_instance or kind.kind == Kind.GENERATOR or kind.names[0] in _CALLBACKS
            )
            # An array that nothing refers to is most likely newer than the walk.
            if (
                not is_owner
                or number in self._walk.sampled
                or number in self._heap.catalogue.libraries
            ):
                chosen &= (self._lengths >= _MIN_HIDDEN_ITEMS) & (self._weights == 1)
            text = self._heap.labels.of(HIDDEN + kind.name)
            parts.append(edges(0, text, self._addresses[chosen], self._weights[chosen]))
        return joined(parts)

    def _gather(self, wave: Words) -> tuple[Words, Words, Edges]:
        heap, known = self._heap, Seen()
        addresses, lengths = [wave[:0]], [wave[:0]]
        parts: list[Edges] = []
        for _ in range(_MAX_WAVES):
            wave = np.unique(wave)
            wave = wave[~known.has(wave) & ~self._walk.seen.has(wave)]
            numbers, _, _, rough = heap.headers(wave)
            wave, numbers, rough = (c[can_die(self._walk, numbers)] for c in (wave, numbers, rough))
            if not len(wave) or len(known) > _MAX_OBJECTS:
                break
            known.add(wave)
            first_part = len(parts)
            for start in range(0, len(wave), _BATCH_OBJECTS):
                if time.process_time() > self._walk.deadline:
                    self.is_whole = False
                    break
                at = slice(start, start + _BATCH_OBJECTS)
                batch = self._read(wave[at], numbers[at], rough[at])
                is_shortcut = (batch.edges.labels > 0) & (batch.edges.labels & 7 == label.CLOSURE)
                real = joined([batch.edges.where(~is_shortcut), batch.closures])
                real = real.where(are_pointers(real.targets) & ~self._walk.seen.has(real.targets))
                real = real.where(can_die(self._walk, heap.headers(real.targets).numbers))
                parts.append(real._replace(owners=wave[at][real.owners]))
                addresses.append(wave[at])
                lengths.append(batch.lengths.astype(np.int64))
            wave = joined(parts[first_part:]).targets[:_MAX_OBJECTS]
        return np.concatenate(addresses), np.concatenate(lengths), joined(parts)

    def _read(self, addresses: Words, numbers: Words, lengths: Words) -> Batch:
        is_long = lengths > _MAX_ITEMS // _BATCH_OBJECTS
        quotas = np.full(len(addresses), _MAX_ITEMS // max(int(is_long.sum()), 10))
        return Batch(self._heap, addresses, numbers, quotas, np.zeros(len(addresses), bool))

    def _find(self, addresses: Words) -> tuple[Words, Mask]:
        at = self._addresses.searchsorted(addresses)
        return at, np.append(self._addresses, 0)[at] == addresses

    def _reached_from(self, is_reached: Mask) -> Mask:
        wave = np.flatnonzero(is_reached)
        while len(wave):
            owners, places = spread(self._starts[wave + 1] - self._starts[wave])
            wave = self._edges.targets[self._starts[wave][owners] + places]
            wave = np.unique(wave[~is_reached[wave]])
            is_reached[wave] = True
        return is_reached

    def _describe(self, cycle: list[int]) -> str:
        """Such as `Model.callback -> Callback.owner -> Model`."""
        kinds, labels = self._heap.catalogue.types, self._heap.labels
        steps: list[str] = []
        is_namespace = False
        for owner, target in list(zip(cycle, [*cycle[1:], cycle[0]]))[:_MAX_STEPS]:
            own = self._edges.where(np.arange(self._starts[owner], self._starts[owner + 1]))
            name = int(own.labels[own.targets == target][0])
            if is_namespace:
                steps[-1] += labels.text(name & ~7 | label.ATTRIBUTE if name > 0 else name)
            else:
                steps.append(kinds[int(self._numbers[owner])].name + labels.text(name))
            is_namespace = name == label.NAMESPACE
        return " -> ".join([*steps, kinds[int(self._numbers[cycle[0]])].name])[:400]


def _outermost_cycles(
    after: dict[int, list[int]], before: dict[int, list[int]]
) -> Iterator[set[int]]:
    """The strongly connected components that no other one leads to."""
    finished, visited = [], set()
    for start in after:
        stack = [start]
        while stack:
            if (at := stack.pop()) < 0:
                finished.append(~at)
            elif at not in visited:
                visited.add(at)
                stack += [~at, *after.get(at, ())]
    covered: set[int] = set()
    for start in reversed(finished):  # What finished last has nothing left above it.
        if start not in covered and start in before:
            below = _closure(start, after, covered)
            members = _closure(start, before, covered) & below
            covered |= below
            if len(members) > 1 or start in before[start]:
                yield members


def _closure(start: int, links: dict[int, list[int]], barred: set[int]) -> set[int]:
    found, stack = {start}, [start]
    while stack:
        for at in links.get(stack.pop(), ()):
            if at not in found and at not in barred:
                found.add(at)
                stack.append(at)
    return found


def _shortest_cycle(head: int, after: dict[int, list[int]]) -> list[int]:
    came_from, queue = {head: head}, [head]
    for at in queue:
        if head in after.get(at, ()):
            break
        fresh = [target for target in after.get(at, ()) if target not in came_from]
        came_from.update(dict.fromkeys(fresh, at))
        queue += fresh
    cycle = [at]
    while cycle[-1] != head:
        cycle.append(came_from[cycle[-1]])
    return cycle[::-1]
