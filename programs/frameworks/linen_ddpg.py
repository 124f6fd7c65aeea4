"""DDPG in Flax Linen: a TrainState with targets for the actor, and another for the critic."""

from __future__ import annotations

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.training import train_state

from programs.frameworks.truth import Clock


class Network(nn.Module):  # type: ignore[misc]
    width: int
    outputs: int

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, *inputs: Any) -> Any:
        x = nn.relu(nn.Dense(self.width)(jnp.concatenate(inputs, -1)))
        return nn.Dense(self.outputs)(nn.relu(nn.Dense(self.width)(x)))


class TrainState(train_state.TrainState):  # type: ignore[misc]
    target_params: Any


def create(network: Network, *inputs: Any) -> Any:
    params = network.init(jax.random.key(network.width), *inputs)
    return TrainState.create(
        apply_fn=network.apply, params=params, target_params=params, tx=optax.adam(3e-4)
    )


def descend(state: Any, loss: Any) -> Any:
    state = state.apply_gradients(grads=jax.grad(loss)(state.params))
    targets = optax.incremental_update(state.params, state.target_params, 0.005)
    return state.replace(target_params=targets)


@jax.jit  # type: ignore[untyped-decorator]
def update(actor: Any, critic: Any, before: Any, actions: Any, after: Any) -> tuple[Any, Any]:
    next_actions = actor.apply_fn(actor.target_params, after)
    target = 1 + 0.9 * critic.apply_fn(critic.target_params, after, next_actions)

    def critic_loss(params: Any) -> Any:
        return jnp.square(critic.apply_fn(params, before, actions) - target).mean()

    def actor_loss(params: Any) -> Any:
        chosen = jnp.tanh(actor.apply_fn(params, before))
        return -critic.apply_fn(critic.params, before, chosen).mean()

    return descend(actor, actor_loss), descend(critic, critic_loss)


if __name__ == "__main__":
    observations = np.random.default_rng(0).random((1000, 33, 17), np.float32)
    moves = np.zeros((32, 6), np.float32)
    actor_state = create(Network(256, 6), observations[0, 1:])
    critic_state = create(Network(400, 1), observations[0, 1:], moves)
    clock = Clock()
    for global_step in range(1_000_000):
        batch = observations[global_step % len(observations)]
        actor_state, critic_state = update(actor_state, critic_state, batch[:-1], moves, batch[1:])
        time.sleep(0.06)
        clock.tick()
        if clock.done:
            break
    clock.tell(sum(x.size for x in jax.tree.leaves((actor_state.params, critic_state.params))))
