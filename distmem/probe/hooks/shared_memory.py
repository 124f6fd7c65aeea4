"""The names of the POSIX shared memory that this process makes. The kernel keeps no maker."""

from __future__ import annotations

import os
import sys

from .. import told

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(module: str) -> None:
    library: Any = sys.modules[module]
    shm_open = library.shm_open

    def remembering(path: str, flags: int, mode: int = 0o777) -> Any:
        descriptor = shm_open(path, flags, mode)
        if flags & os.O_CREAT:
            place = int(told.numbers[told.SEGMENTS_MADE]) % told.MAX_SEGMENTS
            told.segments[place : place + 1] = [path]
            told.numbers[told.SEGMENTS_MADE] += 1
        return descriptor

    library.shm_open = remembering
    os.register_at_fork(after_in_child=_forget)


def _forget() -> None:
    told.numbers[told.SEGMENTS_MADE] = 0
    told.segments.clear()
