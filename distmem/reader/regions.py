"""Resident memory by what is mapped there: libraries, threads' stacks and data files.

It samples the page table. smaps would hold up the job's mmap calls for as long as it took to walk
the largest mapping: up to 7 ms a GiB.
"""

from __future__ import annotations

import collections
import contextlib
import os

from distmem.reader.memory import PAGE_BYTES, Memory
from distmem.reader.records import Regions

_SHARED = ("/dev/", "/memfd:", "/SYSV", "[")
_MAX_GUARD_BYTES = 2**16
_HEAP_BYTES = 2**26  # The unused end of one of malloc's heaps looks like a stack's guard.
_MAX_FILES, _MIN_FILE_BYTES = 5, 2**20
_MAX_MAPPINGS = 20_000


def read(memory: Memory) -> Regions:
    found = Regions()
    with contextlib.suppress(OSError), open(f"/proc/{memory.pid}/statm", "rb") as statm:
        _, resident, shared, *_ = map(int, statm.read().split())
        found.anonymous = (resident - shared) * PAGE_BYTES
    files: collections.Counter[str] = collections.Counter()
    libraries = {each.path for each in memory.mappings if each.path and "x" in each.permissions}
    guard_end = 0
    for start, end, permissions, _, _, path in memory.mappings[:_MAX_MAPPINGS]:
        size = end - start
        if path in libraries or "x" in permissions:  # Compiled code too.
            if not (path and "x" in permissions):
                found.library_data += round(size * memory.resident_shares(start, size)[0])
        elif path == "[stack]" or (start == guard_end and not path):
            found.stacks += round(size * memory.resident_shares(start, size)[0])
        elif path and not path.startswith(_SHARED):
            name = os.fsencode(os.path.basename(path)).decode(errors="replace")
            files[name] += round(size * memory.resident_shares(start, size)[1])
        is_guard = permissions == "---p" and size <= _MAX_GUARD_BYTES and end % _HEAP_BYTES
        guard_end = end if is_guard else 0
    largest = files.most_common(_MAX_FILES)
    found.files = {name: size for name, size in largest if size >= _MIN_FILE_BYTES}
    if (rest := sum(files.values()) - sum(found.files.values())) >= _MIN_FILE_BYTES:
        found.files["other files"] = rest
    return found
