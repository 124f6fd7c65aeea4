"""A job's side of a paired run: it steps only when it is told to."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

TURN_SECONDS = 0.03
ANSWER = "seconds a step: "


def take(step: Callable[[], object]) -> None:
    """One turn for each line of input, after the first compiles."""
    for _ in range(20):
        step()
    for _ in sys.stdin:
        steps, start = 0, time.monotonic()
        while time.monotonic() < start + TURN_SECONDS:
            step()
            steps += 1
        print(f"{ANSWER}{(time.monotonic() - start) / steps}", flush=True)
