"""Healthy jobs with parts of known size."""

from __future__ import annotations

import collections
import ctypes
import sys
import time
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common
from benchmarks.sizes.jobs.common import MIB, floats
from programs.frameworks.truth import TRAINING_SECONDS, tell

_BLOCK_BYTES = 60_000  # Under glibc's threshold for mmap, so a freed block stays resident.


class Agent:
    def __init__(self) -> None:
        self.replay = np.zeros((40_000, 84, 84, 4), np.uint8)
        self.position = 0
        self.episodes: collections.deque[Any] = collections.deque(maxlen=5000)

    def observe(self, frame: Any) -> None:
        self.replay[self.position] = frame
        self.position += 1


def numpy_replay() -> None:
    demonstrations, agent = np.ones(floats(180), np.float32), Agent()
    for _ in range(9000):
        agent.observe(1)
    agent.episodes.extend(np.ones((100, 128), np.float32) for _ in range(2000))
    tell(part="demonstrations", kind="data", bytes=demonstrations.nbytes)
    tell(part="replay", kind="buffer", bytes=agent.replay[: agent.position].nbytes)
    tell(part="episodes", kind="buffer", bytes=sum(episode.nbytes for episode in agent.episodes))
    common.train(demonstrations, TRAINING_SECONDS)


def python_corpus() -> None:
    documents = [f"{index:08} " * 100 for index in range(200_000)]
    prompts = collections.deque((b"%08d" % index * 500 for index in range(25_000)), 100_000)
    tell(part="documents", kind="data", bytes=sum(map(sys.getsizeof, [documents, *documents])))
    tell(part="prompts", kind="buffer", bytes=sum(map(sys.getsizeof, [prompts, *prompts])))
    time.sleep(TRAINING_SECONDS)


def torch_adam() -> None:
    import torch

    dataset = torch.ones(25_000, 2048)
    model, optimizer = common.torch_model(layers=4, width=2048)
    model_bytes = sum(weights.nbytes for weights in model.parameters())
    tell(part="dataset", kind="data", bytes=dataset.nbytes)
    tell(part="model", kind="parameters", bytes=model_bytes)
    tell(part="optimizer", kind="optimizer", bytes=2 * model_bytes)
    for step in range(TRAINING_SECONDS):
        common.torch_step(model, optimizer, dataset[step : step + 2])
        time.sleep(1)


def jax_adam() -> None:
    import jax
    import optax

    adam = optax.adam(1e-5)

    def loss(params: Any, x: Any) -> Any:
        for weights in params.values():
            x = x @ weights
        return x.mean()

    @jax.jit  # type: ignore[untyped-decorator]
    def update(params: Any, opt_state: Any, batch: Any) -> tuple[Any, Any]:
        updates, opt_state = adam.update(jax.grad(loss)(params, batch), opt_state)
        return optax.apply_updates(params, updates), opt_state

    dataset = np.ones((20_000, 2048), np.float32)
    params = common.jax_layers(layers=4, width=2048)
    opt_state = adam.init(params)
    model_bytes = sum(weights.nbytes for weights in params.values())
    tell(part="dataset", kind="data", bytes=dataset.nbytes)
    tell(part="params", kind="parameters", bytes=model_bytes)
    tell(part="opt_state", kind="optimizer", bytes=2 * model_bytes)
    for step in range(TRAINING_SECONDS):
        params, opt_state = update(params, opt_state, dataset[step : step + 2])
        time.sleep(1)


def native_and_slack() -> None:
    """Frees two blocks of each five. Those that stay keep the heap from shrinking."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    features = np.ones(floats(100), np.float32)
    addresses = [libc.malloc(_BLOCK_BYTES) for _ in range(600 * MIB // _BLOCK_BYTES)]
    for address in addresses:
        ctypes.memset(address, 1, _BLOCK_BYTES)
    freed = addresses[:-1:5] + addresses[1:-1:5]
    for address in freed:
        libc.free(address)
    tell(part="features", kind="data", bytes=features.nbytes)
    tell(part="kept blocks", kind="native", bytes=(len(addresses) - len(freed)) * _BLOCK_BYTES)
    tell(part="freed blocks", kind="slack", bytes=len(freed) * _BLOCK_BYTES)
    common.train(features, TRAINING_SECONDS)
