"""What the jobs share."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

MIB = 2**20


def floats(mib: float) -> int:
    """How many float32 values take that much."""
    return int(mib * MIB) // 4


def train(weights: Any, seconds: float) -> None:
    """Steps that take no memory."""
    for _ in range(int(seconds * 20)):
        weights[:1000] *= np.float32(0.999)
        time.sleep(0.05)


def torch_model(layers: int, width: int) -> tuple[Any, Any]:
    """A model and its Adam, after a step has made the optimizer's state."""
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    torch_step(model, optimizer, torch.ones(2, width))
    return model, optimizer


def torch_step(model: Any, optimizer: Any, batch: Any) -> None:
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


def jax_layers(layers: int, width: int) -> dict[str, Any]:
    import jax.numpy as jnp

    return {f"layer{index}": jnp.full((width, width), 1 / width) for index in range(layers)}
