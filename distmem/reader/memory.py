"""One address space, read without changing it.

Reading a page that is not resident would fault it in, and so take memory in the job. The page
table is asked first: such a page comes from its library's file, or else reads as zeros.
"""

from __future__ import annotations

import bisect
import contextlib
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from distmem.probe.link import OWN_FILES

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
FILES = OWN_FILES
LOWEST, HIGHEST = 2**16, 2**48  # No object lies outside.
_MAX_READ_BYTES = 16 * 2**20
_MAX_FOUND_PAGES = 1000
_TABLE_PAGES = 64  # Page-table entries that are fetched together.
_TABLE_BYTES, _ALL_RESIDENT = _TABLE_PAGES * PAGE_BYTES, b"\1" * _TABLE_PAGES
_IS_RESIDENT = bytes(byte >> 7 for byte in range(256))  # From an entry's top byte.
# 1 for a page of the process's own, and 2 for one of a file or of shared memory.
_PAGE_KINDS = bytes((byte >> 7) * (1 + (byte >> 5 & 1)) for byte in range(256))
_SAMPLES, _SAMPLED_PAGES = 128, 4096


class Unreadable(Exception):
    """What is there is not what was looked for: it has changed, or its layout is unknown."""


class Gone(Unreadable):
    """The process has ended, or has called exec."""


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


def is_pointer(word: int) -> bool:
    return LOWEST < word < HIGHEST and not word & 7


class Memory:
    def __init__(self, pid: int, descriptors: Sequence[int] = ()) -> None:
        """Takes over the process's own descriptors of FILES, or opens them. Raises OSError."""
        self.pid = pid
        with contextlib.ExitStack() as stack:
            opened = list(descriptors)
            for name in FILES[len(opened) :]:
                opened.append(os.open(f"/proc/{pid}/{name}", os.O_RDONLY))
                stack.callback(os.close, opened[-1])
            stack.pop_all()
        self._memory, self._maps, self._page_table = opened
        self._resident: dict[int, bytes] = {}
        self._found: set[int] = set()  # Pages.
        self._mappings: list[Mapping] = []
        self._starts: list[int] = []
        self._libraries: set[str] = set()
        self._are_mappings_fresh = False

    def close(self) -> None:
        for descriptor in (self._memory, self._maps, self._page_table):
            os.close(descriptor)

    @property
    def is_gone(self) -> bool:
        return not os.pread(self._page_table, 8, 0)

    def refresh(self, is_thorough: bool = True) -> None:
        """Forgets what was mapped and resident. Unless thorough, not the pages that were read."""
        self._resident.clear()
        if is_thorough or len(self._found) > _MAX_FOUND_PAGES:
            self._found.clear()
        self._are_mappings_fresh = False

    def read(self, address: int, size: int) -> bytes:
        if not (LOWEST < address < HIGHEST and 0 <= size <= _MAX_READ_BYTES):
            raise Unreadable
        page, offset = divmod(address, PAGE_BYTES)
        if offset + size <= PAGE_BYTES and (page in self._found or self.residency(address, 1)[0]):
            self._found.add(page)
            return self.read_resident(address, size)
        data = bytearray(size)
        self.read_into(memoryview(data), address)
        return bytes(data)

    def read_resident(self, address: int, size: int) -> bytes:
        """Twice as quick, for an address that is known to be in use."""
        try:
            data = os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            raise Unreadable from None
        if len(data) < size:
            raise Unreadable if data else Gone
        return data

    def read_into(self, view: memoryview, address: int) -> None:
        table, size = address // _TABLE_BYTES, len(view)
        is_inside = table == (address + size - 1) // _TABLE_BYTES
        try:
            if is_inside and self._resident.get(table) == _ALL_RESIDENT:
                if os.preadv(self._memory, (view,), address) == size:
                    return
        except OSError:  # Unmapped since.
            del self._resident[table]
        flags, page, skipped = self.residency(address, size), 0, address % PAGE_BYTES
        while page < len(flags):
            end = flags.find(1 - flags[page], page)
            end = len(flags) if end < 0 else end
            start = max(page * PAGE_BYTES - skipped, 0)
            part, done = view[start : end * PAGE_BYTES - skipped], 0
            try:
                if flags[page]:
                    done = os.preadv(self._memory, [part], address + start)
                else:
                    done = self._from_file(part, address + start)
            except OSError:
                pass
            if done < len(part):
                part[done:] = bytes(len(part) - done)
            page = end

    def residency(self, address: int, size: int) -> bytes:
        """1 for each page that is resident, and 0 for the others."""
        first, last = address // PAGE_BYTES, (address + (size or 1) - 1) // PAGE_BYTES
        table, place = divmod(first, _TABLE_PAGES)
        if last // _TABLE_PAGES == table:
            return (self._resident.get(table) or self._fetch_table(table))[place:][
                : last - first + 1
            ]
        tables = range(first // _TABLE_PAGES, last // _TABLE_PAGES + 1)
        flags = b"".join([self._resident.get(t) or self._fetch_table(t) for t in tables])
        return flags[place:][: last - first + 1]

    def resident_shares(self, address: int, size: int) -> tuple[float, float]:
        """Of a span: what is the process's own, and what is a file's or shared. By sampling."""
        first, count = address // PAGE_BYTES, max(size // PAGE_BYTES, 1)
        step = max(count // _SAMPLES, _TABLE_PAGES)
        taken = min(max(_SAMPLED_PAGES * step // count, 1), step)
        flags = b"".join(
            os.pread(self._page_table, 8 * min(taken, count - at), 8 * (first + at))[7::8]
            for at in range((step - taken) // 2, count, step)
        ).translate(_PAGE_KINDS)
        return flags.count(1) / max(len(flags), 1), flags.count(2) / max(len(flags), 1)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little", signed=True)

    def int32(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little", signed=True)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        data = self.read(address, 8 * count) if count else b""
        return struct.unpack(f"{count}q", data)

    def c_text(self, address: int, most: int = 200) -> str:
        room = min(PAGE_BYTES - address % PAGE_BYTES, most)
        data = self.read(address, room)
        if b"\0" not in data and room < most:
            data += self.read(address + room, most - room)
        return data.partition(b"\0")[0].decode(errors="replace")

    @property
    def mappings(self) -> list[Mapping]:
        if not self._are_mappings_fresh:
            parts: list[bytes] = []
            try:
                while part := os.pread(self._maps, 2**16, sum(map(len, parts))):
                    parts.append(part)
            except ProcessLookupError:
                raise Gone from None
            self._mappings = list(map(_mapping, b"".join(parts).splitlines()))
            self._starts = [mapping.start for mapping in self._mappings]
            self._libraries = {m.path for m in self._mappings if m.inode and "x" in m.permissions}
            self._are_mappings_fresh = True
        return self._mappings

    def library_at(self, address: int) -> Mapping | None:
        """The part of a program or a shared library that is mapped there."""
        for is_last in (self._are_mappings_fresh, True):  # Libraries seldom go, so try the old map.
            mappings = self.mappings if is_last else self._mappings
            place = bisect.bisect(self._starts, address) - 1
            if place >= 0 and address < mappings[place].end:
                found = mappings[place]
                is_library = found.path in self._libraries and found.permissions[3] == "p"
                return found if is_library else None
        return None

    def _fetch_table(self, table: int) -> bytes:
        entries = os.pread(self._page_table, 8 * _TABLE_PAGES, 8 * _TABLE_PAGES * table)
        if not entries and self.is_gone:
            raise Gone
        flags = self._resident[table] = (
            entries[7::8].translate(_IS_RESIDENT).ljust(_TABLE_PAGES, b"\0")
        )
        return flags

    def _from_file(self, view: memoryview, address: int) -> int:
        library = self.library_at(address)
        if not library:
            return 0
        inside = f"/proc/{self.pid}/root{library.path}"  # It may be in a container.
        with open(inside if os.path.exists(inside) else library.path, "rb", buffering=0) as file:
            return os.preadv(file.fileno(), [view], library.offset + address - library.start)


def _mapping(line: bytes) -> Mapping:
    span, permissions, offset, _, inode, *path = os.fsdecode(line).split(None, 5)
    start, _, end = span.partition("-")
    return Mapping(
        int(start, 16), int(end, 16), permissions, int(offset, 16), int(inode), "".join(path)
    )
