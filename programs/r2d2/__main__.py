"""Trains distributed R2D2 under distmem.

python -m programs.r2d2 --leak learner --lstm_size 256 --num_actors 2
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import tempfile
from typing import Any

import launchpad as lp
from absl import app, flags, logging

import distmem

with contextlib.redirect_stderr(io.StringIO()):  # Gym prints a notice of its retirement.
    from acme import specs

    from programs.r2d2 import agent, import_first_in_every_node, leaks

LEAK = flags.DEFINE_enum("leak", "none", leaks.KINDS, "Where to plant a leak.")
LEAK_MB_PER_HOUR = flags.DEFINE_float(
    "leak_mb_per_hour", 7200, "For actor, replay, writer and all.", 1
)
LEAK_KB_PER_STEP = flags.DEFINE_integer("leak_kb_per_step", 1024, "For learner_fixed.", 1)
NUM_ACTORS = flags.DEFINE_integer("num_actors", 2, "How many actors.", 1)
LSTM_SIZE = flags.DEFINE_integer("lstm_size", 256, "The model's size.", 1)
BATCH_SIZE = flags.DEFINE_integer("batch_size", 32, "Sequences in a learner step.", 1)
REPLAY_SIZE = flags.DEFINE_integer("replay_size", 10_000, "Sequences in replay.", 200)
SECONDS = flags.DEFINE_float("seconds", 90, "How long to train, from the learner's first step.", 0)
WORKDIR = flags.DEFINE_string("workdir", None, "For checkpoints and logs. By default a new one.")
MONITOR = flags.DEFINE_bool("monitor", True, "Off, to try `distmem watch` on the launcher.")
TERMINAL = flags.DEFINE_string("terminal", "output_to_files", "Launchpad's terminal.")

_PLANTED = {
    "learner": "learner/0 keeps a copy of its parameters at every step",
    "learner_fixed": "learner/0 keeps a block of a fixed size at every step",
    "actor": "actor/0 keeps frames",
    "replay": "replay/0 keeps an audit log",
    "all": "learner/0, actor/0 and replay/0 each lose memory at a steady rate",
    "writer": "actor/0 never flushes a Reverb writer",
}


def stop_after(counter: Any, seconds: float) -> None:
    while not counter.get_counts().get("learner_steps"):
        if lp.wait_for_stop(1):
            return
    if not lp.wait_for_stop(seconds):
        lp.stop()


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    workdir = WORKDIR.value or tempfile.mkdtemp(prefix="r2d2-")
    program = leaks.LeakyR2D2(
        LEAK.value,
        LEAK_MB_PER_HOUR.value * 2**20 / 3600,
        LEAK_KB_PER_STEP.value * 1024,
        environment_factory=agent.make_environment,
        environment_spec=specs.make_environment_spec(agent.make_environment()),
        network_factory=functools.partial(agent.make_networks, LSTM_SIZE.value, BATCH_SIZE.value),
        config=agent.make_config(BATCH_SIZE.value, REPLAY_SIZE.value),
        seed=0,
        num_actors=NUM_ACTORS.value,
        workdir=workdir,
        log_to_bigtable=False,
    ).build()
    counter = program.groups["counter"][0].create_handle()
    program.add_node(lp.PyNode(stop_after, counter, SECONDS.value), "timer")
    import_first_in_every_node(program)

    if MONITOR.value:
        distmem.add_monitor(program)

    planted = (
        f"A leak is planted on purpose: {_PLANTED[LEAK.value]}."
        if LEAK.value != "none"
        else "No leak is planted."
    )
    print(f"Training R2D2 for {SECONDS.value:g} s once its nodes are up. {planted}")
    print(f"The nodes' logs and checkpoints go to {workdir}", flush=True)
    sys.modules[
        "launchpad.launch.run_locally.launch_local_output_to_files"
    ]._LOGGING_DIR = os.path.join(workdir, "logs")  # type: ignore[attr-defined]
    with contextlib.redirect_stdout(io.StringIO()):  # A line for each log file, and a countdown.
        lp.launch(program, lp.LaunchType.LOCAL_MULTI_PROCESSING, terminal=TERMINAL.value).wait()


if __name__ == "__main__":
    app.run(main)
