"""One container at a time: how full it is, and where its items are."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from distmem.reader.cpython.objects import Objects
from distmem.reader.cpython.types import Kind
from distmem.reader.memory import Unreadable

MAX_LENGTH = 2**31
MIN_RING = 16  # Fewer blanks at a list's end are no sign that it was preallocated.
_BLOCK_ITEMS = 64  # A deque's.
_NO_BOUND = (2**15 - 1, 2**31 - 1)  # What multiprocessing gives a queue that has none.
_MAX_BLOCKS = 50_000
# After the header, in words: structures that no installed header describes.
_DEQUE_FIRST_BLOCK, _DEQUE_FIRST_PLACE, _DEQUE_CAPACITY = 1, 3, 6
_CACHE_DICT, _CACHE_CAPACITY = 7, 10
_QUEUE_NEXT, _QUEUE_ITEMS, _QUEUE_SLOTS, _QUEUE_LENGTH = 2, 3, 4, 5


class Run(NamedTuple):
    """Items that lie side by side."""

    address: int
    length: int
    weight: float = 1.0  # How many runs like it it stands for.


class Contents(NamedTuple):
    length: int = -1
    capacity: int = 0  # 0: it shows none.
    slots: int = 0  # The address of a list's or an array's items.


def contents(objects: Objects, address: int) -> Contents:
    kind, body = objects.type_of(address), address + objects.layout.body
    found = Contents()
    if kind.kind == Kind.LIST:
        found = of_slots(objects, objects.first_item(address), objects.length(address))
    elif kind.kind in (Kind.DICT, Kind.TUPLE):
        found = Contents(objects.length(address))
    elif kind.kind == Kind.SET:
        found = Contents(objects.memory.word(body + 8))
    elif kind.kind == Kind.DEQUE:
        capacity = objects.memory.word(body + 8 * _DEQUE_CAPACITY)
        found = Contents(objects.length(address), max(capacity, 0))
    elif kind.kind == Kind.CACHE:
        capacity = objects.memory.word(body + 8 * _CACHE_CAPACITY)
        found = Contents(objects.length(store(objects, address)), max(capacity, 0))
    elif kind.kind == Kind.SIMPLE_QUEUE and objects.layout.minor >= 13:
        found = Contents(objects.memory.word(body + 8 * _QUEUE_LENGTH))
    elif items := store(objects, address):
        bound = objects.attribute(address, "maxsize") or objects.attribute(address, "_maxsize")
        capacity = (
            objects.integer(bound) if bound and objects.type_of(bound).kind == Kind.INT else 0
        )
        found = Contents(objects.length(items), max(capacity, 0) * (capacity not in _NO_BOUND))
    if not -1 <= found.length < MAX_LENGTH or found.capacity >= 2**62:
        raise Unreadable
    return found


def is_queue(names: tuple[str, ...]) -> bool:
    return "Queue" in names


def store(objects: Objects, address: int) -> int:
    """The dict or the deque in which a cache or a queue keeps its items, or 0."""
    kind = objects.type_of(address)
    if kind.kind == Kind.CACHE:
        found = objects.memory.word(address + objects.layout.body + 8 * _CACHE_DICT)
        objects.expect(found, Kind.DICT)
        return found
    for name in ("queue", "_queue", "_buffer") if is_queue(kind.names) else ():
        found = objects.attribute(address, name)
        if found and objects.type_of(found).kind in (Kind.DEQUE, Kind.LIST):
            return found
    return 0


def of_slots(objects: Objects, slots: int, count: int) -> Contents:
    """`[None] * capacity` or np.empty is filled from the front. So is `[0] * n`, with objects."""
    memory = objects.memory
    if not 0 <= count < MAX_LENGTH:
        raise Unreadable
    if count < MIN_RING:
        return Contents(count, 0, slots)
    blank = memory.word(slots + 8 * (count - 1))
    if blank not in (objects.none, 0) and not _is_zero_among_objects(objects, blank, slots):
        return Contents(count, 0, slots)

    class AreBlank:
        def __getitem__(self, place: int) -> bool:
            return memory.word(slots + 8 * place) == blank

    filled = bisect.bisect_left(AreBlank(), True, 0, count)  # type: ignore[call-overload]
    return (
        Contents(filled, count, slots) if count - filled >= MIN_RING else Contents(count, 0, slots)
    )


def _is_zero_among_objects(objects: Objects, last: int, slots: int) -> bool:
    if objects.type_of(last).names[0] != "int" or objects.length(last) > 7 or objects.integer(last):
        return False
    names = objects.type_of(objects.memory.word(slots)).names
    return not {"int", "float", "numpy.generic"}.intersection(names)


def runs(objects: Objects, address: int, most: int) -> list[Run]:
    """Of a deque or a SimpleQueue. A long deque gives about `most` items, evenly spread."""
    kind = objects.type_of(address).kind
    body = objects.memory.words(address + objects.layout.body, _QUEUE_LENGTH + 1)
    if kind == Kind.DEQUE:
        return _blocks(objects, body[_DEQUE_FIRST_BLOCK], body[_DEQUE_FIRST_PLACE], body[0], most)
    if kind != Kind.SIMPLE_QUEUE or objects.layout.minor < 13:  # It then keeps a list.
        return []
    items, start, length = body[_QUEUE_ITEMS], body[_QUEUE_NEXT], body[_QUEUE_LENGTH]
    if not 0 <= start <= body[_QUEUE_SLOTS] < MAX_LENGTH or not 0 <= length < MAX_LENGTH:
        raise Unreadable
    before_wrap = min(length, body[_QUEUE_SLOTS] - start)
    return [Run(items + 8 * start, before_wrap), Run(items, length - before_wrap)]


def first_run(objects: Objects, deque: int) -> Run:
    body = objects.memory.words(deque + objects.layout.body, _DEQUE_FIRST_PLACE + 1)
    skipped = body[_DEQUE_FIRST_PLACE] % _BLOCK_ITEMS
    return Run(body[_DEQUE_FIRST_BLOCK] + 8 + 8 * skipped, min(_BLOCK_ITEMS - skipped, body[0]))


def _blocks(objects: Objects, block: int, skipped: int, length: int, most: int) -> list[Run]:
    if not 0 <= skipped <= _BLOCK_ITEMS:
        raise Unreadable
    found: list[Run] = []
    left = length
    while left > 0 and block and len(found) < _MAX_BLOCKS:
        found.append(Run(block + 8 + 8 * skipped, min(_BLOCK_ITEMS - skipped, left)))
        left, skipped = left - found[-1].length, 0
        block = objects.memory.word(block + 8 + 8 * _BLOCK_ITEMS) if left else 0
    step = max(len(found) * _BLOCK_ITEMS // max(most, _BLOCK_ITEMS), 1) if length > most else 1
    found = found[step // 2 :: step]
    weight = length / max(sum(run.length for run in found), 1)
    return [run._replace(weight=weight) for run in found]
