"""The R2D2 example's learner, sampling from a Reverb table that an actor has filled."""

import dataclasses

from benchmarks.cost import turns
from programs.r2d2 import agent

# isort: split
import acme
import jax
import reverb
from acme.agents.jax import r2d2
from acme.utils import loggers

environment, key = agent.make_environment(), jax.random.PRNGKey(0)
spec = acme.make_environment_spec(environment)
networks = agent.make_networks(256, 32, spec)
config = dataclasses.replace(agent.make_config(32, 1000), samples_per_insert=0)
builder = r2d2.R2D2Builder(networks, config, logger_fn=loggers.NoOpLogger)
server = reverb.Server(builder.make_replay_tables(spec))
client = server.localhost_client()
learner = builder.make_learner(key, networks, builder.make_dataset_iterator(client), client)
policy = r2d2.make_behavior_policy(networks, config)
actor = builder.make_actor(key, policy, builder.make_adder(client), learner)
acme.EnvironmentLoop(environment, actor, logger=loggers.NoOpLogger()).run(config.min_replay_size)
turns.take(learner.step)
