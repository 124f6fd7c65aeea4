"""Resident memory by what is mapped there: libraries, threads' stacks and data files."""

from __future__ import annotations

import collections
import contextlib
import os
import re

from distmem.reader.memory import Memory
from distmem.reader.records import Regions

_MAPPING = re.compile(
    rb"^([0-9a-f]+)-([0-9a-f]+) (\S+) \S+ \S+ \d+ *(.*)\n(?:.*\n)+?Rss: +(\d+).*\n"
    rb"(?:.*\n)+?Anonymous: +(\d+)",
    re.MULTILINE,
)
_SHARED = (b"/dev/", b"/memfd:", b"/SYSV", b"[")
_MAX_GUARD_BYTES = 2**16
_MAX_FILES, _MIN_FILE_BYTES = 5, 2**20


def read(memory: Memory) -> Regions:
    """Empty where smaps may not be read."""
    found, text = Regions(), b""
    with contextlib.suppress(OSError), open(f"/proc/{memory.pid}/smaps", "rb") as smaps:
        text = smaps.read()
    mappings = _MAPPING.findall(text)
    libraries = {path for _, _, permissions, path, _, _ in mappings if path and b"x" in permissions}
    files: collections.Counter[str] = collections.Counter()
    guard_end = b""
    for start, end, permissions, path, resident, anonymous in mappings:
        own = int(anonymous) * 1024
        found.anonymous += own
        if path in libraries or b"x" in permissions:  # Compiled code too.
            found.library_data += own
        elif path == b"[stack]" or (start == guard_end and not path):
            found.stacks += own
        elif path and not path.startswith(_SHARED):
            files[os.path.basename(path).decode(errors="replace")] += int(resident) * 1024 - own
        is_guard = permissions == b"---p" and int(end, 16) - int(start, 16) <= _MAX_GUARD_BYTES
        guard_end = end if is_guard and int(end, 16) % 2**26 else b""  # Not a full heap's rest.
    largest = files.most_common(_MAX_FILES)
    found.files = {name: size for name, size in largest if size >= _MIN_FILE_BYTES}
    if (rest := sum(files.values()) - sum(found.files.values())) >= _MIN_FILE_BYTES:
        found.files["other files"] = rest
    return found
