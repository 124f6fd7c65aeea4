"""Python's arenas of small objects, which malloc never sees."""

from __future__ import annotations

import contextlib
import struct

import numpy as np

from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.memory import PAGE_BYTES, Unreadable, is_pointer
from distmem.reader.pages import are_pointers

_ARENA = struct.Struct("<qqII24x")  # Its address, its first untouched pool, free pools, all pools.
_FIRST_ARENAS = 16  # The table doubles when it is full.
_MAX_ARENAS = 2**18
_offsets: dict[tuple[int, str], list[int]] = {}  # Of the variables that point into the table.


class Arenas:
    """The table has no symbol in a stripped binary, so it is known by its contents."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._memory, binary = interpreter.memory, interpreter.binary
        self._pool_bytes = 4096 if interpreter.layout.minor == 9 else 16384
        if not _offsets.get(binary.key) and not interpreter.layout.is_free_threaded:
            _offsets[binary.key] = [place - binary.base for place in self._search(interpreter)]
        self._variables = [binary.base + offset for offset in _offsets.get(binary.key, ())]

    def used_and_kept(self) -> tuple[int, int]:
        """By whole pools: a hole among live objects can only be reused for their own size."""
        arenas = self._table()
        pools, free = sum(arena[3] for arena in arenas), sum(arena[2] for arena in arenas)
        return (pools - free) * self._pool_bytes, free * self._pool_bytes

    def spans(self) -> list[tuple[int, int]]:
        """The address and the bytes of each arena's touched part."""
        return [(start, end - start) for start, end, _, _ in self._table()]

    def _table(self) -> list[tuple[int, int, int, int]]:
        pointers = filter(is_pointer, map(self._memory.word, self._variables))
        table = next(filter(self._is_table, sorted(pointers)), 0)
        found, done, count = [], 0, _FIRST_ARENAS
        while table and done < _MAX_ARENAS and self._is_table(table + done * _ARENA.size):
            data = self._memory.read(table + done * _ARENA.size, count * _ARENA.size)
            found += [
                arena for arena in _ARENA.iter_unpack(data) if arena[0] and self._fits(*arena)
            ]
            done = count = done + count
        return found

    def _is_table(self, address: int) -> bool:
        return self._fits(*_ARENA.unpack(self._memory.read(address, _ARENA.size)))

    def _fits(self, start: int, end: int, free: int, pools: int) -> bool:
        """An arena that has been given back has only lost its address."""
        if pools not in (63, 64, 127, 128) or free > pools or not is_pointer(end):
            return False
        is_inside = not start or 0 < end - start <= (pools + 1) * self._pool_bytes
        return is_inside and not end % self._pool_bytes and not start % PAGE_BYTES

    def _search(self, interpreter: Interpreter) -> list[int]:
        found = []
        for start, words in interpreter.binary.variables():
            is_outside = (words < interpreter.binary.base) | (words > start + 8 * len(words))
            for place in np.flatnonzero(are_pointers(words) & is_outside & (words & 15 == 0)):
                with contextlib.suppress(Unreadable):
                    if self._is_table(int(words[place])):
                        found.append(start + 8 * int(place))
        return found
