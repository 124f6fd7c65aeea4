"""Jobs that train within their limit, and are killed when they first evaluate."""

from __future__ import annotations

import threading
import time
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common
from benchmarks.sizes.jobs.common import floats


def nearest_neighbours(embeddings: Any) -> Any:
    pair_distances = embeddings[:, None] - embeddings[None, :]
    return pair_distances.argmin(1)


def numpy_fast() -> None:
    embeddings = np.ones(floats(150), np.float32)
    common.train(embeddings, 12)
    nearest_neighbours(embeddings[:18_000])


def beam_search() -> None:
    open_beams: list[list[int]] = []
    for depth in range(300):
        for _ in range(600):
            open_beams.append([depth] * 1000)
        time.sleep(0.1)


def python_slow() -> None:
    """In a thread, while training goes on."""
    weights = np.ones(floats(100), np.float32)
    common.train(weights, 10)
    threading.Thread(target=beam_search).start()
    common.train(weights, 30)


def validate_model(model: Any, batch: Any) -> Any:
    """Without no_grad, each output keeps its activations."""
    kept_outputs = []
    for _ in range(80):
        kept_outputs.append(model(batch))
    return kept_outputs


def torch_fast() -> None:
    import torch

    model, optimizer = common.torch_model(layers=6, width=64)
    images = torch.ones(16_384, 64)
    for _ in range(100):
        common.torch_step(model, optimizer, images[:16])
        time.sleep(0.1)
    validate_model(model, images)


def render_episodes(params: Any) -> Any:
    rendered_frames = []
    for step in range(400):
        rendered_frames.append(params["layer0"] * step)
        time.sleep(0.04)
    return rendered_frames


def jax_slow() -> None:
    params = common.jax_layers(layers=20, width=1024)
    for _ in range(100):
        params["layer0"] *= 0.999
        time.sleep(0.1)
    render_episodes(params)
