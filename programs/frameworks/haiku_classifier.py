"""Haiku and Optax, with the state in a named tuple that also has averaged parameters."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import haiku as hk
import jax
import numpy as np
import optax

from programs.frameworks.truth import Clock


class TrainingState(NamedTuple):
    params: Any
    avg_params: Any
    opt_state: Any


def main() -> None:
    network = hk.without_apply_rng(hk.transform(lambda x: hk.nets.MLP([300, 100, 10])(x)))
    optimiser = optax.adam(1e-3)

    def loss(params: Any, images: Any, labels: Any) -> Any:
        logits = network.apply(params, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit  # type: ignore[untyped-decorator]
    def update(state: TrainingState, images: Any, labels: Any) -> TrainingState:
        gradients = jax.grad(loss)(state.params, images, labels)
        updates, opt_state = optimiser.update(gradients, state.opt_state)
        params = optax.apply_updates(state.params, updates)
        average = optax.incremental_update(params, state.avg_params, 0.001)
        return TrainingState(params, average, opt_state)

    random, clock = np.random.default_rng(0), Clock()
    initial = network.init(jax.random.PRNGKey(0), np.zeros((1, 784), np.float32))
    state = TrainingState(initial, initial, optimiser.init(initial))
    while not clock.done:
        state = update(state, random.random((32, 784), np.float32), random.integers(10, size=32))
        time.sleep(0.03)
        clock.tick()
    clock.tell(hk.data_structures.tree_size(state.params))


if __name__ == "__main__":
    main()
