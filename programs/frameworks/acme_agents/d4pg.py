"""TensorFlow D4PG: a Sonnet policy and a distributional critic, each with a target."""

from __future__ import annotations

from typing import Any

import sonnet as snt
from absl import app
from acme import specs
from acme.agents.tf import d4pg
from acme.tf import networks, utils

from programs.frameworks.acme_agents.environment import pendulum
from programs.frameworks.acme_agents.launch import launch, size


def make_networks(actions: Any) -> dict[str, Any]:
    policy = [
        networks.LayerNormMLP([128, 128], activate_final=True),
        networks.NearZeroInitializedLinear(actions.shape[0]),
        networks.TanhToSpec(actions),
    ]
    critic = [
        networks.CriticMultiplexer(),
        networks.LayerNormMLP([256, 256], activate_final=True),
        networks.DiscreteValuedHead(-150.0, 0.0, 31),
    ]
    return {"policy": snt.Sequential(policy), "critic": snt.Sequential(critic)}


def main(_: list[str]) -> None:
    agent = d4pg.DistributedD4PG(
        pendulum, make_networks, batch_size=32, min_replay_size=100, samples_per_insert=8.0
    )
    spec = specs.make_environment_spec(pendulum())
    built = make_networks(spec.actions)
    utils.create_variables(built["policy"], [spec.observations])
    utils.create_variables(built["critic"], [spec.observations, spec.actions])
    launch(agent, size([v.numpy() for net in built.values() for v in net.trainable_variables]))


if __name__ == "__main__":
    app.run(main)
