"""Finds the collector's objects that a walk did not meet, by their headers in Python's arenas.

The collector's own lists would have to be followed link by link while the job rewrites them.
"""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from distmem.reader.cpython.objects import reference_count
from distmem.reader.cpython.types import HAS_GC, Kind
from distmem.reader.heap.edges import Weights
from distmem.reader.heap.walk import Walk
from distmem.reader.pages import Mask, Words, are_pointers

_PER_TYPE = 16_384  # More are sampled. The rare types, which own the others, are all kept.
_PIECE_BYTES, _BATCH_BYTES = 2**20, 2**23
_MAX_REFERENCES = 2**28


class Unreached(NamedTuple):
    addresses: Words
    weights: Weights
    is_whole: bool


def can_die(walk: Walk, numbers: Words) -> Mask:
    """Classes and modules are in cycles of their own, and are left alone."""
    catalogue = walk.heap.catalogue
    kinds = catalogue["kind"][numbers]
    is_plain = (kinds != Kind.CLASS) & (kinds != Kind.MODULE) & (kinds != Kind.LEAF)
    return is_plain & (catalogue["flags"][numbers] & HAS_GC != 0)


def search(walk: Walk, arenas: list[tuple[int, int]]) -> Unreached:
    """Takes the newest memory first, until the walk's deadline."""
    pieces = [
        (at, min(_PIECE_BYTES, start + size - at))
        for start, size in reversed(arenas or _mappings_with_objects(walk))
        for at in range(start, start + size, _PIECE_BYTES)
    ]
    addresses = numbers = np.zeros(0, np.int64)
    met = np.zeros(len(walk.heap.catalogue["kind"]), np.int64)
    while pieces and time.process_time() < walk.deadline:
        found, size = [], 0
        while pieces and size < _BATCH_BYTES:
            size += pieces[0][1]
            found.append(_headers(walk, *pieces.pop(0)))
        new, kinds = map(np.concatenate, zip(*found))
        is_new = ~walk.seen.has(new)
        new, kinds = new[is_new], walk.heap.catalogue.numbers(kinds[is_new])
        is_wanted = can_die(walk, kinds)
        met += np.bincount(kinds[is_wanted], minlength=len(met))
        addresses = np.concatenate([addresses, new[is_wanted]])
        numbers = np.concatenate([numbers, kinds[is_wanted]])
        lots = (addresses >> 4) * 6364136223846793005 >> 32 & 2**31 - 1
        is_drawn = lots < 2**31 * _PER_TYPE / met[numbers]
        addresses, numbers = addresses[is_drawn], numbers[is_drawn]
    return Unreached(addresses, np.maximum(met[numbers] / _PER_TYPE, 1), not pieces)


def _headers(walk: Walk, start: int, size: int) -> tuple[Words, Words]:
    """Where a live, tracked object seems to start, and the address of its type."""
    layout, memory = walk.heap.layout, walk.heap.objects.memory
    words = np.zeros(size // 16 * 2, np.int64)
    if 1 in memory.residency(start, size):
        memory.read_into(words.data.cast("B"), start)
    first, second = words[0::2], words[1::2]
    if layout.is_free_threaded:
        at = np.flatnonzero(second[:-1] & 0x81FFFF00 == 1 << 24)  # Tracked, and not locked.
        kinds = second[at + 1]
        is_live = reference_count(layout, first[at], second[at], first[at + 1]) > 0
        is_live &= (np.abs(first[at + 1]) < _MAX_REFERENCES) & (first[at] & 7 == 0)
    else:
        at = np.flatnonzero((first[1:] - 1).view(np.uint64) < _MAX_REFERENCES) + 1
        kinds = second[at]
        is_live = are_pointers(first[at - 1] & ~7) & are_pointers(second[at - 1] & ~7)
    is_live &= are_pointers(kinds)
    return start + 16 * at[is_live], kinds[is_live]


def _mappings_with_objects(walk: Walk) -> list[tuple[int, int]]:
    """For a Python with no arenas, such as a free-threaded one."""
    return [
        (mapping.start, mapping.end - mapping.start)
        for mapping in walk.heap.objects.memory.mappings
        if not mapping.inode and walk.seen.has_any(mapping.start, mapping.end)
    ]
