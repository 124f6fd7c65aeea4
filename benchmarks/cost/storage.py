"""The size of long and wide recordings, and the time to report on them. All are simulated."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec

import distmem
from benchmarks import environments
from benchmarks.cost.processes import Rows
from benchmarks.simulation import simulate
from distmem import units
from distmem.recording import directory, store
from distmem.units import HOUR_SECONDS


def _report(run: Path, form: str) -> tuple[float, int, int]:
    """The best of three times, the size of the output, and the peak memory."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        command = [sys.executable, "-m", "distmem", "report", str(run), f"--format={form}"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=environments.variables()
        ) as process:
            assert process.stdout
            size = len(process.stdout.read())
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
        times.append(time.perf_counter() - started)
    return min(times), size, peak


def week(home: Path) -> Rows:
    hour = simulate(home / "hour", 64, HOUR_SECONDS)
    day, whole = (
        simulate(home / str(days), 64, days * 24 * HOUR_SECONDS, save_seconds=12) for days in (1, 7)
    )
    leaks = [node.name for node in distmem.load(whole).leaks]
    yield (
        "A week of 64 probed nodes on disk",
        f"{whole.stat().st_size / 1e6:.1f} MB; leaks found: {', '.join(leaks)}",
    )
    held = [
        sum(c.rows.nbytes for h in store.read(p).histories.values() for c in h.chunks)
        for p in (hour, day, whole)
    ]
    yield (
        "Its history in the monitor's memory after an hour, a day and the week",
        ", ".join(map(units.size, held)),
    )
    for form in ("text", "html"):
        (short, *_), (long, size, _) = _report(hour, form), _report(whole, form)
        yield (
            f"Reporting on that week as {form}",
            f"{long:.2f} s, {long / short:.2f} times an hour's; {size / 1e6:.2f} MB",
        )


def hosts(home: Path) -> Rows:
    path = simulate(home / "one", 100, HOUR_SECONDS)
    recording = store.read(path)
    for count in (1, 10, 100):
        run = directory.create(str(home / str(count)))
        for index in range(count):
            recording.job = msgspec.structs.replace(
                recording.job, host=f"host{index}", part=f"host{index}"
            )
            writer = store.Writer(directory.new_file(run, recording.job.host))
            writer.save(recording, recording.nodes)
            writer.close()
        seconds, _, peak = _report(run, "json")
        yield f"Merging {count} hosts of 100 nodes", f"{seconds:.2f} s, {units.size(peak)}"
        shutil.rmtree(run)
    sent = []
    simulate(
        home / "traffic",
        100,
        600,
        on_save=lambda rows: sent.append(sum(len(row[-1]) for row in rows)),
    )
    yield "Traffic from a host of 100 probed nodes", f"{units.size(sum(sent) / 600)}/s"
