"""What a program knows about itself, printed for a benchmark to compare with the report."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

TRAINING_SECONDS = 35


def tell(**facts: Any) -> None:
    """One write, so that the lines of several processes do not mix."""
    os.write(1, (json.dumps({"truth": {"pid": os.getpid(), **facts}}) + "\n").encode())


def seconds_to_train() -> float:
    return float(sys.argv[1]) if sys.argv[1:] else TRAINING_SECONDS


class Clock:
    """Times the steps from the end of the first, which may compile.

    A step updates each network once, however many optimizers that takes.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = seconds_to_train() if seconds is None else seconds
        self._first = self._last = 0.0
        self._ticks = 0.0  # A float, so that a monitor cannot take it for the program's counter.

    def tick(self, steps: int = 1) -> None:
        self._last = time.monotonic()
        if self._first:
            self._ticks += steps
        else:
            self._first = self._last

    @property
    def done(self) -> bool:
        return self._last - self._first > self._seconds

    def tell(self, parameter_count: int, **facts: Any) -> None:
        rate = self._ticks / (self._last - self._first)
        tell(parameter_count=int(parameter_count), steps_per_second=rate, **facts)
