"""Whose segments multiprocessing's tracker holds, in a job that has no probe to say."""

from __future__ import annotations

import time
from collections.abc import Iterable

from distmem.collection.readings.meter import Meter

_MAX_UNCREDITED = 4096
_SEARCHED_NAMES = 4
_SEARCH_SHARE, _CHECK_SHARE = 0.05, 0.005  # Of a core: to find the maker, and to confirm it.


class Tracker:
    def __init__(self) -> None:
        self._uncredited: list[str] = []
        self._maker: Meter | None = None
        self._search_due_seconds = 0.0

    def credit(self, names: list[str], others: Iterable[Meter], seconds: float) -> Meter | None:
        """Adds new segments to the process that still has one of their names, and returns it."""
        self._uncredited = [*self._uncredited, *names][-_MAX_UNCREDITED:]
        if names and seconds >= self._search_due_seconds:
            started = time.thread_time()
            makers = (meter for meter in others if meter.has_made(names[:_SEARCHED_NAMES]))
            self._maker = next(makers, self._maker)
            share = _CHECK_SHARE if self._maker else _SEARCH_SHARE
            self._search_due_seconds = seconds + (time.thread_time() - started) / share
        if not (self._uncredited and self._maker):
            return None
        self._maker.segments.add(self._uncredited)
        self._uncredited = []
        return self._maker
