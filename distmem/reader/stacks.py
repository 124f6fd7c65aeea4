"""Where the threads are: once for a snapshot, or again and again to catch one in the act."""

from __future__ import annotations

import collections
import random
import time
from collections.abc import Iterator, Mapping

from distmem.reader.cpython.frames import Frame, Frames
from distmem.reader.memory import Unreadable
from distmem.reader.records import Stack

Stacks = Mapping[int, list[Frame]]  # By thread.
_MAX_STACKS, _MAX_FRAMES = 8, 24
_MAX_SAMPLED_THREADS, _ALIKE_THREADS = 12, 2
_PAUSE_SECONDS = 0.0005


def alike(stacks: Stacks) -> list[list[int]]:
    """Threads that run the same functions, oldest first."""
    groups = collections.defaultdict(list)
    for thread, stack in stacks.items():
        groups[tuple(frame.code.address for frame in stack)].append(thread)
    return [threads for codes, threads in groups.items() if codes]


def summary(stacks: Stacks) -> list[Stack]:
    found = []
    for threads in alike(stacks)[:_MAX_STACKS]:
        try:
            frames = describe(stacks[threads[0]][:_MAX_FRAMES])
        except Unreadable:
            continue
        found.append(Stack(len(threads), frames))
    return found


def confirmed(frames: Frames, thread: int) -> list[Frame]:
    """The calls that two reads agree on. In one, a caller may have gone on to its next line."""
    found: list[Frame] = []
    for first, second in zip(frames.stack(thread)[::-1], frames.stack(thread)[::-1]):
        if first[:2] != second[:2]:
            break
        found.append(first)
        if first.offset != second.offset:
            break
    return found[::-1]


def describe(stack: list[Frame]) -> list[str]:
    return [f"{frame.code.name} ({frame.site})" for frame in stack]


def sample(frames: Frames, stacks: Stacks, seconds: float) -> Iterator[list[Frame]]:
    """Of a crowd of threads that do the same, only a few are read."""
    threads = [t for group in alike(stacks) for t in group[:_ALIKE_THREADS]][:_MAX_SAMPLED_THREADS]
    end = time.monotonic() + seconds
    while threads and time.monotonic() < end:
        started = time.monotonic()
        yield from (confirmed(frames, thread) for thread in threads)
        time.sleep(random.uniform(0, 2) * max(time.monotonic() - started, _PAUSE_SECONDS / 2))
