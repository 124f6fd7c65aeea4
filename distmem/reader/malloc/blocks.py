"""glibc's blocks, by C++ class or else by size. Only a block's first word is looked at."""

from __future__ import annotations

import bisect
import collections
import contextlib
import time

import numpy as np

from distmem import units
from distmem.reader import cpp
from distmem.reader.malloc.glibc import Glibc
from distmem.reader.memory import PAGE_BYTES, Memory, Unreadable
from distmem.reader.pages import Words
from distmem.reader.records import Native

_WINDOW_BYTES = 2**19
_LARGE_BYTES = 2**14  # Past such a block, reading the next header alone is quicker than a window.
_LINKS_TO_TRUST = 6  # Headers that must follow on from each other, where the chain was lost.
_MAX_TYPES, _MAX_LOOKUPS, _MAX_MAPPED_STEPS = 60, 300, 20_000
_IS_MAPPED = 2


class Census:
    def __init__(self, memory: Memory, deadline: float) -> None:
        """`deadline` is on this process's CPU clock."""
        self._memory, self._deadline = memory, deadline
        self._by_table: collections.Counter[int] = collections.Counter()
        self._by_size: collections.Counter[int] = collections.Counter()
        self._libraries = np.array(
            [
                m[:2]
                for m in memory.mappings
                if m.permissions[1] != "w" and memory.library_at(m.start)
            ],
            np.int64,
        ).ravel()
        self._large: list[tuple[int, int]] = []
        self._free_bytes = 0
        self.is_whole = True

    def take(self, malloc: Glibc, arenas: list[tuple[int, int]]) -> Native:
        """`arenas` are Python's, which hold no blocks of malloc's."""
        spans = malloc.spans()
        for start, end in spans:
            with contextlib.suppress(Unreadable):
                self._walk(start, end)
        others = sorted([*spans, *((start, start + size) for start, size in arenas)])
        self._walk_mapped(others, malloc.mapped_bytes)
        if self._large:
            self._count(*np.array(self._large, np.int64).T)
        types = collections.Counter({_size_name(size): 0 for size in self._by_size})
        for size, total in self._by_size.items():
            types[_size_name(size)] += total
        classes = cpp.Classes(self._memory)
        for table, total in self._by_table.most_common(_MAX_LOOKUPS):
            name = classes.of_table(table)
            types[cpp.demangled(name)[:200] if name else "blocks of other kinds"] += total
        used = sum(self._by_size.values()) + sum(self._by_table.values())
        return Native(used, self._free_bytes, dict(types.most_common(_MAX_TYPES)))

    def _walk(self, address: int, end: int) -> None:
        is_lost = not address % 2**26  # A thread's heap starts with a header of its own.
        while address < end:
            if time.process_time() > self._deadline:
                self.is_whole = False
                return
            _, size, first = self._memory.words(address, 3)
            if not is_lost and _LARGE_BYTES <= size <= end - address + 15 and not size & 10:
                address += size & ~15
                if self._memory.word(address + 8) & 1:
                    self._large.append((size & ~15, first))
                else:
                    self._free_bytes += size & ~15
            else:
                address, is_lost = self._walk_window(address, end, is_lost)

    def _walk_window(self, address: int, end: int, is_lost: bool) -> tuple[int, bool]:
        data = self._memory.read(address, min(_WINDOW_BYTES, end - address + 32) & ~15)
        cells = np.frombuffer(data, np.int64).reshape(-1, 2)  # A header's size is a second word.
        sizes = cells[:-1, 1]
        places = np.flatnonzero((sizes >= 32) & (sizes <= end - address + 15) & (sizes & 10 == 0))
        ends = places + (sizes[places] >> 4)
        following = np.minimum(places.searchsorted(ends), len(places) - 1)
        links = np.append(np.where(places[following] == ends, following, -1), -1)
        at = 0 if len(places) and not places[0] and not is_lost else _first_trusted(links)
        chain, steps = [], links.tolist()
        while at >= 0:
            chain.append(at)
            at = steps[at]
        if not chain:
            return address + max(len(data) - 16, 16), True
        last = int(places[chain[-1]])
        inner = np.array(chain[:-1], np.int64)
        is_used = cells[ends[inner], 1] & 1 == 1  # Each header says so of the block before it.
        lengths = sizes[places[inner]] & ~15
        self._count(lengths[is_used], cells[places[inner] + 1, 0][is_used])
        self._free_bytes += int(lengths[~is_used].sum())
        if last:
            return address + 16 * last, False
        return address + (16 if sizes[0] < _LARGE_BYTES else _LARGE_BYTES), True

    def _walk_mapped(self, others: list[tuple[int, int]], left: int) -> None:
        """The kernel merges neighbouring mappings, so blocks are looked for on every page.

        `others` are the starts and ends of what holds none, and `left` their bytes in all.
        """
        memory, steps, starts = self._memory, 0, [start for start, _ in others]
        for mapping in memory.mappings:
            address = (
                mapping.start if mapping.permissions == "rw-p" and not mapping.path else mapping.end
            )
            while address < mapping.end and left > 0 and steps < _MAX_MAPPED_STEPS:
                steps += 1
                at = bisect.bisect(starts, address) - 1
                if at >= 0 and address < others[at][1]:
                    address = -(-others[at][1] // PAGE_BYTES) * PAGE_BYTES
                elif gap := memory.residency(address, min(mapping.end - address, 2**20)).find(1):
                    address += gap * PAGE_BYTES if gap > 0 else 2**20
                else:
                    size = self._mapped_block(address, mapping.end)
                    address, left = address + max(size, PAGE_BYTES), left - size

    def _mapped_block(self, address: int, end: int) -> int:
        with contextlib.suppress(Unreadable):
            before, size, first = self._memory.words(address, 3)
            size -= _IS_MAPPED
            if not before and not size % PAGE_BYTES and 0 < size <= end - address:
                self._large.append((size, first))
                return size
        return 0

    def _count(self, sizes: Words, firsts: Words) -> None:
        has_table = self._libraries.searchsorted(firsts, "right") & 1 == 1
        for counter, keys, chosen in (
            (self._by_table, firsts, has_table),
            (self._by_size, sizes, ~has_table),
        ):
            unique, groups = np.unique(keys[chosen], return_inverse=True)
            totals = np.bincount(groups, sizes[chosen]).astype(np.int64)
            counter.update(dict(zip(unique.tolist(), totals.tolist())))


def _first_trusted(links: Words) -> int:
    reached = links
    for _ in range(_LINKS_TO_TRUST):
        reached = links[reached]
    trusted = np.flatnonzero(reached >= 0)
    return int(trusted[0]) if len(trusted) else -1


def _size_name(size: int) -> str:
    """Four sizes to each doubling."""
    step = 1 << max(size.bit_length() - 3, 4)
    return f"blocks of about {units.size(round(size / step) * step)}"
