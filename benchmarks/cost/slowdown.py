"""How much slower a job runs when it is watched.

A machine's speed drifts by far more than 1% from one run to the next. So copies of the job run side
by side and take short turns, and each is compared with the plain copy over the same seconds.
"""

from __future__ import annotations

import contextlib
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import psutil

import distmem
from benchmarks import environments
from benchmarks.cost import turns
from benchmarks.cost.processes import Rows, running, watched
from distmem.analysis.slope import student_t
from distmem.units import HOUR_SECONDS

_HERE = Path(__file__).parent
# With its monitor. Where XLA's threads happen to land moves a job's speed by a tenth.
_ONE_CORE = ("taskset", "--cpu-list", "0")
_LAUNCHES = 8  # Two copies of one program differ by a percent or so for as long as they live.
_SECONDS, _PEER_SECONDS, _LEAK_SECONDS = 14, 6, 120
_START_SECONDS = 90


def _turn(job: psutil.Popen) -> float:
    job.stdin.write(b"\n")
    while select.select([job.stdout], [], [], _START_SECONDS)[0]:
        line = job.stdout.readline().decode()
        if not line:
            raise OSError("crashes it")
        if turns.ANSWER in line:
            return float(line.partition(turns.ANSWER)[2])
    raise OSError(f"takes no step within {_START_SECONDS} s")


def _ratios(commands: Sequence[Sequence[str]], seconds: float) -> list[float]:
    """Each later command's time for a step, against the first's."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(running([*_ONE_CORE, *c], **pipes)) for c in commands]
        for job in jobs:
            _turn(job)
        rounds, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            rounds.append([_turn(job) for job in jobs])
    speeds = np.mean(1 / np.array(rounds), axis=0)
    return list(speeds[0] / speeds[1:])


def _peers(python: str, script: str, home: Path) -> Mapping[str, list[str]]:
    return {
        "tracemalloc": [python, "-X", "tracemalloc", script],
        "memray": [python, "-m", "memray", "run", "-f", "-q", f"-o{home}/memray.bin", script],
        "Scalene": [python, "-m", "scalene", "run", "--outfile", f"{home}/scalene.json", script],
    }


def _beside_peers(what: str, environment: str, script: str, home: Path) -> Rows:
    python = environments.python(environment)
    plain = [python, script]
    ours = np.array(
        [
            _ratios([plain, watched(home, *plain)][::order], _SECONDS)[0] ** order
            for order in (1, -1) * (_LAUNCHES // 2)
        ]
    )
    margin = student_t(len(ours) - 1) * ours.std(ddof=1) / len(ours) ** 0.5
    yield f"{what}, with distmem", f"{ours.mean():.3f}x (+/-{margin:.3f})"
    for name, command in _peers(python, script, home).items():
        try:
            yield f"With {name}", f"{_ratios([plain, command], _PEER_SECONDS)[0]:.2f}x"
        except OSError as error:
            yield f"With {name}", str(error)


def actor(home: Path) -> Rows:
    return _beside_peers("An actor loop's step", "peers", f"{_HERE}/actor.py", home)


def learner(home: Path) -> Rows:
    return _beside_peers("The R2D2 learner's step", "acme-peers", f"{_HERE}/learner.py", home)


def leaking(home: Path) -> Rows:
    """A native leak gets the most snapshots, and its case is then closed."""
    plain = [environments.python("peers"), f"{_HERE}/actor.py", "leak"]
    command = watched(home, *plain)
    (ratio,) = _ratios([plain, command], _LEAK_SECONDS)
    lost = _LEAK_SECONDS * (1 - 1 / ratio)
    yield (
        f"Time that a leaking actor loses in the {_LEAK_SECONDS} s that hold its snapshots",
        f"{lost:.1f} s, {lost / HOUR_SECONDS:.2%} of an hour; "
        f"{distmem.load(home / 'run').nodes[0].mechanism}",
    )
