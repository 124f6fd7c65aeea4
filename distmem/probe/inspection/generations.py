"""The collector's objects, newest first, a few milliseconds' worth at a time.

gc.get_objects() holds the GIL for the whole heap. So follow the collector's own lists, whose layout
is frozen from Python 3.9 to 3.13 and is checked before use.

Each slice is one C call that makes no container, so no other thread and no collection runs inside
it. Plain tuples are left out: a second reference to one that is being built crashes its thread.
"""

from __future__ import annotations

import ctypes
import gc
import struct
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, compress, filterfalse, islice, repeat
from operator import add, getitem, invert, is_not, lshift, methodcaller, ne, rshift, setitem, truth
from typing import Any

from .pace import OutOfBudget

SMALL_HEAP_BLOCKS = 300_000  # Listed whole in about 20 ms.
_SLICE_OBJECTS = 5000
_HEADER_BYTES = 16  # In front of each object: links to the next header, and to the previous.
# Three generations, each a header, a threshold and a count; the first one's address; the frozen.
_STATE = struct.Struct("16xi4x16xi4x16xi4xQ")
_GENERATION_BYTES = 24
_ATTEMPTS = 20
# All of memory, indexed by a header's address in words. That drops the flags in a link's low bits.
_SHIFT = 3
_NEXT, _PREVIOUS, _TYPE = (
    (ctypes.c_uint64 * (sys.maxsize >> _SHIFT)).from_address(offset)
    for offset in (0, 8, _HEADER_BYTES + 8)
)


def newest_first(generations: Iterable[int]) -> Iterator[list[Any]]:
    """Lists of objects. One that changes generation meanwhile may come twice, or not at all."""
    youngest = _youngest_generation()
    if youngest is None:
        yield _all_at_once(generations)
        return
    heads = [youngest + offset >> _SHIFT for offset in range(0, 72, _GENERATION_BYTES)]
    # An object that has left the collector's care links to 0.
    ends = frozenset([*heads, youngest + _STATE.size >> _SHIFT, 0])
    for generation in generations:
        start, has_more = heads[generation], True
        while has_more:
            objects, has_more = _slice(start, ends)
            if has_more and not objects:  # All tuples, so there is no way to keep our place.
                break
            place = objects[-1] if objects else None  # Held, so that its header stays.
            start = id(place) - _HEADER_BYTES >> _SHIFT
            yield objects


def _slice(start: int, ends: frozenset[int]) -> tuple[list[Any], bool]:
    """The objects that are older than a header, and whether there are more.

    Each is owned as soon as it is reached: these very iterators are among them, and end with it.
    """
    trail = [start]  # Grows as it is read.
    older = map(rshift, map(getitem, repeat(_PREVIOUS), trail), repeat(_SHIFT))
    steps = map(trail.append, islice(filterfalse(ends.__contains__, older), _SLICE_OBJECTS))
    reached = map(getitem, repeat(trail), map(invert, map(truth, steps)))  # trail[-1], each step.
    kinds = map(getitem, repeat(_TYPE), map(getitem, repeat(trail), repeat(-1)))
    headers = compress(reached, map(ne, kinds, repeat(id(tuple))))
    addresses = map(add, map(lshift, headers, repeat(_SHIFT)), repeat(_HEADER_BYTES))
    # An address is written to a word as a number, and read from it as an object.
    word: Any = (ctypes.c_uint64 * 1)()
    zeros = map(truth, map(setitem, repeat(word), repeat(0), addresses))
    found = list(map(getitem, repeat((ctypes.py_object * 1).from_buffer(word)), zeros))
    return found, len(trail) > _SLICE_OBJECTS


def _youngest_generation() -> int | None:
    """Its address: the newest object links to it. A wrong guess is safe to read from a file."""
    if sys.version_info >= (3, 14) or "t" in sys.abiflags or sys.maxsize < 2**32:
        return None
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            for _ in range(_ATTEMPTS):
                newest: set[None] = set()
                guess: int = _NEXT[id(newest) - _HEADER_BYTES >> _SHIFT]
                memory.seek(guess)
                if _STATE.unpack(memory.read(_STATE.size)) == (*gc.get_threshold(), guess):
                    return guess
    except (OSError, struct.error):
        pass
    return None


def _all_at_once(generations: Iterable[int]) -> list[Any]:
    """Lists, filters and releases the heap in one C call."""
    if sys.getallocatedblocks() > SMALL_HEAP_BLOCKS:
        raise OutOfBudget
    heap: list[Any] = []
    found: list[Any] = []
    steps = (
        partial(heap.extend, chain.from_iterable(map(gc.get_objects, generations))),
        partial(found.extend, compress(heap, map(is_not, map(type, heap), repeat(tuple)))),
        heap.clear,
    )
    deque(map(methodcaller("__call__"), steps), 0)
    return found
