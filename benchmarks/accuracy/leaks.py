"""Ways to leak. Each is a generator that is sent the bytes to lose since its last turn."""

from __future__ import annotations

import collections
import ctypes
import functools
import gc
import itertools
import mmap
import os
import queue
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator
from concurrent import futures
from multiprocessing import shared_memory
from typing import Any

import numpy as np

import distmem

Work = Generator[None, int, None]
MIB = 2**20


def block(size: int) -> Any:
    return np.ones(size, np.uint8)


def in_pieces(piece_bytes: int, lose_one: Callable[[], object]) -> Work:
    owed = 0
    while True:
        owed += yield
        while owed >= piece_bytes:
            owed -= piece_bytes
            lose_one()


def arrays(rng: random.Random) -> Work:
    history = []
    while True:
        history.append(block((yield)))


def small_objects(rng: random.Random) -> Work:
    episodes: dict[int, Any] = {}
    owed = 0
    while True:
        owed += yield
        while owed > 0:
            owed -= 350
            episodes[len(episodes)] = {"return": rng.random(), "steps": [rng.random()]}


def strings(rng: random.Random) -> Work:
    logs: dict[str, list[str]] = {"debug": [], "errors": []}
    width = rng.randrange(2000, 9000)
    yield from in_pieces(width + 65, lambda: logs["debug"].append(f"{time.time():<{width}}"))


def views(rng: random.Random) -> Work:
    first_pixels = []
    while True:
        first_pixels.append(block((yield))[:4])


@functools.cache
def features(key: int, size: int) -> Any:
    return block(size)


def function_cache(rng: random.Random) -> Work:
    for key in itertools.count():
        features(key, (yield))


class Planner:
    def __init__(self) -> None:
        self.plan_cache: dict[float, Any] = {}


def dict_cache(rng: random.Random) -> Work:
    planner = Planner()
    while True:
        planner.plan_cache[rng.random()] = block((yield))


class Episode:
    def __init__(self, frames: Any, previous: Any = None) -> None:
        self.frames, self.previous = frames, previous


def cycles(rng: random.Random) -> Work:
    gc.disable()
    while True:
        episode = Episode(block((yield)))
        episode.previous = {"owner": episode}


def chain(rng: random.Random) -> Work:
    latest = None
    while True:
        latest = Episode(block((yield)), latest)


def closure(rng: random.Random) -> Work:
    def make_recorder() -> Callable[[Any], None]:
        seen = []
        return lambda item: seen.append(item)

    record = make_recorder()
    while True:
        record(block((yield)))


def growing_bytes(rng: random.Random) -> Work:
    transcript = bytearray()
    while True:
        transcript += b"x" * (yield)


def backlog(rng: random.Random) -> Work:
    pool = futures.ThreadPoolExecutor(2)
    pending: queue.Queue[Any] = queue.Queue()
    while True:
        pending.put(pool.submit(block, (yield)))


def malloc(rng: random.Random) -> Work:
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    size = rng.randrange(4000, 90_000)
    yield from in_pieces(size, lambda: ctypes.memset(libc.malloc(size), 1, size))


def mappings(rng: random.Random) -> Work:
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    size = MIB // 4
    yield from in_pieces(
        size, lambda: ctypes.memset(libc.mmap(None, size, 3, flags, -1, 0), 1, size)
    )


def threads(rng: random.Random) -> Work:
    yield from in_pieces(
        MIB, lambda: threading.Thread(target=threading.Event().wait, daemon=True).start()
    )


def descriptors(rng: random.Random) -> Work:
    yield from in_pieces(MIB, lambda: socket.socket(socket.AF_UNIX).detach())


def processes(rng: random.Random) -> Work:
    helpers = []
    yield from in_pieces(
        5 * MIB, lambda: helpers.append(subprocess.Popen("cat", stdin=subprocess.PIPE))
    )


def shared_mappings(rng: random.Random) -> Work:
    batches = []

    def share() -> None:
        batches.append(mmap.mmap(-1, MIB))
        batches[-1].write(b"x" * MIB)

    yield from in_pieces(MIB, share)


def shared_segments(rng: random.Random) -> Work:
    def publish() -> None:  # multiprocessing's tracker unlinks them once the job has ended.
        segment = shared_memory.SharedMemory(create=True, size=MIB)
        segment.buf[:] = b"x" * MIB  # type: ignore[index]
        segment.close()

    yield from in_pieces(MIB, publish)


def in_every_thread(rng: random.Random) -> Work:
    sizes: queue.SimpleQueue[int] = queue.SimpleQueue()

    def act() -> None:
        trajectory = []
        while True:
            trajectory.append(block(sizes.get()))

    for _ in range(rng.randrange(4, 40)):
        threading.Thread(target=act, daemon=True).start()
    while True:
        sizes.put((yield))


def staircase(rng: random.Random) -> Work:
    checkpoints = []
    period = rng.uniform(8, 16)
    while True:
        owed, due = 0, time.monotonic() + period
        while time.monotonic() < due:
            owed += yield
        checkpoints.append(block(owed))


def rising_sawtooth(rng: random.Random) -> Work:
    survivors = []
    period, height = rng.uniform(4, 10), rng.uniform(2, 5)
    while True:
        rollout, due = [], time.monotonic() + period
        while time.monotonic() < due:
            size = yield
            survivors.append(block(size))
            rollout.append(block(int(size * height)))


def _beside(rng: random.Random, store: Callable[[Any], object]) -> Work:
    """A leak in the same process as something that fills two to three times as fast."""
    losses = []
    pieces = rng.choice((2, 3))
    size = yield
    for due in itertools.count(time.monotonic(), 0.05):
        while time.monotonic() < due:
            yield
        losses.append(block(size))
        for _ in range(pieces):
            store(block(size))


def beside_deque(rng: random.Random) -> Work:
    replay: collections.deque[Any] = collections.deque(maxlen=rng.randrange(8000, 20_000))
    yield from _beside(rng, replay.append)


def beside_hinted(rng: random.Random) -> Work:
    replay: list[Any] = []
    distmem.track_buffer("replay", lambda: len(replay), 50_000)
    yield from _beside(rng, replay.append)


def beside_preallocated(rng: random.Random) -> Work:
    replay, written = np.zeros(2**31, np.uint8), 0

    def write(frame: Any) -> None:
        nonlocal written
        replay[written : written + len(frame)] = frame
        written += len(frame)

    yield from _beside(rng, write)


def not_python(rng: random.Random) -> Work:
    script = 'while (<STDIN>) { push @kept, "x" x $_ }'
    with subprocess.Popen(
        ["perl", "-e", script], stdin=subprocess.PIPE, stdout=sys.stdout
    ) as child:
        assert child.stdin
        while True:
            os.write(child.stdin.fileno(), b"%d\n" % (yield))
