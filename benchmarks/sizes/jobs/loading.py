"""Jobs that are killed while they load their data."""

from __future__ import annotations

import json
import time
from typing import Any

import numpy as np

from benchmarks.sizes.jobs.common import floats


def load_shards() -> Any:
    loaded_shards = []
    for _ in range(40):
        loaded_shards.append(np.ones(floats(40), np.float32))
        time.sleep(0.1)
    return loaded_shards


def numpy_fast() -> None:
    load_shards()


def parse_records(line: str) -> Any:
    parsed_records = []
    for index in range(800_000):
        parsed_records.append(json.loads(line))
        if index % 1000 == 0:
            time.sleep(0.05)
    return parsed_records


def python_slow() -> None:
    parse_records(json.dumps({"text": "word " * 200, "tokens": list(range(1000, 1020))}))


def join_features() -> Any:
    """The chunks fit, but not beside their joined copy."""
    import torch

    feature_chunks = []
    for _ in range(50):
        feature_chunks.append(torch.ones(floats(10)))
        time.sleep(0.1)
    return torch.cat(feature_chunks)


def torch_fast() -> None:
    join_features()


def preload_batches() -> Any:
    import jax.numpy as jnp

    device_batches = []
    for index in range(400):
        device_batches.append(jnp.full(floats(4), index, jnp.float32))
        time.sleep(0.1)
    return device_batches


def jax_slow() -> None:
    preload_batches()
