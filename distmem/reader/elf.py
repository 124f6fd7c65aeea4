"""A loaded program or library: its exported symbols, and its own variables.

It is read from memory, since its file may have been replaced by an upgrade.
"""

from __future__ import annotations

import struct

import numpy as np

from distmem.reader.memory import Mapping, Memory, Unreadable
from distmem.reader.pages import Words

_LOAD, _DYNAMIC, _WRITABLE = 1, 2, 2
_STRINGS, _SYMBOLS, _GNU_HASH, _HASH = 5, 6, 0x6FFFFEF5, 4
_MAX_CHAIN = 1000


class Binary:
    def __init__(self, memory: Memory, first: Mapping) -> None:
        """`first` maps the start of its file."""
        self._memory, self.path, self.key = memory, first.path, (first.inode, first.path)
        header = memory.read(first.start, 64)
        if not header.startswith(b"\x7fELF\x02\x01"):  # 64 bits, little-endian.
            raise Unreadable
        offset, count = struct.unpack_from("<32xQ16xH", header)
        table = memory.read(first.start + offset, 56 * count)
        self._segments = list(struct.iter_unpack("<II8xQ16xQ8x", table))
        starts = [address for kind, _, address, _ in self._segments if kind == _LOAD]
        self.base = first.start - min(starts, default=0)
        self._tables: dict[int, int] = {}
        for kind, _, address, size in self._segments:
            if kind == _DYNAMIC:
                words = memory.words(self.base + address, size // 16 * 2)
                for tag, value in zip(words[::2], words[1::2]):  # musl leaves them unrelocated.
                    self._tables[tag] = value + self.base * (value < self.base)

    def variables(self) -> list[tuple[int, Words]]:
        """The address and the words of each writable segment."""
        spans = [
            (self.base + address & ~7, size & ~7)
            for kind, flags, address, size in self._segments
            if kind == _LOAD and flags & _WRITABLE
        ]
        return [(span[0], np.frombuffer(self._memory.read(*span), np.int64)) for span in spans]

    def symbol(self, name: str) -> int:
        """Its address, or 0."""
        if not {_STRINGS, _SYMBOLS} <= self._tables.keys():
            return 0
        for index in self._candidates(name):
            entry = self._memory.read(self._tables[_SYMBOLS] + 24 * index, 24)
            text, section, value = struct.unpack("<I2xHQ8x", entry)
            if section and self._memory.c_text(self._tables[_STRINGS] + text) == name:
                return self.base + value
        return 0

    def _candidates(self, name: str) -> range:
        memory, table = self._memory, self._tables.get(_GNU_HASH)
        if not table:
            count = memory.int32(self._tables[_HASH] + 4) if _HASH in self._tables else 0
            return range(min(count, 100 * _MAX_CHAIN))
        digest = 5381
        for byte in name.encode():
            digest = (digest * 33 + byte) % 2**32
        buckets, first_symbol, filter_words = struct.unpack("<3I", memory.read(table, 12))
        heads = table + 16 + 8 * filter_words
        first = last = memory.int32(heads + 4 * (digest % max(buckets, 1)))
        chain = heads + 4 * (buckets - first_symbol)
        while first and last < first + _MAX_CHAIN and not memory.int32(chain + 4 * last) & 1:
            last += 1
        return range(first, last + 1) if first else range(0)
