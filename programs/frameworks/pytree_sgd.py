"""Plain JAX: a list of weights and biases, hand-written SGD, and fast steps in nested epochs."""

from __future__ import annotations

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from programs.frameworks.truth import Clock

WIDTHS = [64, 256, 128, 4]


def loss(layers: Any, x: Any, y: Any) -> Any:
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    w, b = layers[-1]
    return jnp.mean((x @ w + b - y) ** 2)


@jax.jit  # type: ignore[untyped-decorator]
def update(layers: Any, x: Any, y: Any) -> Any:
    return jax.tree.map(lambda p, g: p - 0.01 * g, layers, jax.grad(loss)(layers, x, y))


def fit(layers: Any, inputs: Any, targets: Any, clock: Clock) -> Any:
    while not clock.done:
        for start in range(0, len(inputs), 16):
            layers = update(layers, inputs[start : start + 16], targets[start : start + 16])
            time.sleep(0.005)
            clock.tick()
    return layers


def main() -> None:
    random, clock = np.random.default_rng(0), Clock()
    shapes = zip(WIDTHS, WIDTHS[1:])
    net = [(jnp.asarray(random.normal(0, 0.1, shape)), jnp.zeros(shape[1])) for shape in shapes]
    net = fit(net, random.random((1600, 64), "f"), random.random((1600, 4), "f"), clock)
    clock.tell(sum(w.size + b.size for w, b in net))


if __name__ == "__main__":
    main()
