"""Parameters and steps with no hints, in the libraries' own loops."""

import pytest

from benchmarks.sizes import models
from tests.helpers import MIB, environment, watch
from tests.reading import job

TORCH = """
import copy, torch
from torch import nn
actor, critic = nn.Linear(1000, 2000), nn.Linear(3000, 1000)
frozen, target = nn.Linear(500, 500).requires_grad_(False), copy.deepcopy(critic)
optimizers = [torch.optim.Adam(each.parameters()) for each in (actor, critic)]
def step():
    (actor(torch.ones(1000)).sum() + critic(torch.ones(3000)).sum()).backward()
    for optimizer in optimizers:
        optimizer.step()
"""
HAIKU = """
import haiku as hk, jax, numpy as np, optax
State = collections.namedtuple("State", "params target_params opt_state")
network = hk.without_apply_rng(hk.transform(lambda x: hk.nets.MLP([16] * 12)(x)))
adam, x = optax.adam(1e-3), np.ones((1, 16), "f")
@jax.jit
def step(state):
    gradients = jax.grad(lambda params: network.apply(params, x).sum())(state.params)
    updates, opt_state = adam.update(gradients, state.opt_state)
    return State(optax.apply_updates(state.params, updates), state.params, opt_state)
def train():
    state = network.init(jax.random.PRNGKey(0), x)
    state = step(State(state, state, adam.init(state)))
    print(flush=True)
    while True:
        state = step(state)
        time.sleep(0.003)
train()
"""


@pytest.mark.heavy
def test_pytorch_counts_the_critic_and_not_its_target(tmp_path):
    source = TORCH + "step()\nfor turn in turns(25):\n    turn % 5 or step()"
    _, report = watch(tmp_path, source, python=environment("torch"))
    (node,) = report.nodes
    assert (node.parameter_count, "optimizers" in node.parameter_source) == (5_003_000, True)
    assert (node.event, node.events_per_second) == ("step", pytest.approx(2, rel=0.05))
    optimizer = [part for part in node.parts if part.kind == "optimizer"]
    assert sum(part.parameter_copies for part in optimizer) == pytest.approx(2, rel=0.02)
    assert {part.name: part.bytes for part in node.parts}["target"] == pytest.approx(
        11.4 * MIB, 0.02
    )


@pytest.mark.heavy
def test_a_jax_tree_is_read_whole_while_steps_replace_it(tmp_path):
    with job(tmp_path, HAIKU) as read:
        counts = [read.take(is_census=True).model.count for _ in range(4)]
    assert counts == [12 * 17 * 16] * 4


@pytest.mark.heavy
def test_a_tensorflow_agent_of_acme_counts_its_critic(monkeypatch, tmp_path):
    monkeypatch.setattr(models.runs, "OUTPUT", tmp_path)
    monkeypatch.setattr(models, "TRAINING_SECONDS", 20)
    checks = models.score("acme_d4pg")
    assert [str(check) for check in checks if not check.met and "steps" not in check.name] == []
    assert checks[0].name == "parameters"
