"""Ways to grow, or to look as if, without a leak. Generators, like those in leaks.py."""

from __future__ import annotations

import collections
import ctypes
import functools
import itertools
import mmap
import multiprocessing
import queue
import random
import tempfile
import time
import types
from collections.abc import Callable
from concurrent import futures
from multiprocessing import shared_memory
from typing import Any

import numpy as np

import distmem
from benchmarks.accuracy.leaks import MIB, Episode, Work, block, in_pieces

ITEM_BYTES = 100_000
inherited: dict[str, Any] = {}  # What the job's first process makes before it forks.


def _for(seconds: float) -> Any:
    end = time.monotonic() + seconds
    return iter(lambda: time.monotonic() < end, False)


def _capacity(rng: random.Random, turn_bytes: int) -> int:
    """Items that take 45 to 80 s to arrive."""
    return int(turn_bytes * 20 * rng.uniform(45, 80) / ITEM_BYTES)


def idle(rng: random.Random) -> Work:
    while True:
        yield


def steps_up(rng: random.Random) -> Work:
    stages = []
    for _ in range(rng.choice((1, 2, 3))):
        for _ in _for(rng.uniform(10, 35)):
            yield
        stages.append(block(int(rng.uniform(30, 120) * MIB)))
    yield from idle(rng)


def start_up(rng: random.Random) -> Work:
    loaded = []
    for _ in _for(rng.uniform(6, 18)):
        loaded.append(block(3 * (yield)))
    yield from idle(rng)


def _sawtooth(period: Callable[[], float], height: float) -> Work:
    while True:
        rollout = []
        for _ in _for(period()):
            rollout.append(block(int(height * (yield))))


def level_sawtooth(rng: random.Random) -> Work:
    period = rng.uniform(3, 16)
    yield from _sawtooth(lambda: period * rng.uniform(0.8, 1.2), rng.uniform(1, 4))


def long_sawtooth(rng: random.Random) -> Work:
    period = rng.uniform(30, 40)
    yield from _sawtooth(lambda: period, 1)


def wandering_backlog(rng: random.Random) -> Work:
    waiting: list[Any] = []
    level = rng.uniform(30, 90)
    while True:
        yield
        wanted = max(0, round(len(waiting) + (level - len(waiting)) / 60 + rng.gauss(0, 2)))
        waiting[wanted:] = [block(MIB) for _ in range(wanted - len(waiting))]


def collected_cycles(rng: random.Random) -> Work:
    while True:
        size = yield
        for _ in range(8):
            episode = Episode(block(size // 2))
            episode.previous = [episode]


def bounded_deque(rng: random.Random) -> Work:
    replay: collections.deque[Any] = collections.deque(maxlen=_capacity(rng, (yield)))
    yield from in_pieces(ITEM_BYTES, lambda: replay.append((block(ITEM_BYTES), rng.random())))


def deque_per_task(rng: random.Random) -> Work:
    capacity = _capacity(rng, (yield)) // 4
    replays: list[collections.deque[Any]] = [collections.deque(maxlen=capacity) for _ in range(4)]
    turns = itertools.cycle(range(4))
    yield from in_pieces(ITEM_BYTES, lambda: replays[next(turns)].append(block(ITEM_BYTES)))


def deque_per_field(rng: random.Random) -> Work:
    capacity, fields = _capacity(rng, (yield)), range(rng.randrange(7, 11))
    replay = types.SimpleNamespace(
        **{f"field{index}": collections.deque(maxlen=capacity) for index in fields}
    )
    yield from in_pieces(
        ITEM_BYTES,
        lambda: [each.append(block(ITEM_BYTES // len(fields))) for each in vars(replay).values()],
    )


def images(rng: random.Random) -> Work:
    from PIL import Image

    frames: collections.deque[Any] = collections.deque(maxlen=_capacity(rng, (yield)))
    size = 250, ITEM_BYTES // 1000
    yield from in_pieces(ITEM_BYTES, lambda: frames.append(Image.new("RGBA", size, "red")))


def bounded_queue(rng: random.Random) -> Work:
    prefetched: queue.Queue[Any] = queue.Queue(_capacity(rng, (yield)))
    yield from in_pieces(
        ITEM_BYTES, lambda: None if prefetched.full() else prefetched.put(block(ITEM_BYTES))
    )


def bounded_cache(rng: random.Random) -> Work:
    load = functools.lru_cache(_capacity(rng, (yield)))(lambda key: block(ITEM_BYTES))
    yield from in_pieces(ITEM_BYTES, lambda: load(rng.random()))


def _ring(ring: list[Any], capacity: int) -> Work:
    def store(place: int) -> None:
        ring[place : place + 1] = [block(ITEM_BYTES)]

    places = itertools.cycle(range(capacity))
    yield from in_pieces(ITEM_BYTES, lambda: store(next(places)))


def preallocated_list(rng: random.Random) -> Work:
    capacity = _capacity(rng, (yield))
    yield from _ring([None] * capacity, capacity)


def object_array(rng: random.Random) -> Work:
    ring: Any = np.zeros(_capacity(rng, (yield)), object)
    places = itertools.cycle(range(len(ring)))
    yield from in_pieces(ITEM_BYTES, lambda: ring.__setitem__(next(places), (block(ITEM_BYTES), 0)))


def hinted_list(rng: random.Random) -> Work:
    capacity, ring = _capacity(rng, (yield)), []  # type: int, list[Any]
    distmem.track_buffer("ring", lambda: len(ring), capacity)
    yield from _ring(ring, capacity)


def plain_list(rng: random.Random) -> Work:
    yield from _ring([], _capacity(rng, (yield)))


def _touch(rows: Any, write: bool) -> Work:
    places = itertools.cycle(range(len(rows)))
    yield from in_pieces(
        ITEM_BYTES, lambda: rows[next(places)].fill(1) if write else rows[next(places)].max()
    )


def lazy_pages(rng: random.Random) -> Work:
    yield from _touch(np.zeros((_capacity(rng, (yield)), ITEM_BYTES), np.uint8), write=True)


def mapped_file(rng: random.Random) -> Work:
    with tempfile.TemporaryFile(dir="/var/tmp") as file:
        shape = _capacity(rng, (yield)), ITEM_BYTES
        yield from _touch(np.memmap(file, np.uint8, "w+", shape=shape), write=False)


def prepare_copy_on_write() -> None:
    inherited["rows"] = np.ones((2000, ITEM_BYTES), np.uint8)


def copy_on_write(rng: random.Random) -> Work:
    yield from _touch(inherited["rows"], write=True)


def prepare_shared_segment() -> None:
    inherited["rows"] = np.frombuffer(mmap.mmap(-1, 2000 * ITEM_BYTES), np.uint8).reshape(2000, -1)


def shared_segment(rng: random.Random) -> Work:
    yield from _touch(inherited["rows"], write=True)


def named_segment(rng: random.Random) -> Work:
    """multiprocessing's tracker unlinks it once the job has ended."""
    shape = _capacity(rng, (yield)), ITEM_BYTES
    segment = shared_memory.SharedMemory(create=True, size=shape[0] * ITEM_BYTES)
    yield from _touch(np.ndarray(shape, np.uint8, segment.buf), write=True)


def fragmentation(rng: random.Random) -> Work:
    """Each block is freed but for its head, and leaves a hole that is too small for the next."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks: list[int] = []
    sizes = itertools.count(30_000, 16)

    def strand() -> None:
        size = next(sizes)
        blocks.append(ctypes.memset(libc.malloc(size), 1, size))
        if len(blocks) == 32:
            while blocks:
                libc.realloc(ctypes.c_void_p(blocks.pop()), 32)

    yield from in_pieces(40_000, strand)


def worker_churn(rng: random.Random) -> Work:
    while True:
        worker = multiprocessing.Process(target=time.sleep, args=[rng.uniform(1, 8)])
        worker.start()
        while worker.is_alive():
            yield


def thread_pool(rng: random.Random) -> Work:
    pool = futures.ThreadPoolExecutor(rng.randrange(8, 48))
    while True:
        yield
        if rng.random() < 0.2:
            pool.submit(time.sleep, rng.uniform(0, 6))
