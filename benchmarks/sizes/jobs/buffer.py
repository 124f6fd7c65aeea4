"""Jobs that are killed before their buffer is full."""

from __future__ import annotations

import collections
import time
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common


class Replay:
    def __init__(self, capacity: int) -> None:
        self.stored_observations = np.zeros((capacity, 84, 84, 4), np.uint8)
        self.position = 0

    def add_transition(self, observation: Any) -> None:
        self.stored_observations[self.position] = observation
        self.position = (self.position + 1) % len(self.stored_observations)


def numpy_slow() -> None:
    replay, observation = Replay(60_000), np.ones((84, 84, 4), np.uint8)
    for _ in range(3000):
        for _environment in range(16):
            replay.add_transition(observation)
        time.sleep(0.02)


def fill_memory() -> None:
    recent_frames: collections.deque[tuple[bytes, int]] = collections.deque(maxlen=15_000)
    for step in range(20_000):
        recent_frames.append((b"%08d" % step * 12_600, step % 4))
        time.sleep(0.001)


def python_fast() -> None:
    fill_memory()


def collect_rollouts() -> None:
    import torch

    model, optimizer = common.torch_model(layers=2, width=256)
    rollout_storage = torch.empty(1500, 1024, 256)
    for step in range(len(rollout_storage)):
        rollout_storage[step] = step % 7
        common.torch_step(model, optimizer, rollout_storage[step, :8])
        time.sleep(0.03)


def torch_slow() -> None:
    collect_rollouts()
