"""The monitor's own CPU time and memory, at 1 Hz, with recording and analysis."""

from __future__ import annotations

import contextlib
import sys
import time
from pathlib import Path

import psutil

from benchmarks import environments
from benchmarks.cost.processes import Rows, cpu_seconds, monitor_of, running, watched
from distmem import units

_SETTLE_SECONDS, _SECONDS = 12, 45  # The span includes every node's first verdict.
# Each child wakes every second, and changes its resident size.
_PERL_TREE = """
for (2..{}) {{ last unless fork }}
while (1) {{ $a = "x" x (200_000 + rand 200_000); sleep 1; undef $a }}
"""
_PYTHON_TREE = """
import os, random, time
all(os.fork() for _ in range(63))
random.seed()
while True:
    batch = b"x" * random.randrange(4 * 2**20)
    time.sleep(0.5)
"""
_LARGE = """
import os, time
kept = b"x" * 10 * 2**30
{}
while True:
    time.sleep(0.1)
    batch = b"x" * 2**22
"""
_CHURN = """
import os, time
while True:
    for _ in range(5):
        if not os.fork():
            time.sleep(0.5)
            os._exit(0)
    time.sleep(0.05)
    while os.waitpid(-1, os.WNOHANG)[0]: pass
"""


def _shares(groups: dict[str, list[int]], seconds: float = _SECONDS) -> dict[str, float]:
    time.sleep(_SETTLE_SECONDS)
    before = {name: sum(map(cpu_seconds, pids)) for name, pids in groups.items()}
    time.sleep(seconds)
    return {
        name: (sum(map(cpu_seconds, pids)) - before[name]) / seconds
        for name, pids in groups.items()
    }


def beside_peers(home: Path) -> Rows:
    """All three watch the same tree at the same time."""
    peers = Path(environments.python("peers")).parent
    for count in (64, 1000):
        with contextlib.ExitStack() as stack:
            job = stack.enter_context(
                running(watched(home, "perl", "-e", _PERL_TREE.format(count)))
            )
            time.sleep(2)
            root = str(next(child.pid for child in job.children() if child.name() == "perl"))
            mprof = [
                f"{peers}/mprof",
                "attach",
                "--multiprocess",
                "-T1",
                f"-o{home}/m.dat",
                "-t999",
                root,
            ]
            psrecord = [
                f"{peers}/psrecord",
                root,
                "--include-children",
                "--interval=1",
                f"--log={home}/p.log",
            ]
            groups = {"distmem": [job.pid, monitor_of(job).pid]}
            groups.update(
                {
                    n: [stack.enter_context(running(c)).pid]
                    for n, c in (("mprof", mprof), ("psrecord", psrecord))
                }
            )
            shares = _shares(groups)
        ratio = shares["distmem"] / min(shares["mprof"], shares["psrecord"])
        figures = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
        yield (
            f"Share of a core at {count:,} processes",
            f"{figures}: {ratio:.2f} of the better peer",
        )


def alone(home: Path) -> Rows:
    for what, source, seconds in (
        ("64 probed Python processes", _PYTHON_TREE, _SECONDS),
        ("one process of 10 GiB", _LARGE.format(""), _SECONDS),
        ("one that forks, over 2 minutes", _LARGE.format("os.fork()"), 120),
    ):
        with running(watched(home, sys.executable, "-c", source)) as job:
            monitor = monitor_of(job)
            share = _shares({"distmem": [job.pid, monitor.pid]}, seconds)["distmem"]
            yield (
                f"The monitor with {what}",
                f"{share:.2%} of a core, {units.size(monitor.memory_info().rss)}",
            )


def churn(home: Path) -> Rows:
    """About as many workers come and go as in a week of one every minute."""
    with running(watched(home, sys.executable, "-c", _CHURN, flags=["--interval_secs=0.1"])) as job:
        monitor: psutil.Process = monitor_of(job)
        sizes = []
        for _ in range(4):
            time.sleep(25)
            sizes.append(units.size(monitor.memory_info().rss))
    yield (
        "The monitor's memory every 25 s, as up to 100 probed workers a second come and go",
        ", ".join(sizes),
    )
