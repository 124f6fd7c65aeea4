"""The arrays that the job's variables reach, each with the way to it.

The walk is too slow for JAX, which replaces a whole tree of arrays at every step. Here a tree is
read depth first, and each branch counts only if the way to it still stands afterwards. When a step
has come between, the read goes on in the new tree from where it had got to.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import heapq
import itertools
import time
from collections.abc import Iterable
from typing import NamedTuple

from distmem.reader import arrays
from distmem.reader.arrays import jax
from distmem.reader.arrays.base import Array, Library
from distmem.reader.cpython.objects import Slot
from distmem.reader.cpython.types import Kind, Type
from distmem.reader.heap.view import Heap
from distmem.reader.memory import Unreadable
from distmem.reader.records import ITEM

_MAX_SECONDS = 3.0  # Of CPU. A model of 2,000 modules takes a third of it.
_MAX_DEPTH = 28
_MAX_ITEMS = 4096
_FRUITLESS = 24  # Items of a container, or instances of a class, before the rest are passed over.
_TRIES = 12  # In a row that get no further.
_CONTAINERS = (Kind.DICT, Kind.LIST, Kind.TUPLE)
_MODELS = ("Module", "Layer", "Optimizer", "Variable")  # Bases whose instances are always read.


class Link(NamedTuple):
    label: str
    slot: int  # Where the reference is held.
    address: int
    kind: Type
    is_tree: bool  # It is the sort of object that a step replaces.
    is_optimizer: bool


Way = tuple[Link, ...]


class Leaf(NamedTuple):
    way: Way
    array: Array


Found = tuple[list[Leaf], list[Way]]  # Arrays, and the objects that may own more.


class _Torn(Exception):
    pass


@dataclasses.dataclass
class _Progress:
    """Of one tree, by each branch's places in its containers."""

    depth: int  # Of the way to its root.
    is_checked: bool = True
    done: dict[tuple[int, ...], Found] = dataclasses.field(default_factory=dict)
    first_ways: dict[tuple[int, ...], Way] = dataclasses.field(default_factory=dict)


class Leaves:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._objects, self._memory = heap, heap.objects, heap.objects.memory
        self._deadline = time.process_time() + _MAX_SECONDS
        self._read: dict[int, Way] = {}
        self._fruitless: collections.Counter[int] = collections.Counter()
        self._traits: dict[int, tuple[bool, bool]] = {}
        self._order = itertools.count()
        self.is_whole = self.is_steady = True

    def below(self, roots: Iterable[Slot]) -> list[Leaf]:
        """By the shortest way, less those below an object that an earlier call has read."""
        found: list[Leaf] = []
        owners: list[tuple[int, int, Way]] = []
        for root in roots:
            found += self._steady((), root.name, root, owners)
        while owners and self._has_time:
            way = heapq.heappop(owners)[2]
            kind, count = way[-1].kind, len(found)
            if self._fruitless[kind.address] < _FRUITLESS and not self._is_read(way):
                self._read[way[-1].address] = way
                with contextlib.suppress(Unreadable):
                    for slot in self._objects.attributes(way[-1].address):
                        found += self._steady(way, f".{slot.name}", slot, owners)
                if len(found) > count or any(name in kind.names for name in _MODELS):
                    self._fruitless[kind.address] = -(2**62)
                self._fruitless[kind.address] += 1
        return found

    @property
    def _has_time(self) -> bool:
        self.is_whole &= time.process_time() < self._deadline
        return self.is_whole

    def _steady(
        self, above: Way, label: str, slot: Slot, owners: list[tuple[int, int, Way]]
    ) -> list[Leaf]:
        """If steps are too quick for even one array, unchecked: freed objects mostly stay."""
        progress, failures = _Progress(len(above)), 0
        address = slot.value if above else self._current(slot)
        while True:
            before, progress.is_checked = len(progress.done), failures < _TRIES
            try:
                leaves, ways = self._descend(
                    above, label, slot._replace(value=address), (), progress
                )
                break
            except _Torn:
                address, failures = (
                    self._current(slot),
                    (failures + 1) * (len(progress.done) == before),
                )
        self.is_steady &= progress.is_checked or not leaves
        for way in ways:
            heapq.heappush(owners, (len(way), next(self._order), way))
        return leaves

    def _current(self, slot: Slot) -> int:
        with contextlib.suppress(Unreadable):
            return self._memory.word(slot.address) & ~3
        return slot.value

    def _descend(
        self, above: Way, label: str, slot: Slot, key: tuple[int, ...], progress: _Progress
    ) -> Found:
        if key in progress.done:
            return progress.done[key]
        try:
            kind = self._objects.type_of(slot.value)
        except Unreadable:
            return [], []
        if kind.kind not in (Kind.OTHER, *_CONTAINERS) or len(above) >= _MAX_DEPTH:
            return [], []
        found: Found = [], []
        way, library = above, arrays.library_of(kind)
        with contextlib.suppress(Unreadable):
            way = (*above, Link(label, slot.address, slot.value, kind, *self._traits_of(kind)))
            first = (*progress.first_ways.get(key[:-1], above)[: len(above)], way[-1])
            if library:
                found = self._leaf(library, way, first), []
            elif not way[-1].is_tree:
                return [], [way] * (kind.has_attributes or kind.is_instance)
            elif all(link.address != slot.value for link in above) and self._has_time:
                progress.first_ways.setdefault(key, first)
                found = self._descend_tree(way, key, progress)
        if library in (None, jax.LIBRARY):
            if progress.is_checked and not self._stands(way[progress.depth :]):
                raise _Torn
            if any(found):
                self._read[slot.value] = way
        progress.done[key] = found
        return found

    def _descend_tree(self, way: Way, key: tuple[int, ...], progress: _Progress) -> Found:
        objects, address, kind = self._objects, way[-1].address, way[-1].kind
        leaves, ways = [], []  # type: list[Leaf], list[Way]
        is_container = kind.kind in _CONTAINERS
        if (is_container and objects.length(address) > _MAX_ITEMS) or self._is_read(way):
            return leaves, ways
        named = objects.attributes(address) if kind.is_instance else []
        children = [(f".{slot.name}", slot) for slot in named]
        if is_container and not (named and kind.kind == Kind.TUPLE):
            items = objects.items(address, _MAX_ITEMS)
            children += [(f"[{s.name!r}]" if s.name else ITEM, s) for s in items]
        for place, (label, slot) in enumerate(children):
            if place >= _FRUITLESS and label == ITEM and not (leaves or ways):
                break
            more, owners = self._descend(way, label, slot, (*key, place), progress)
            leaves += more
            ways += owners
        self._read[address] = way
        return leaves, ways

    def _stands(self, way: Way) -> bool:
        with contextlib.suppress(Unreadable):
            return all(self._memory.word(n.slot) & ~3 == n.address for n in way if n.slot)
        return False

    def _leaf(self, library: Library, way: Way, first_way: Way) -> list[Leaf]:
        """It is listed under its tree as that was first seen, so that the tree stays one."""
        address = way[-1].address
        array = library.read(self._objects, self._heap.classes, address)
        if library is jax.LIBRARY:
            if self._is_read(way):
                return []
            if jax.is_replicated(self._objects, address):
                array = array._replace(shape=array.shape[1:])
        return [Leaf(first_way, array)]

    def _is_read(self, way: Way) -> bool:
        """By another way that still leads to it. Else a new object may have taken its address."""
        earlier = self._read.get(way[-1].address)
        if not earlier or (earlier[0].slot, earlier[-1].slot) == (way[0].slot, way[-1].slot):
            return bool(earlier) and way[-1].kind.has_attributes and not way[-1].is_tree
        return self._stands(earlier)

    def _traits_of(self, kind: Type) -> tuple[bool, bool]:
        if kind.address not in self._traits:
            objects = self._objects
            is_record = kind.is_instance and bool(
                "Mapping" in kind.names or objects.inherited(kind, "__dataclass_fields__")
            )
            module = kind.is_instance and objects.attribute(kind.address, "__module__")
            self._traits[kind.address] = (
                is_record or kind.kind in _CONTAINERS,
                any(name in ("Optimizer", "OptimizerV2", "BaseOptimizer") for name in kind.names)
                or (bool(module) and objects.text(module).startswith("optax.")),
            )
        return self._traits[kind.address]
