"""Shared-memory segments that a process made and nobody unlinked, mapped or not."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

_MAX_SEGMENTS = 20_000
_CHECKS_PER_READING = 200  # Keeps a reading under a millisecond.


class Segments:
    def __init__(self) -> None:
        self._bytes: dict[str, int] = {}  # The longest unchecked first.
        self._has_any = False

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            self._has_any = True
            self._bytes.pop(name, None)
            with contextlib.suppress(OSError, ValueError):
                if name and len(self._bytes) < _MAX_SEGMENTS:
                    self._bytes[name] = os.stat("/dev/shm/" + name.lstrip("/")).st_blocks * 512

    def figures(self) -> dict[str, float]:
        names = list(self._bytes)
        self.add(
            dict.fromkeys(names[:_CHECKS_PER_READING] + names[-8:])
        )  # New ones may be filling.
        found = {"segments": len(self._bytes), "segment_bytes": sum(self._bytes.values())}
        return dict(found) if self._has_any else {}
