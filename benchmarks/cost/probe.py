"""What the probe costs the process that it is in."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import distmem
from benchmarks import environments
from benchmarks.cost.processes import (
    Rows,
    cpu_seconds,
    probe_thread,
    running,
    thread_cpu_seconds,
    watched,
)
from distmem import units
from distmem.probe import agent
from distmem.recording import jobs, store

_ACTOR_SECONDS, _LEARNER_SECONDS = 20, 40
_RESIDENT = "import time; time.sleep(3); print(open('/proc/self/statm').read().split()[1])"


def start(home: Path) -> Rows:
    def seconds(source: str, extra: dict[str, str]) -> float:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", source], env=environments.variables(**extra), check=True
        )
        return time.perf_counter() - started

    probed = agent.environment(str(home), {})
    times = np.median(
        [[seconds("", {}), seconds("", probed), seconds("import numpy", {})] for _ in range(25)],
        axis=0,
    )
    probe, numpy = times[1:] - times[0]
    yield "The probe's start", f"{probe * 1e3:.1f} ms, {probe / numpy:.2f} of `import numpy`"
    plain = [sys.executable, "-c", _RESIDENT]
    pages = [
        int(subprocess.check_output(c, stderr=subprocess.DEVNULL))
        for c in (plain, watched(home, *plain))
    ]
    yield "The probe's resident memory", units.size((pages[1] - pages[0]) * 4096)


def actor(home: Path) -> Rows:
    command = watched(home, environments.python("peers"), "-m", "benchmarks.cost.actor")
    with running(command, stdin=subprocess.PIPE) as job:
        job.stdin.write(b"\n" * 4000)
        job.stdin.flush()
        time.sleep(8)
        yield (
            "The probe's own CPU time in the actor loop",
            _probe_share(distmem.load(home / "run").nodes[0].pid, _ACTOR_SECONDS),
        )


def _probe_share(pid: int | None, seconds: float) -> str:
    assert pid
    thread = probe_thread(pid)
    before = thread_cpu_seconds(pid, thread), cpu_seconds(pid)
    time.sleep(seconds)
    own, total = thread_cpu_seconds(pid, thread) - before[0], cpu_seconds(pid) - before[1]
    return f"{own / seconds:.3%} of a core, {own / total:.3%} of the process's"


def learner(home: Path) -> Rows:
    """The probe's thread and its hook are all that distmem adds to the learner."""
    command = [
        sys.executable,
        "-m",
        "programs.r2d2",
        f"--distmem_dir={home}/run",
        f"--workdir={home}",
        "--seconds=999",
    ]
    with running(command):
        while not (home / "run").exists() or not _steps(home):
            time.sleep(2)
        time.sleep(15)
        yield (
            "The probe's own CPU time in the R2D2 learner",
            _probe_share(distmem.load(home / "run").node("learner/0").pid, _LEARNER_SECONDS),
        )


def _steps(home: Path) -> bool:
    try:
        nodes = store.read(jobs.files_of(home / "run")[0], with_histories=False).nodes
    except distmem.DistmemError:
        return False
    return any("learner_step" in node.events for node in nodes.values())
