"""Real jobs under distmem, and made-up recordings for what no test can wait for."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
import pytest

import distmem
from benchmarks import environments
from distmem.analysis.replay import judge
from distmem.collection.nodes import Node
from distmem.recording import jobs, store
from distmem.recording.traces import to_rows
from distmem.settings import Settings

MIB = 2**20
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
DISTMEM = [sys.executable, "-m", "distmem"]
# Defines turns(seconds), which ticks ten times a second however busy the machine is.
PRELUDE = """
import os, sys, time
MIB = 2**20
def turns(seconds):
    start = time.monotonic()
    for turn in range(int(seconds * 10)):
        time.sleep(max(start + turn / 10 - time.monotonic(), 0))
        yield turn
"""
LEAKING = """
history = []
for _ in turns({seconds}):
    history.append(b"x" * (MIB // 5))
"""

as_root = pytest.mark.skipif(
    subprocess.run("unshare --net --mount ip link", shell=True, capture_output=True).returncode
    != 0,
    reason="needs root and iproute2, for a namespace or another user",
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def script(directory, source, name="job.py"):
    path = directory / name
    path.write_text(PRELUDE + textwrap.dedent(source))
    return str(path)


def cli(*arguments, timeout=200, env=None, **options):
    return subprocess.run(
        [*DISTMEM, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=environments.variables(**(env or {})),
        **options,
    )


def watch(directory, source, *flags, python=sys.executable, **options):
    """Runs a script to its end. Returns the finished process and the report."""
    run = directory / "run"
    done = cli("run", "--dir", run, *flags, "--", python, script(directory, source), **options)
    return done, distmem.load(run)


@contextlib.contextmanager
def started(command, env=None, **options):
    """A process in a session of its own, which is ended with all below it."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    process = subprocess.Popen(
        list(map(str, command)),
        env=environments.variables(**(env or {})),
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_all([psutil.Process(process.pid), *psutil.Process(process.pid).children(True)])
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def watching(directory, source, *flags, **options):
    command = [*DISTMEM, "run", "--dir", directory / "run", *flags, "--", sys.executable]
    return started([*command, script(directory, source)], **options)


def kill_all(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def until(condition, seconds=90):
    """The condition's first true value."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with contextlib.suppress(distmem.DistmemError, KeyError, IndexError):
            if value := condition():
                return value
        time.sleep(0.3)
    raise AssertionError(f"still not true after {seconds} s")


def monitor_of(process):
    def find():
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(process.pid).children()
            return next(
                (c for c in children if "distmem.monitor.main" in " ".join(c.cmdline())), None
            )

    return until(find)


def recording_of(run):
    return store.read(jobs.files_of(run)[0])


def leaks(report):
    return [node.name for node in report.leaks]


def alarmed(report):
    return [alarm.node for alarm in report.alarms]


def judged(resident, live=None, step_seconds=1.0, **settings):
    """What the analysis finds in a series."""
    node = Node(1, "node", 0)
    resident = np.asarray(resident, float)
    live = np.full(len(resident), np.nan) if live is None else np.asarray(live, float)
    seconds = np.arange(len(resident)) * step_seconds
    return judge(node, *to_rows(1, seconds, resident, live), Settings(**settings))


def one_line_error(done, *words):
    assert done.returncode == 2, done.stderr
    assert done.stderr.count("\n") == 1, done.stderr
    for word in words:
        assert word in done.stderr


def environment(name):
    """Its Python, or a skip."""
    python = environments.existing(name)
    return (
        str(python) if python else pytest.skip(f"needs `python -m benchmarks.environments {name}`")
    )


@functools.cache
def python_of(version):
    found = subprocess.run(
        [environments.ROOT / "tools/find-python", version, "--installed"],
        capture_output=True,
        text=True,
    )
    return found.stdout.strip() or pytest.skip(f"needs Python {version}")
