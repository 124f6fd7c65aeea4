"""Jobs that train within their limit, and are killed when they copy their state to save it."""

from __future__ import annotations

import pickle
import time
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common
from benchmarks.sizes.jobs.common import floats


def pickle_agent(agent: Any) -> int:
    pickled_agent = pickle.dumps(agent)
    return len(pickled_agent)


def numpy_fast() -> None:
    agent = {name: np.ones(floats(130), np.float32) for name in ("weights", "mean", "variance")}
    common.train(agent["weights"], 15)
    pickle_agent(agent)


def gather_state(model: Any, optimizer: Any) -> Any:
    """As the first of four ranks would, one tensor from each rank at a time."""
    gathered_state = []
    for weights in model.parameters():
        for tensor in (weights.detach(), *optimizer.state[weights].values()):
            for _rank in range(4):
                gathered_state.append(tensor.clone())
            time.sleep(0.1)
    return gathered_state


def torch_slow() -> None:
    import torch

    model, optimizer = common.torch_model(layers=24, width=1024)
    for _ in range(10):
        common.torch_step(model, optimizer, torch.ones(2, 1024))
        time.sleep(0.8)
    gather_state(model, optimizer)


def copy_to_host(params: Any) -> Any:
    host_leaves = [np.array(weights) for weights in params.values()]
    return host_leaves


def jax_fast() -> None:
    params = common.jax_layers(layers=36, width=2048)
    for _ in range(24):
        params["layer0"] *= 0.999
        time.sleep(0.5)
    copy_to_host(params)
