"""A share of time, saved up and spent."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator


class Budget:
    def __init__(self, share: float, burst_seconds: float) -> None:
        self._share, self._burst = share, burst_seconds
        self._seconds, self._at = burst_seconds, time.monotonic()

    def __bool__(self) -> bool:
        now = time.monotonic()
        self._seconds = min(self._seconds + (now - self._at) * self._share, self._burst)
        self._at = now
        return self._seconds > 0

    def spend(self, seconds: float) -> None:
        self._seconds -= seconds

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        """Charges the CPU time of the block."""
        started = time.thread_time()
        try:
            yield
        finally:
            self.spend(time.thread_time() - started)
