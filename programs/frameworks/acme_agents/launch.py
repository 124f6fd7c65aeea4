"""Launches an agent under distmem, with a node that times its learner and then stops it."""

from __future__ import annotations

from typing import Any

import jax
import launchpad as lp

import distmem
from programs.frameworks import truth
from programs.r2d2 import import_first_in_every_node

_WARM_UP_STEPS = 30  # These compile, save the first checkpoint and catch up with the actor.


def size(*trees: Any) -> int:
    return sum(leaf.size for leaf in jax.tree_util.tree_leaves(trees))


def time_learner(counter: Any, parameter_count: int, seconds: float) -> None:
    """The counter hears from the learner once a second, and is exact just then."""
    clock, seen = truth.Clock(seconds), 0
    while not clock.done:
        if lp.wait_for_stop(0.1):
            return
        steps = counter.get_counts().get("learner_steps", 0)
        if steps > max(seen, _WARM_UP_STEPS):
            clock.tick(steps - seen)
            seen = steps
    clock.tell(parameter_count, node="learner/0")
    lp.stop()


def launch(agent: Any, parameter_count: int) -> None:
    program = agent.build()
    counter = program.groups["counter"][0].create_handle()
    timer = lp.PyNode(time_learner, counter, parameter_count, truth.seconds_to_train())
    program.add_node(timer, "timer")
    import_first_in_every_node(program)
    distmem.add_monitor(program)
    lp.launch(program, lp.LaunchType.LOCAL_MULTI_PROCESSING, terminal="current_terminal").wait()
