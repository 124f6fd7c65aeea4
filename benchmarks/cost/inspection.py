"""The longest pause that an inspection causes, and its budget on a huge heap."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import distmem
from benchmarks import environments
from benchmarks.cost.processes import Rows, watched

# A native leak gets the most stages: shallow looks, deep ones, tracemalloc and, if allowed, memray.
_JOB = """
import ctypes, gc, resource, time
{setup}
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
gc.collect()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
start = last = time.monotonic()
longest = leaked = 0
while last < start + 60:
    sum(range(2000))
    if leaked < (last - start) * 2**21:
        ctypes.memset(libc.malloc(65536), 1, 65536)
        leaked += 65536
    now = time.monotonic()
    longest, last = max(longest, now - last), now
extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before - leaked / 1024
others = time.process_time() - time.thread_time()
print(f"longest pause {{longest * 1e3:.0f}} ms, {{extra / 1024:.0f}} MiB at the peak,", end=" ")
print(f"{{others:.1f}} s of CPU")
"""
_HEAPS = {
    "with Acme imported": "import programs.r2d2.agent",
    "of 10 million objects": "heap = [[[[n / 2]] for n in range(25)] for _ in range(135_000)]",
}


def pauses(home: Path) -> Rows:
    for what, setup in _HEAPS.items():
        command = watched(home, sys.executable, "-c", _JOB.format(setup=setup))
        output = subprocess.check_output(
            command, text=True, stderr=subprocess.DEVNULL, env=environments.variables()
        )
        node = distmem.load(home / "run").nodes[0]
        yield (
            f"A whole inspection of a heap {what}",
            f"{output.strip()}; {node.mechanism}{', partial' * node.partial}",
        )
