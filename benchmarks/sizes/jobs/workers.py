"""Jobs that are killed for what their worker processes hold."""

from __future__ import annotations

import multiprocessing
import os
import time
from concurrent import futures
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common
from benchmarks.sizes.jobs.common import MIB, floats
from programs.frameworks.truth import tell


def load_levels(_: int) -> None:
    tell(to_blame=True)
    time.sleep(5)
    level_table = []
    for _level in range(15):
        level_table.append(np.ones(floats(20), np.float32))
        time.sleep(0.1)
    time.sleep(10)


def numpy_fast() -> None:
    """Each of four workers loads its own copy."""
    with futures.ProcessPoolExecutor(4) as pool:
        list(pool.map(load_levels, range(4)))


def collect_episodes(parent: int) -> None:
    tell(to_blame=True)
    finished_episodes: list[bytes] = []
    while os.getppid() == parent and len(finished_episodes) < 600:
        finished_episodes.append(b"x" * MIB)
        time.sleep(0.08)


def python_slow() -> None:
    """The worker grows, and the kernel kills its larger parent."""
    context = multiprocessing.get_context("spawn")
    context.Process(target=collect_episodes, args=[os.getpid()], name="collector").start()
    common.train(np.ones(floats(450), np.float32), 50)


class CachedImages:
    def __init__(self) -> None:
        self.image_cache: dict[int, Any] = {}

    def __len__(self) -> int:
        return 1600

    def __getitem__(self, index: int) -> Any:
        return self.decode_image(index)[:32]

    def decode_image(self, index: int) -> Any:
        if index not in self.image_cache:
            self.image_cache[index] = np.ones(floats(1), np.float32)
            time.sleep(0.06)
        return self.image_cache[index]


def torch_slow() -> None:
    from torch.utils.data import DataLoader

    model, optimizer = common.torch_model(layers=2, width=32)
    loader = DataLoader(
        CachedImages(), batch_size=8, num_workers=3, worker_init_fn=lambda _: tell(to_blame=True)
    )
    for batch in loader:
        common.torch_step(model, optimizer, batch)
