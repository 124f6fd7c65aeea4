"""JAX R2D2: one recurrent network, and its target."""

from __future__ import annotations

import functools
import os

import jax
from absl import app
from acme import specs
from acme.agents.jax import r2d2

from programs.frameworks.acme_agents.environment import Slow
from programs.frameworks.acme_agents.launch import launch, size
from programs.r2d2 import agent

BATCH_SIZE = 16


def main(_: list[str]) -> None:
    spec = specs.make_environment_spec(agent.make_environment())
    make_networks = functools.partial(agent.make_networks, 256, BATCH_SIZE)
    distributed = r2d2.DistributedR2D2FromConfig(
        environment_factory=lambda _: Slow(agent.make_environment(), 0.003),
        environment_spec=spec,
        network_factory=make_networks,
        config=agent.make_config(BATCH_SIZE, replay_size=1000),
        seed=0,
        num_actors=1,
        evaluator_factories=[],
        workdir=os.path.expanduser(f"~/acme/r2d2-{os.getpid()}"),
    )
    networks, key = make_networks(spec), jax.random.PRNGKey(0)
    state = networks.initial_state.apply({}, key, BATCH_SIZE)
    launch(distributed, size(networks.unroll.init(key, state)))


if __name__ == "__main__":
    app.run(main)
