"""What an item of a Reverb table weighs: its malloc blocks, and its share of its chunks'.

Items overlap and are compressed, so their shapes say little.
"""

from __future__ import annotations

import collections
import contextlib
import random
import statistics
import time
from collections.abc import Iterator

from distmem.reader.cpp import Classes
from distmem.reader.memory import Memory, Unreadable, is_pointer

_TABLE_WORDS, _ITEM_WORDS = 24, 24
_SLOT_WORDS = 3  # A key, and a shared pointer.
MIN_ITEMS, _MAX_ITEMS, _MAX_TRIES = 8, 200, 4000
_MAX_SECONDS = 0.25  # Of CPU.
_MAX_BLOCKS, _MAX_DEPTH = 2000, 8  # Below one item or one chunk.
_STRUCT_BYTES = 400  # A larger block is a tensor's contents.
_INDEX_BYTES = 160  # Of each item, in the table's map and in its two selectors.

Blocks = dict[tuple[int, ...], float]  # Bytes, by the fields that lead to them.


def weigh(classes: Classes, table: int) -> tuple[float, float] | None:
    """The mean of a sample, and half of its 95% interval."""
    items: list[Blocks] = []
    with contextlib.suppress(Unreadable):
        memory, deadline = classes.memory, time.process_time() + _MAX_SECONDS
        marks, slots, capacity = _map_of_items(classes, table)
        for place in random.sample(range(capacity), min(capacity, _MAX_TRIES)):
            if len(items) >= _MAX_ITEMS or time.process_time() > deadline:
                break
            if memory.read(marks + place, 1)[0] < 128:  # The slot is taken.
                with contextlib.suppress(Unreadable):
                    items.append(_item_blocks(classes, slots + 8 * _SLOT_WORDS * place))
    if len(items) < MIN_ITEMS:
        return None
    # Padding keeps stale pointers to other items' blocks. A real field is in most items.
    counts = collections.Counter(way for item in items for way in item)
    sizes = [
        _INDEX_BYTES + sum(size for way, size in item.items() if counts[way] > len(items) / 2)
        for item in items
    ]
    return statistics.fmean(sizes), 2 * statistics.stdev(sizes) / len(sizes) ** 0.5


def _map_of_items(classes: Classes, table: int) -> tuple[int, int, int]:
    """Abseil's has its marks, its slots, its size and then its capacity, a power of 2 less 1."""
    memory = classes.memory
    words = memory.words(table, _TABLE_WORDS)
    for marks, slots, size, capacity in zip(words, words[1:], words[2:], words[3:]):
        if is_pointer(marks) and is_pointer(slots) and 0 < size <= capacity < 2**40:
            taken = [
                at for at, mark in enumerate(memory.read(marks, min(capacity, 256))) if mark < 128
            ]
            counts = (memory.word(slots + 8 * (_SLOT_WORDS * at + 2)) for at in taken[:4])
            if not capacity & capacity + 1 and any("TableItem" in classes.of(c) for c in counts):
                return marks, slots, capacity
    raise Unreadable


def _item_blocks(classes: Classes, slot: int) -> Blocks:
    memory = classes.memory
    entry = _, item, owner = memory.words(slot, _SLOT_WORDS)
    chunks = _chunks(classes, item)
    seen = {address for pair in chunks for address in pair}
    starts = [(owner, 1)]
    for chunk, counts in chunks:
        owners = max(memory.int32(counts + 8), 1)
        starts += [(counts, owners), *[(chunk, owners)] * (chunk != counts + 16)]
    found: Blocks = collections.defaultdict(float)
    for start, owners in starts:
        for way, size in _blocks(classes, start, seen):
            key = (start == owner, *way)
            found[key] += size / owners
    if memory.words(slot, _SLOT_WORDS) != entry:  # It was removed meanwhile.
        raise Unreadable
    return found


def _chunks(classes: Classes, item: int) -> list[tuple[int, int]]:
    """Each with the block that counts its owners."""
    words = classes.memory.words(item, _ITEM_WORDS)
    for begin, end, limit in zip(words, words[1:], words[2:]):
        if is_pointer(begin) and begin < end <= limit < begin + 16 * _MAX_BLOCKS:
            found = classes.memory.words(begin, (end - begin) // 8)
            if found[1:] and "Chunk" in classes.of(found[1]):
                return list(zip(found[::2], found[1::2]))
    raise Unreadable


def _blocks(classes: Classes, first: int, seen: set[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    """A block and those below it, each with the fields that lead to it. None shared is entered."""
    memory = classes.memory
    pending: list[tuple[int, tuple[int, ...]]] = [(first, ())]
    for address, way in pending:
        if len(pending) > _MAX_BLOCKS:
            raise Unreadable
        size = _block_bytes(memory, address)
        words = memory.words(address, size // 8 - 1) if 0 < size <= _STRUCT_BYTES else (0,)
        name = classes.of_table(words[0]) if is_pointer(words[0]) else ""
        if not size or len(way) >= _MAX_DEPTH or (way and "_Sp_" in name):
            continue
        yield way, size
        if not name:  # A string, or a repeated field after its length.
            words = words[:1] if is_pointer(words[0]) else words[1 : 1 + words[0] % 2**32]
        for place, word in enumerate(words):
            start = word - 24 if word % 16 else word  # Older strings point past their own header.
            if is_pointer(word) and start not in seen and not memory.library_at(word):
                seen.add(start)
                pending.append((start, (*way, place * bool(name))))


def _block_bytes(memory: Memory, address: int) -> int:
    """0 unless glibc has one in use there."""
    with contextlib.suppress(Unreadable):
        header = memory.word(address - 8)
        size = header & ~7
        if not address % 16 and not size % 16 and 32 <= size < 2**34:
            is_mapped = header & 2 and (address - 16) % 4096 == 0
            return size if is_mapped or memory.word(address - 8 + size) & 1 else 0
    return 0
