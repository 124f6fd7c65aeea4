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
_QUICK_CHUNKS = 1500  # About 2 ms.
_LIBC = re.compile(r"libc[.-].*so")


class _Places(NamedTuple):
    top: int
    heap_start: int  # In malloc's parameters, two words after the bytes that it has mapped.


class _List(NamedTuple):
    """One free list, as last walked to its end."""

    ends: tuple[int, int]
    bytes: int
    chunks: int


_offsets: dict[tuple[int, str], _Places] = {}


class Glibc:
    """A long free list takes several readings to walk, and keeps its last total meanwhile."""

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
        self._fields_before_top = self._main - self._arena(self._main)[-2]
        if not self._arena(self._main)[-1]:
            raise Unreadable
        self._lists: dict[int, _List] = {}  # By the address that their ends point back to.
        self._long_walk: Iterator[None] = iter(())
        self._last: tuple[list[tuple[int, ...]], int] = [], 0

    @property
    def mapped_bytes(self) -> int:
        """In blocks so large that each was mapped alone."""
        return self._memory.word(self._heap_start - 16)

    def used_and_kept(self, long_chunks: int) -> tuple[int, int]:
        """`long_chunks` is how far to get on with the lists that are too long to walk at once."""
        arenas = self._arenas()
        mapped = self.mapped_bytes
        tops = sum(self._memory.word(arena[0] + 8) & ~15 for arena in arenas.values())
        if list(arenas.values()) != self._last[0]:
            is_done = self._walk_lists(arenas, long_chunks)
            self._last = list(arenas.values()) * is_done, sum(e.bytes for e in self._lists.values())
        taken, free = sum(arena[-1] for arena in arenas.values()), tops + self._last[1]
        if not 0 <= free <= taken < 2**46 or not 0 <= mapped < 2**46:
            self._last = [], 0
            raise Unreadable
        return taken - free + mapped, free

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
        for offset in (96, 88, 8):  # From glibc 2.27, before it, and without fast bins.
            last = arena + offset + _TOP_TO_LAST_BIN
            if self._memory.words(last, 2) == (last - 16, last - 16):
                return arena + offset
        raise Unreadable

    def _walk_lists(self, arenas: dict[int, tuple[int, ...]], long_chunks: int) -> bool:
        """The lists of the largest chunks come first, since they hold most for each step."""
        heads = [
            (place or _BINS, top + 16 * place, ends)
            for top, arena in arenas.items()
            for place, ends in enumerate(zip(arena[1:-2:2], arena[2:-2:2]))
            if ends[0] != top + 16 * place
        ]
        known, self._lists = self._lists, {}
        left, long = _QUICK_CHUNKS, []
        for _, head, ends in sorted(heads, reverse=True):
            last = self._lists[head] = known.get(head, _List(ends, 0, 0))
            if last.chunks > left or (steps := _advance(self._walk(head), left)) == left:
                long.append(head)
                steps = 0 if last.chunks > left else left // 2
            left -= steps
        done = _advance(self._long_walk, long_chunks)
        if done < long_chunks and long:
            self._long_walk = (step for head in long for step in self._walk(head))
            return _advance(self._long_walk, long_chunks - done) < long_chunks - done
        return not long

    def _walk(self, head: int) -> Iterator[None]:
        """Yields for each chunk. A link is followed only from a chunk that proves to be free."""
        read, best = self._memory.read_resident, 0
        for _ in range(2):  # The job may change the list under us.
            ends = self._memory.words(head + 16, 2)
            before, chunk, total, count = head, ends[0], 0, 0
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
        if head in self._lists:
            self._lists[head] = _List((ends[0], ends[1]), best, count)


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
