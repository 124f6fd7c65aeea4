"""JAX TD3: a policy and twin critics of the same shape, each with a target."""

from __future__ import annotations

import jax
from absl import app
from acme import specs
from acme.agents.jax import td3

from programs.frameworks.acme_agents.environment import pendulum
from programs.frameworks.acme_agents.launch import launch, size


def main(_: list[str]) -> None:
    spec = specs.make_environment_spec(pendulum())
    config = td3.TD3Config(batch_size=32, min_replay_size=100, samples_per_insert=8)
    agent = td3.DistributedTD3(
        pendulum, spec, td3.make_networks, config, seed=0, num_actors=1, evaluator_factories=[]
    )
    networks = td3.make_networks(spec)
    trained = networks.policy_network, networks.critic_network, networks.twin_critic_network
    launch(agent, size([network.init(jax.random.PRNGKey(0)) for network in trained]))


if __name__ == "__main__":
    app.run(main)
