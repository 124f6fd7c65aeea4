"""glibc's malloc: what it has taken from the kernel, and how much of that is on its free lists."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distmem.reader.elf import Binary
from distmem.reader.memory import PAGE_BYTES, Gone, Memory, Unreadable, is_pointer

# An arena is known by the address of its `top`, since what comes before differs between versions.
_BINS = 126
_ARENA = struct.Struct(f"<q8x{2 * _BINS}q32xq16xq")  # top, the bins' ends, next, system_mem.
_TOP_TO_LAST_BIN = 16 + 16 * _BINS  # That bin is never used, and so points to itself.
_CHUNK = struct.Struct("<3q")  # A free one's size, and its two neighbours on the list.
_HEAP_BYTES = 64 * 2**20  # Each part of a thread's arena is aligned to this.
_MAX_ARENAS, _MAX_HEAPS = 2048, 4096
_FIRST_LARGE_BIN = 111  # From here on, and in the first, a chunk may be over 10 KiB.
_QUICK_CHUNKS = 800  # About 2 ms.
_CALM_CHUNKS, _HURRIED_CHUNKS = 40, 20_000  # Of the lists that take turns, at each reading.
_MIN_RISE_BYTES, _MAX_RISE_BYTES = 2**21, 2**24
_LIBC = re.compile(r"libc[.-].*so")


class _Places(NamedTuple):
    top: int
    heap_start: int  # In malloc's parameters, two words after the bytes that it has mapped.


class _List(NamedTuple):
    """One free list, as last walked to its end."""

    bytes: int = 0
    chunks: int = 0


_offsets: dict[tuple[int, str], _Places] = {}


class Glibc:
    """Lists of large chunks are walked at each reading. The others take turns, over several."""

    def __init__(self, memory: Memory) -> None:
        """Raises Unreadable if the process allocates in another way."""
        self._memory = memory
        firsts = (
            m for m in memory.mappings if not m.offset and _LIBC.match(os.path.basename(m.path))
        )
        if not (first := next(firsts, None)):
            raise Unreadable
        libc = Binary(memory, first)
        if libc.key not in _offsets:
            _offsets[libc.key] = _Places(*(place - libc.base for place in _search(memory, libc)))
        self._main, self._heap_start = (libc.base + offset for offset in _offsets[libc.key])
        if not self._arena(self._main)[-1]:
            raise Unreadable
        self._tops: dict[int, int] = {}  # By the address that an arena is linked by.
        self._bins: dict[int, tuple[tuple[int, ...], list[int], list[int]]] = {}
        self._lists: dict[int, _List] = {}  # By the address that their ends point back to.
        self._slow_walk: Iterator[None] = iter(())
        self._is_behind = True
        self._used = self._used_at_round = self._free_at_round = 0
        self._allowed_rise = _MIN_RISE_BYTES
        self._hurried_rounds = 0

    @property
    def mapped_bytes(self) -> int:
        """In blocks so large that each was mapped alone."""
        return self._memory.word(self._heap_start - 16)

    def used_and_kept(self, is_urgent: bool = False) -> tuple[int, int]:
        """A free chunk that has not been counted yet looks used, so a rise speeds the count up."""
        arenas, mapped = self._arenas(), self.mapped_bytes
        free = sum(self._memory.word(arena[0] + 8) & ~15 for arena in arenas.values())
        self._walk_large_chunks(arenas)
        has_risen = self._used - self._used_at_round > self._allowed_rise
        is_round_over = self._take_turns(
            _HURRIED_CHUNKS if has_risen or is_urgent or self._hurried_rounds else _CALM_CHUNKS
        )
        self._hurried_rounds = max(self._hurried_rounds - is_round_over, 0)
        listed = sum(each.bytes for each in self._lists.values())
        free += listed
        taken = sum(arena[-1] for arena in arenas.values())
        if not 0 <= free <= taken < 2**46 or not 0 <= mapped < 2**46:
            self._bins.clear()
            self._lists.clear()
            raise Unreadable
        self._used = taken - free + mapped
        if is_round_over and has_risen:
            was_slack = listed - self._free_at_round > self._allowed_rise / 4
            most = max(_MAX_RISE_BYTES, self._used // 8)
            self._allowed_rise = _MIN_RISE_BYTES if was_slack else min(2 * self._allowed_rise, most)
        if is_round_over:
            self._used_at_round, self._free_at_round = self._used, listed
        return self._used, free

    def spans(self) -> list[tuple[int, int]]:
        """Where each run of chunks starts and ends. Blocks that were mapped alone are in none."""
        memory, arenas = self._memory, self._arenas()
        found = [(memory.word(self._heap_start) + 15 & ~15, arenas.pop(self._main)[0])]
        for top, *_ in arenas.values():
            heap = top & -_HEAP_BYTES
            while heap and len(found) < _MAX_HEAPS:
                _, earlier, size = memory.words(heap, 3)
                found.append((heap, top if heap == top & -_HEAP_BYTES else heap + size))
                heap = earlier
        return [(start, end) for start, end in found if 0 < end - start < 2**46]

    def _arena(self, top: int) -> tuple[int, ...]:
        return _ARENA.unpack(self._memory.read(top, _ARENA.size))

    def _arenas(self) -> dict[int, tuple[int, ...]]:
        found = {self._main: self._arena(self._main)}
        following = found[self._main][-2]
        while len(found) < _MAX_ARENAS and (top := self._top_of(following)) not in found:
            found[top] = self._arena(top)
            following = found[top][-2]
        return found

    def _top_of(self, arena: int) -> int:
        if 0 < self._main - arena < 256:
            return self._main
        if arena in self._tops:
            return self._tops[arena]
        for offset in (96, 88, 8):  # From glibc 2.27, before it, and without fast bins.
            last = arena + offset + _TOP_TO_LAST_BIN
            if self._memory.words(last, 2) == (last - 16, last - 16):
                return self._tops.setdefault(arena, arena + offset)
        raise Unreadable

    def _walk_large_chunks(self, arenas: dict[int, tuple[int, ...]]) -> None:
        left = _QUICK_CHUNKS
        for top, arena in arenas.items():
            before, large, known = self._bins.get(top, ((), [], []))
            if arena[1:-2] != before:
                self._is_behind = True
                heads = [
                    end
                    for at, end in enumerate(range(top, top + 16 * _BINS, 16))
                    if arena[1 + 2 * at] != end
                ]
                for emptied in set(known).difference(heads):
                    self._lists.pop(emptied, None)
                large = [head for head in heads if not 0 < head - top < 16 * _FIRST_LARGE_BIN]
                self._bins[top] = arena[1:-2], large, heads
            for head in reversed(large):  # Their chunks can change while their ends stay.
                if self._lists.get(head, _List()).chunks < left:
                    steps = _advance(self._walk(head), left)
                    if steps == left:
                        self._lists[head] = self._lists.get(head, _List())._replace(chunks=left)
                        # Much was freed at once. The round that is under way may lack this list.
                        self._hurried_rounds = max(
                            self._hurried_rounds, 2 * (left > _QUICK_CHUNKS / 2)
                        )
                    left = max(left - steps, _QUICK_CHUNKS // 8)

    def _take_turns(self, most: int) -> bool:
        """Whether a round of all lists has come to its end."""
        done = _advance(self._slow_walk, most)
        if not done and self._is_behind:
            heads = [head for _, _, heads in self._bins.values() for head in heads]
            self._slow_walk, self._is_behind = (s for h in heads for s in self._walk(h)), False
            done = _advance(self._slow_walk, most)
        return done < most

    def _walk(self, head: int) -> Iterator[None]:
        """Yields for each chunk. A link is followed only from a chunk that proves to be free."""
        read, best = self._memory.read_resident, 0
        for _ in range(2):  # The job may change the list under us.
            before, chunk, total, count = head, self._memory.word(head + 16), 0, 0
            while chunk != head:
                try:
                    size, following, back = _CHUNK.unpack(read(chunk + 8, _CHUNK.size))
                except Gone:
                    raise
                except Unreadable:
                    break
                if back != before or not 32 <= size < 2**46 or size & 14 or following & 7:
                    break
                before, chunk, total, count = chunk, following, total + size - 1, count + 1
                yield
            best = max(best, total) if chunk != head else total
            if chunk == head:
                break
        is_empty = self._memory.word(head + 16) == head if count > _QUICK_CHUNKS else False
        self._lists[head] = _List() if is_empty else _List(best, count)


def _advance(walk: Iterator[None], most: int) -> int:
    return sum(1 for _ in zip(range(most), walk))


def _search(memory: Memory, libc: Binary) -> tuple[int, int]:
    """Distributions strip the symbols of both, so they are known by their contents."""
    for start, words in libc.variables():
        points_back = words == start + 8 * np.arange(len(words)) - 16
        empty_bins = np.flatnonzero(points_back[:-1] & (words[:-1] == words[1:]))
        for place in reversed(empty_bins.tolist()):
            top = start + 8 * place - _TOP_TO_LAST_BIN
            with contextlib.suppress(Unreadable):
                first, *_, following, taken = _ARENA.unpack(memory.read(top, _ARENA.size))
                if is_pointer(first) and is_pointer(following) and taken > 0:
                    return top, start + 8 * _parameters(memory, words.tolist(), first)
    raise Unreadable


def _parameters(memory: Memory, words: list[int], top: int) -> int:
    starts = [m.start for m in memory.mappings if m.path == "[heap]" and m.start <= top]
    for place in range(2, len(words) if starts else 0):
        mapped, most, address = words[place - 2 : place + 1]
        if (
            starts[0] <= address < top
            and 0 <= mapped <= most < 2**44
            and not (mapped | most) % PAGE_BYTES
        ):
            if words[place - 4] >> 32 or words[place - 3]:  # The limit on mappings is set.
                return place
    raise Unreadable
