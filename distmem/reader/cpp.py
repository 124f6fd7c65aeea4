"""C++ objects, known by the type information behind their first word."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
from collections.abc import Iterator

from distmem.reader.memory import Memory, Unreadable, is_pointer

_MANGLED = re.compile(r"\*?([NSZ\d][\w$.]+)", re.ASCII)
_MAX_ELEMENTS = 100_000


class Classes:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._names: dict[int, str] = {}

    def of(self, address: int) -> str:
        """The mangled class of the object there, or nothing."""
        return self.of_table(self.memory.word(address)) if is_pointer(address) else ""

    def of_table(self, table: int) -> str:
        """Only a library's own constants are followed, so no data of the user's passes for one."""
        if table not in self._names:
            self._names[table], address = "", table - 8
            with contextlib.suppress(Unreadable):
                for step in (8, 0):
                    if not is_pointer(address) or not self.memory.library_at(address):
                        return ""
                    address = self.memory.word(address) + step
                if self.memory.library_at(address):
                    match = _MANGLED.fullmatch(self.memory.c_text(address, 400))
                    self._names[table] = match[1] if match else ""
        return self._names[table]

    def fields(self, address: int, count: int, part: str) -> Iterator[tuple[int, int]]:
        """Of `count` words, the offset and target of those that point to a class named so."""
        for place, word in enumerate(self.memory.words(address, count)):
            if part in self.of(word):
                yield 8 * place, word

    def shared_pointers(self, vector: int) -> tuple[int, ...]:
        """The targets in a std::vector of std::shared_ptr."""
        begin, end, limit = self.memory.words(vector, 3)
        if not begin <= end <= limit or (end - begin) % 16 or end - begin > 16 * _MAX_ELEMENTS:
            raise Unreadable
        return self.memory.words(begin, (end - begin) // 8)[::2]


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    cpp = ctypes.CDLL("libstdc++.so.6")  # NumPy's own wheels need it.
    cpp.__cxa_demangle.restype = ctypes.c_void_p
    return cpp, ctypes.CDLL(None)


def demangled(name: str) -> str:
    cpp, libc = _libraries()
    address = cpp.__cxa_demangle(name.encode(), None, None, None)
    if not address:
        return name
    text = ctypes.string_at(address).decode()
    libc.free(ctypes.c_void_p(address))
    shared = re.fullmatch(r"std::_Sp_counted_ptr_inplace<(.*?), std::allocator<.*", text)
    return (shared[1] if shared else text).replace("(anonymous namespace)::", "")
