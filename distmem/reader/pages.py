"""Many words at once, through a cache of pages with a fixed size."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from distmem.reader.memory import HIGHEST, LOWEST, Memory

Words = NDArray[np.int64]
Mask = NDArray[np.bool_]
_SLOT_BITS = 14
_SLOTS = 2**_SLOT_BITS  # 64 MiB.
_SHIFT = 12
_SLOT_WORDS = 2**_SHIFT // 8


def are_pointers(words: Words) -> Mask:
    return (words > LOWEST) & (words < HIGHEST) & (words & 7 == 0)


def spread(counts: Words) -> tuple[Words, Words]:
    """For counts of 2 and 3: the owners 0 0 1 1 1, and the places 0 1 0 1 2."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Pages:
    def __init__(self, memory: Memory, is_large: bool) -> None:
        self._memory = memory
        # NumPy asks for huge pages for an empty array, which pay once most of the cache is used.
        self._data = (np.empty if is_large else np.zeros)((_SLOTS + 1) * _SLOT_WORDS, np.int64)
        self._bytes = self._data.data.cast("B")
        self._held = np.full(_SLOTS, -1)

    def __getitem__(self, addresses: Words) -> Words:
        """The word at each address, or 0 where nothing can be read."""
        return self.rows(addresses, 0)[0]

    def rows(self, addresses: Words, *offsets: int) -> Words:
        """One row for each offset from the addresses. The offsets rise, and lie close together."""
        addresses = np.where(
            (addresses > LOWEST) & (addresses < HIGHEST), addresses + offsets[0], 0
        )
        steps = (np.array(offsets)[:, None] - offsets[0]) // 8
        pages, words = addresses >> _SHIFT, addresses >> 3 & _SLOT_WORDS - 1
        slots = pages + (pages >> _SLOT_BITS) * 4999 & _SLOTS - 1  # Heaps start at round numbers.
        places = slots * _SLOT_WORDS + words
        found = self._data.take(places + steps)
        missing = np.flatnonzero(self._held.take(slots) != pages)
        while len(missing):  # Pages that share a slot take turns.
            is_stale = np.zeros(_SLOTS, bool)
            self._held[slots[missing]], is_stale[slots[missing]] = pages[missing], True
            self._load(np.flatnonzero(is_stale))
            is_held = self._held[slots[missing]] == pages[missing]
            found[:, missing[is_held]] = self._data[places[missing[is_held]] + steps]
            missing = missing[~is_held]
        if len(across := np.flatnonzero(words + steps[-1] >= _SLOT_WORDS)):
            found[:, across] = self[(addresses[across] + 8 * steps).ravel()].reshape(len(steps), -1)
        return found

    def _load(self, slots: Words) -> None:
        pages = self._held[slots]
        is_first = np.ones(len(pages), bool)
        is_first[1:] = (pages[1:] != pages[:-1] + 1) | (slots[1:] != slots[:-1] + 1)
        starts = np.flatnonzero(is_first)
        ends = np.append(slots[starts[1:] - 1], slots[-1]) + 1
        read_into, view = self._memory.read_into, self._bytes
        spans = (column << _SHIFT for column in (slots[starts], ends, pages[starts]))
        for start, end, address in zip(*map(np.ndarray.tolist, spans)):
            read_into(view[start:end], address)
