"""Rough sizes of the job's variables, in a few milliseconds and with next to no memory.

It serves at a peak, when a walk would come too late and might itself reach the limit.
"""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from distmem.reader import arrays
from distmem.reader.cpp import Classes
from distmem.reader.cpython import containers
from distmem.reader.cpython.objects import Objects, Slot
from distmem.reader.cpython.types import Kind, Type
from distmem.reader.heap.view import MAX_BYTES
from distmem.reader.memory import Unreadable, is_pointer

_MAX_SECONDS = 0.04  # Of CPU.
_NAMED_DEPTH, _DEPTH = 4, 6
_SAMPLE, _MAX_NAMES = 6, 200
_ITEM_OBJECTS = 300  # That one container's estimate may read.
_LAZY_BYTES = 2**22
_OBJECT_BYTES = 48  # Its share of the table that holds it, and the collector's header.
_SKIPPED = (Kind.MODULE, Kind.CLASS, Kind.FUNCTION, Kind.GENERATOR, Kind.FRAME, Kind.CACHE)
_CONTAINERS = (Kind.DICT, Kind.LIST, Kind.TUPLE, Kind.DEQUE, Kind.SET)


class Weight(NamedTuple):
    root: str
    address: int
    bytes: float


class Scales:
    def __init__(self, objects: Objects, classes: Classes) -> None:
        self._objects, self._classes, self._memory = objects, classes, objects.memory
        self._seen: set[int] = set()
        self._left = 0

    def weigh(self, roots: Iterable[Slot]) -> dict[str, Weight]:
        """By name, breadth first. What several names reach counts under the first."""
        deadline, found = time.thread_time() + _MAX_SECONDS, {}
        pending = collections.deque((r.name, r.name, r.value, 1) for r in roots)
        while pending and time.thread_time() < deadline:
            root, name, address, depth = pending.popleft()
            with contextlib.suppress(Unreadable):
                kind = self._objects.type_of(address)
                if address in self._seen or kind.kind in _SKIPPED:
                    continue
                if not _is_owner(kind):
                    self._left = _ITEM_OBJECTS
                    found[name] = Weight(root, address, self._bytes(address, _DEPTH))
                elif depth < _NAMED_DEPTH:
                    self._seen.add(address)
                    held = self._objects.attributes(address)[:_MAX_NAMES]
                    pending += [(root, f"{name}.{s.name}", s.value, depth + 1) for s in held]
                    if kind.names[0].endswith(".BytesIO"):
                        found[name] = Weight(root, address, self._stream_bytes(address))
        return found

    def _bytes(self, address: int, depth: int) -> float:
        objects, self._left = self._objects, self._left - 1
        if address in self._seen or not is_pointer(address):
            return 0
        self._seen.add(address)
        try:
            kind = objects.type_of(address)
            if library := arrays.library_of(kind):
                array = library.read(objects, self._classes, address)
                blocks = [b for b in array.blocks if b.address not in self._seen]
                self._seen.update(block.address for block in blocks)
                size = sum(
                    self._resident(b.data, b.bytes) for b in blocks if not array.is_on_device
                )
                return library.header_bytes + size + self._bytes(array.base, depth - 1)
            if kind.kind in (Kind.STR, Kind.BYTEARRAY) or kind.names[0] == "bytes":
                return kind.basic_bytes + self._resident(0, objects.length(address))
            size = kind.basic_bytes + _OBJECT_BYTES
            if depth <= 0 or self._left <= 0 or kind.kind in _SKIPPED:
                return size
            if kind.kind not in _CONTAINERS:
                held = objects.attributes(address)[:_MAX_NAMES] if _is_owner(kind) else []
                return size + sum(self._bytes(slot.value, depth - 1) for slot in held)
            return size + self._items_bytes(address, kind.kind, depth)
        except Unreadable:
            return 0

    def _items_bytes(self, address: int, kind: Kind, depth: int) -> float:
        length, sizes = containers.contents(self._objects, address).length, []
        for item in self._sample(address, kind, length):
            sizes.append(self._bytes(item, depth - 1))
            if self._left <= 0:
                break
        return sum(sizes) * length / max(len(sizes), 1)

    def _sample(self, address: int, kind: Kind, length: int) -> Iterator[int]:
        """All of a model's tensors, whose sizes differ widely, and a few of more items."""
        objects, memory = self._objects, self._memory
        if kind == Kind.DICT:
            most = _MAX_NAMES if length <= _MAX_NAMES else _SAMPLE
            yield from (value for _, value in objects.entries(address, most))
        elif kind == Kind.SET:
            table = memory.word(address + objects.layout.set_table)
            yield from list(filter(None, memory.words(table, 16)[::2]))[:_SAMPLE]
        elif kind == Kind.DEQUE:
            run = containers.first_run(objects, address)
            yield from memory.words(run.address, min(run.length, _SAMPLE))
        else:
            first, step = (
                objects.first_item(address),
                max(length // _SAMPLE, 1) if length > 32 else 1,
            )
            yield from (memory.word(first + 8 * place) for place in range(0, length, step))

    def _stream_bytes(self, address: int) -> float:
        return self._bytes(self._memory.word(address + self._objects.layout.body), 0)

    def _resident(self, data: int, size: int) -> float:
        if not 0 <= size < MAX_BYTES:
            return 0
        is_lazy = size >= _LAZY_BYTES and is_pointer(data & ~7)
        return size * sum(self._memory.resident_shares(data, size)) if is_lazy else size


def _is_owner(kind: Type) -> bool:
    is_plain = kind.kind == Kind.OTHER and not arrays.library_of(kind)
    return is_plain and (kind.has_attributes or kind.is_instance)
