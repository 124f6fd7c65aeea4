"""Keeps an inspection within its budget, and hands the GIL back every few milliseconds."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, sleep, thread_time

CPU_BUDGET_SECONDS = 4.0  # For what variables reach. With Acme imported, that takes about 3.
EXTRA_SECONDS = 2.0  # For each stage of the search for what they do not.
_SLICE_SECONDS = 0.003  # Under the 5 ms after which Python would take the GIL away mid-step.
_REST_SECONDS = 0.003


class OutOfBudget(Exception):
    """The answer so far is all there will be."""


class Pace:
    def __init__(self, between_slices: Callable[[], None]) -> None:
        self._between_slices = between_slices
        self._budget_seconds = CPU_BUDGET_SECONDS
        self._started = thread_time()
        self._slice_end = monotonic() + _SLICE_SECONDS

    @property
    def cpu_seconds(self) -> float:
        return thread_time() - self._started

    def extend(self) -> None:
        self._budget_seconds = self.cpu_seconds + EXTRA_SECONDS

    def step(self) -> None:
        if monotonic() >= self._slice_end:
            if self.cpu_seconds > self._budget_seconds:
                raise OutOfBudget
            self.rest(_REST_SECONDS)

    def rest(self, seconds: float) -> None:
        self._between_slices()
        sleep(seconds)
        self._slice_end = monotonic() + _SLICE_SECONDS
