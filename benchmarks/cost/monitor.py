"""The monitor's own CPU time and memory, at 1 Hz, with recording and analysis."""

from __future__ import annotations

import contextlib
import sys
import time
from pathlib import Path

import psutil

from benchmarks import environments
from benchmarks.cost.processes import Rows, monitor_of, running, watched
from distmem import units
from distmem.collection.processes import procfs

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
    {}
    time.sleep(0.5)
"""
_TREES = {
    "64 idle Python processes": [sys.executable, "-c", _PYTHON_TREE.format("pass")],
    "64 Python processes that allocate": [
        *(sys.executable, "-c"),
        _PYTHON_TREE.format('batch = b"x" * random.randrange(4 * 2**20)'),
    ],
    "1,000 Perl processes": ["perl", "-e", _PERL_TREE.format(1000)],
}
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


def _cpu_seconds(pid: int) -> float:
    """With the snapshots, which are its children's work."""
    times = psutil.Process(pid).cpu_times()
    return procfs.cpu_seconds(pid) + times.children_user + times.children_system


def _shares(groups: dict[str, list[int]], seconds: float = _SECONDS) -> dict[str, float]:
    time.sleep(_SETTLE_SECONDS)
    before = {name: sum(map(_cpu_seconds, pids)) for name, pids in groups.items()}
    time.sleep(seconds)
    return {
        name: (sum(map(_cpu_seconds, pids)) - before[name]) / seconds
        for name, pids in groups.items()
    }


def _beside_peers(home: Path, root: int, own: list[int]) -> str:
    """All three watch the same tree at the same time. The probes have no thread to count."""
    peers = Path(environments.python("peers")).parent
    commands = {
        "mprof": ["attach", "--multiprocess", "-T1", f"-o{home}/m.dat", "-t999", str(root)],
        "psrecord": [str(root), "--include-children", "--interval=1", f"--log={home}/p.log"],
    }
    with contextlib.ExitStack() as stack:
        groups = {
            name: [stack.enter_context(running([f"{peers}/{name}", *words])).pid]
            for name, words in commands.items()
        }
        shares = _shares({"distmem": own, **groups})
    figures = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
    return f"{figures}: {shares['distmem'] / shares['mprof']:.2f} of mprof"


def beside_peers(home: Path) -> Rows:
    for what, command in _TREES.items():
        with running(watched(home, *command)) as job:
            time.sleep(2)
            root = next(child for child in job.children() if child.cmdline() == command)
            monitor = monitor_of(job)
            shares = _beside_peers(home, root.pid, [job.pid, monitor.pid])
            yield f"Share of a core at {what}", f"{shares}; {units.size(monitor.memory_info().rss)}"


def r2d2(home: Path) -> Rows:
    """From its second minute, while replay fills."""
    flags = [f"--distmem_dir={home}/run", f"--workdir={home}", "--seconds=999"]
    with running([sys.executable, "-m", "programs.r2d2", *flags]) as job:
        time.sleep(60)
        yield "Share of a core on R2D2", _beside_peers(home, job.pid, [monitor_of(job).pid])


def alone(home: Path) -> Rows:
    for what, source, seconds in (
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
        "The monitor's memory every 25 s, as up to 100 workers a second come and go",
        ", ".join(sizes),
    )
