"""What snapshots cost: the job's longest stall and its memory, and the monitor's CPU and memory."""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import distmem
from benchmarks import environments
from benchmarks.cost.processes import Rows, monitor_of, running, watched
from distmem import units
from distmem.collection.processes import procfs
from distmem.reader import snapshot
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.memory import Memory
from distmem.reader.records import Request, Snapshot
from distmem.recording import jobs, store

_REPEATS = 5
_ACME = "import programs.r2d2.agent"
_RECORDS = "heap = [{'id': n + 1000, 'reward': n / 3, 'tag': str(n)} for n in range(1_000_000)]"
_HEAPS = {
    "with Acme imported": _ACME,
    "of 10 million objects": "heap = [[[[n / 2]] for n in range(25)] for _ in range(135_000)]",
    "with 1.5 million holes": "heap = [bytes(490) for _ in range(3_000_000)]; del heap[::2]",
    "with a cache of 3 million entries": (
        "import functools; f = functools.lru_cache(3_000_000)(abs); list(map(f, range(3_000_000)))"
    ),
}
# A native leak gets the most snapshots. Time spent waiting for a core is the machine's doing.
_LEAKING = """
import ctypes, gc, time
gc.disable()
{setup}
libc, waits = ctypes.CDLL(None), open("/proc/thread-self/schedstat", "rb", 0)
libc.malloc.restype = ctypes.c_void_p
def clock():
    while True:
        before, now, after = waited(), time.monotonic(), waited()
        if before == after:
            return now - after
def waited():
    waits.seek(0)
    return int(waits.read().split()[1]) / 1e9
start, last = time.monotonic(), clock()
longest = leaked = 0
while time.monotonic() < start + 60:
    time.sleep(0.001)
    if leaked < (time.monotonic() - start) * 2**21:
        ctypes.memset(libc.malloc(65536), 1, 65536)
        leaked += 65536
    now = clock()
    longest, last = max(longest, now - last), now
print(longest, flush=True)
"""
_GUPPY = """
import time, guppy
heapy = guppy.hpy()
heapy.setrelheap()
{setup}
started = time.process_time()
size = heapy.heap().size
print(size, time.process_time() - started, flush=True)
input()
"""


def stalls(home: Path) -> Rows:
    """Each job also runs alone at the same time, to show what the machine itself causes."""
    for what, setup in _HEAPS.items():
        plain = [sys.executable, "-c", _LEAKING.format(setup=setup)]
        with (
            running(watched(home, *plain), stdout=subprocess.PIPE) as job,
            running(plain, stdout=subprocess.PIPE) as alone,
        ):
            monitor, peak = monitor_of(job), 0
            while job.poll() is None:
                with contextlib.suppress(psutil.Error):
                    family = [monitor, *monitor.children()]
                    peak = max(peak, sum(each.memory_full_info().pss for each in family))
                time.sleep(0.1)
            longest = [float(each.stdout.readline()) * 1e3 for each in (job, alone)]
        taken = store.read(jobs.files_of(home / "run")[0]).snapshots.of(1)
        yield (
            f"A native leak in a heap {what}",
            f"longest step {longest[0]:.1f} ms, against {longest[1]:.1f} ms alone; the monitor "
            f"peaks at {units.size(peak)}; {len(taken)} snapshots, "
            f"{sum(each.is_partial for each in taken)} partial; "
            f"{distmem.load(home / 'run').nodes[0].mechanism}",
        )


@contextlib.contextmanager
def _waiting(python: str, source: str) -> Iterator[tuple[int, list[bytes]]]:
    with running([python, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        yield job.pid, job.stdout.readline().split()


def _take(pid: int, request: Request) -> tuple[float, Snapshot]:
    """The median CPU time, each with a reader that knows nothing yet."""
    taken = []
    for _ in range(_REPEATS):
        with contextlib.closing(Memory(pid)) as memory:
            taken.append(snapshot.take(memory, Interpreter(memory), request, 0))
    return statistics.median(each.cpu_seconds for each in taken), taken[-1]


def _footprint(pid: int) -> int:
    status = procfs.read(f"/proc/{pid}/status")
    return 1024 * sum(procfs.figure(status, label) for label in (b"VmRSS:", b"VmPTE:"))


def snapshots(home: Path) -> Rows:
    with _waiting(sys.executable, f"{_ACME}; print(flush=True); input()") as (pid, _):
        before = _footprint(pid)
        for what, request in {
            "the job's own variables": Request(),
            "every object": Request(is_deep=True),
            "every object and malloc's blocks": Request(is_deep=True, with_blocks=True),
        }.items():
            seconds, taken = _take(pid, request)
            state = "partial" if taken.is_partial else "complete"
            yield f"A snapshot with Acme imported, of {what}", f"{seconds:.2f} s of CPU, {state}"
        yield "Memory that those took in the job", units.size(_footprint(pid) - before)
    with _waiting(environments.python("peers"), _GUPPY.format(setup=_RECORDS)) as (pid, said):
        seconds, taken = _take(pid, Request(is_deep=True, with_blocks=True))
        size = next(path.bytes for path in taken.paths if path.label == "heap")
        yield (
            "The fullest snapshot of 4 million objects",
            f"{seconds:.2f} s of CPU, {seconds / float(said[1]):.2f} of guppy3's; "
            f"the size differs by {size / int(said[0]) - 1:+.1%}",
        )
