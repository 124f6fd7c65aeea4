"""Flax NNX with batch statistics and dropout, fed by Grain, in slow steps."""

from __future__ import annotations

import time
from typing import Any

import grain
import jax
import numpy as np
import optax
from flax import nnx

from programs.frameworks.truth import Clock


class Classifier(nnx.Module):  # type: ignore[misc]
    def __init__(self, rngs: Any) -> None:
        self.hidden = nnx.Linear(512, 1024, rngs=rngs)
        self.norm = nnx.BatchNorm(1024, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(1024, 20, rngs=rngs)

    def __call__(self, x: Any) -> Any:
        return self.head(self.dropout(nnx.gelu(self.norm(self.hidden(x)))))


def cross_entropy(model: Classifier, batch: Any) -> Any:
    logits = model(batch["features"])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"]).mean()


@nnx.jit  # type: ignore[untyped-decorator]
def train_step(model: Classifier, optimizer: Any, batch: Any) -> None:
    optimizer.update(model, nnx.grad(cross_entropy)(model, batch))


def example(index: int) -> dict[str, Any]:
    return {"features": np.random.default_rng(index).random(512, np.float32), "label": index % 20}


def main() -> None:
    model = Classifier(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
    clock = Clock()
    for batch in grain.MapDataset.range(10_000).shuffle(seed=0).map(example).batch(16):
        train_step(model, optimizer, batch)
        time.sleep(0.7)
        clock.tick()
        if clock.done:
            break
    clock.tell(sum(x.size for x in jax.tree.leaves(nnx.state(model, nnx.Param))))


if __name__ == "__main__":
    main()
