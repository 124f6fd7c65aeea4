"""What `distmem fit` projects from one short run of R2D2, against the peaks of larger runs."""

from __future__ import annotations

import functools
import json
import re
import subprocess
import sys

from benchmarks import environments
from benchmarks.sizes import runs
from benchmarks.sizes.checks import Check, near

_TOLERANCE = 0.15
_SECONDS = 120
_BASE = "fit_base"
_BASE_FLAGS = {"replay_size": 2000, "num_actors": 2, "lstm_size": 256}
_INSERTS_PER_STEP = 8  # Batches of 32, and 4 samples for each insert.
_FILL_MARGIN = 1.5  # The larger run may be slower than the base.
_LARGE_LSTM = 544
# The torso, the LSTM and the head: 3.97 times as many as at 256.
_LARGE_PARAMETERS = 101 * 64 + 4 * _LARGE_LSTM * (64 + _LARGE_LSTM + 1) + 2 * (_LARGE_LSTM + 1)
# What to ask of `fit`, and the flags of the run that answers it.
CASES = {
    "fit_actors": ("--count actor=8", {"num_actors": 8}),
    "fit_capacity": ("--capacity 10000", {"replay_size": 10_000}),
    "fit_parameters": (f"--parameters {_LARGE_PARAMETERS}", {"lstm_size": _LARGE_LSTM}),
}


def _train(name: str, seconds: float, flags: dict[str, int]) -> runs.Run:
    chosen = {**flags, "seconds": seconds, "workdir": runs.OUTPUT / name}
    arguments = [f"--{flag}={value}" for flag, value in chosen.items()]
    return runs.launch(name, "programs.r2d2", *arguments, seconds=seconds)


def _inserts(name: str) -> int:
    """At least this many, by the last line of the learner's log."""
    log = (runs.OUTPUT / name / "logs" / "learner" / "0").read_text(errors="replace")
    return _INSERTS_PER_STEP * int(re.findall(r"Learner Steps = (\d+)", log)[-1])


@functools.cache
def _base_inserts_per_second() -> float:
    """Makes the base run, once."""
    _train(_BASE, _SECONDS, _BASE_FLAGS)
    return _inserts(_BASE) / _SECONDS


def _projected_bytes(question: str) -> float | None:
    command = [sys.executable, "-m", "distmem", "fit", str(runs.directory(_BASE))]
    command += [*question.split(), "--format", "json"]
    answer = subprocess.run(command, env=environments.variables(), stdout=subprocess.PIPE).stdout
    return json.loads(answer or "{}").get("peak_bytes")


def score(name: str) -> list[Check]:
    question, changed = CASES[name]
    flags = {**_BASE_FLAGS, **changed}
    capacity = flags["replay_size"]
    seconds = max(_SECONDS, _FILL_MARGIN * capacity / _base_inserts_per_second())
    measured = _train(name, seconds, flags).report.peak_bytes
    inserts = _inserts(name)
    return [
        near("projected peak", _projected_bytes(question), measured, _TOLERANCE),
        Check("table filled", inserts >= capacity, f"{inserts:,} inserts into {capacity:,}"),
    ]
