"""JAX SAC: a policy, two critics with targets, a temperature and observation statistics."""

from __future__ import annotations

import jax
from absl import app
from acme import specs
from acme.agents.jax import sac

from programs.frameworks.acme_agents.environment import pendulum
from programs.frameworks.acme_agents.launch import launch, size


def main(_: list[str]) -> None:
    config = sac.SACConfig(batch_size=32, min_replay_size=100, samples_per_insert=8)
    agent = sac.DistributedSAC(
        pendulum, sac.make_networks, config, seed=0, num_actors=1, evaluator_factories=[]
    )
    networks = sac.make_networks(specs.make_environment_spec(pendulum()))
    key = jax.random.PRNGKey(0)
    launch(agent, size(networks.policy_network.init(key), networks.q_network.init(key)))


if __name__ == "__main__":
    app.run(main)
