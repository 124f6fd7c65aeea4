"""A few seconds of memray, for a user who has asked for native stacks."""

from __future__ import annotations

import sys
from _thread import get_ident
from posix import F_OK, access, getpid, rename
from time import sleep

SECONDS = 3.0
WANTED = "memray"  # A file in the monitor's directory, which is there if the user has asked.
# memray takes over every thread's profile function, so a job that may have one is left alone.
_PROFILERS = ("cProfile", "profile", "pyinstrument", "scalene", "viztracer", "yappi")


def request_path(directory: str, pid: int) -> str:
    """The monitor makes this file. It is renamed to end in `.done` once it holds the capture."""
    return f"{directory}/{pid}.memray"


class Errand:
    def __init__(self, directory: str) -> None:
        self._directory = directory

    def __call__(self) -> bool:
        path = request_path(self._directory, getpid())
        # memray imports threading, which takes its first importer for the main thread and waits
        # for that thread at exit. Were it ours, the job would never end.
        if access(path, F_OK) and "threading" in sys.modules:
            try:
                _capture(path)
            finally:  # Nor may our thread stay on threading's list, where a job might join it.
                sys.modules["threading"]._active.pop(get_ident(), None)
                rename(path, f"{path}.done")
        return False


def _capture(path: str) -> None:
    if not any(name in sys.modules for name in _PROFILERS):
        memray = __import__("memray")
        target, form = memray.FileDestination(path, True), memray.FileFormat.AGGREGATED_ALLOCATIONS
        with memray.Tracker(destination=target, native_traces=True, file_format=form):
            sleep(SECONDS)
