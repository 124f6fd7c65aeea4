"""Runs the cases under distmem with its default settings, and notes what it said as they ran."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

import psutil

from benchmarks import environments
from benchmarks.accuracy.cases import LIMIT_MB, Case
from distmem import DistmemError, load
from distmem.report import json as json_report

_SNAPSHOT_SECONDS = 10


def record_all(cases: Sequence[Case], home: Path, at_once: int, is_watched: bool) -> None:
    """Skips the cases that `home` already has. A watched job starts without distmem."""
    waiting = [case for case in cases if not (home / case.name / "case.json").exists()]
    with futures.ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda case: _record(case, home / case.name, is_watched), waiting))


def _record(case: Case, directory: Path, is_watched: bool) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    distmem, flags = (
        [sys.executable, "-m", "distmem"],
        [f"--dir={directory}", f"--limit_mb={LIMIT_MB}"],
    )
    command = case.command if is_watched else [*distmem, "run", *flags, "--", *case.command]
    if case.kind.startswith("r2d2"):
        own = ["--nomonitor"] if is_watched else [f"--distmem_{flag[2:]}" for flag in flags]
        command = [*case.command, *own, f"--workdir={directory}/work"]
    snapshots = []
    names: dict[int, str] = {}
    with open(directory / "log", "w") as log:
        job = subprocess.Popen(
            command, env=environments.variables(**case.variables), stdout=log, stderr=log
        )
        watch = [*distmem, "watch", str(job.pid), *flags]
        last = (
            subprocess.Popen(watch, env=environments.variables(), stderr=log) if is_watched else job
        )
        while last.poll() is None:
            try:
                last.wait(_SNAPSHOT_SECONDS)
            except subprocess.TimeoutExpired:
                pass
            names.update(_launchpad_names(job.pid) if is_watched else {})
            try:
                snapshots.append(json.loads(json_report.render(load(directory))))
            except DistmemError:  # Not saved yet.
                continue
    if job.wait():
        print(f"{case.name} exited with {job.returncode}: see {directory}/log", file=sys.stderr)
    for page in directory.glob("*.html"):
        page.unlink()
    for node in (node for snapshot in snapshots for node in snapshot["nodes"]):
        node["name"] = names.get(node["pid"], node["name"])
    (directory / "snapshots.json").write_text(json.dumps(snapshots))
    (directory / "case.json").write_text(json.dumps(dataclasses.asdict(case)))


def _launchpad_names(launcher: int) -> dict[int, str]:
    """Without add_monitor distmem knows no node's name, so the truth is taken from its log's."""
    found = {}
    with contextlib.suppress(psutil.Error, OSError):
        for child in psutil.Process(launcher).children():
            found[child.pid] = os.readlink(f"/proc/{child.pid}/fd/1").partition("/work/logs/")[2]
    return {pid: name for pid, name in found.items() if name}
