"""The probe's one thread, which exists only while something has asked for it."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
from _thread import allocate_lock, start_new_thread
from gc import get_count, get_threshold, isenabled
from time import sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PAUSE_SECONDS = 0.5
_EXIT_SECONDS = 4

_errands: list[Callable[[], bool]] = []  # Each says whether it has finished.
_running, _busy = allocate_lock(), allocate_lock()
_is_allowed = False


def add(errand: Callable[[], bool]) -> None:
    if errand not in _errands:
        _errands.append(errand)
    _start()


def allow() -> None:
    """Once there is a monitor to work for."""
    global _is_allowed
    _is_allowed = True
    _start()


def finish() -> None:
    """A thread that is inside C++ when the interpreter ends aborts the process."""
    global _is_allowed
    _is_allowed = False
    if _busy.acquire(timeout=_EXIT_SECONDS):
        _busy.release()


def after_fork() -> None:
    global _running, _busy
    _running, _busy = allocate_lock(), allocate_lock()
    _start()


def may_allocate(containers: int) -> bool:
    """Whether that many would start no collection, which runs finalizers in its own thread."""
    threshold = get_threshold()[0]
    return not (isenabled() and threshold) or get_count()[0] + containers < threshold


def _start() -> None:
    if _is_allowed and _errands and _running.acquire(False):
        try:
            start_new_thread(_run, ())  # Unlisted, so a job that joins every thread still ends.
        except RuntimeError:
            _running.release()


def _run() -> None:
    """The loop allocates no container, not even an iterator."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
    while _is_allowed and _errands:
        _busy.acquire()
        place = len(_errands)
        while place and _is_allowed:
            place -= 1
            try:
                if _errands[place]():
                    del _errands[place]
            except BaseException:  # Nothing may reach the job, or its terminal.
                pass
        _busy.release()
        if _errands:
            sleep(PAUSE_SECONDS)
    _running.release()
    _start()


_ALL_SIGNALS = _signal.valid_signals()
