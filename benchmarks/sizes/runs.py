"""Runs a job under distmem, and collects its report and the truths that it printed."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import distmem
from benchmarks import environments
from distmem.report.model import NodeReport, Report

OUTPUT = environments.OUTPUT / "sizes"
_TIMEOUT_SECONDS = 300  # Several times what a job takes, so only a hang reaches it.
_MAKING_ENVIRONMENT = threading.Lock()


class Run(NamedTuple):
    report: Report
    truths: list[dict[str, Any]]

    def told(self, key: str) -> list[dict[str, Any]]:
        found = [truth for truth in self.truths if key in truth]
        if not found:
            raise LookupError(f"the job never told its {key}; see its log")
        return found

    def node(self, truth: dict[str, Any]) -> NodeReport:
        """The node that a truth is about, or an empty one if the report lacks it."""
        for node in (n for top in self.report.nodes for n in (top, *top.children)):
            if node.name == truth["node"] if "node" in truth else node.pid == truth["pid"]:
                return node
        return NodeReport("unreported", None, None, "undecided")


def python(needs_frameworks: bool) -> str:
    with _MAKING_ENVIRONMENT:
        return environments.python("frameworks") if needs_frameworks else sys.executable


def job(function: str, *arguments: object) -> list[str]:
    """The command for a function in the package `jobs`. Its name says if it needs a framework."""
    interpreter = python(needs_frameworks=bool(re.search("torch|jax", function)))
    return [interpreter, "-m", "benchmarks.sizes.jobs", function, *map(str, arguments)]


def directory(name: str) -> Path:
    return OUTPUT / name / "run"


def watch(name: str, command: Sequence[str], prefix: Sequence[str] = ()) -> Run:
    monitor = [sys.executable, "-m", "distmem", "run", f"--dir={directory(name)}", "--"]
    return _run(name, [*prefix, *monitor, *command], _TIMEOUT_SECONDS)


def launch(name: str, module: str, *arguments: str, seconds: float = 0) -> Run:
    """For a Launchpad program, which adds the monitor itself. Acme writes under HOME."""
    command = [sys.executable, "-m", module, *arguments, f"--distmem_dir={directory(name)}"]
    return _run(name, command, seconds + _TIMEOUT_SECONDS, HOME=str(OUTPUT / name))


def _run(name: str, command: list[str], timeout_seconds: float, **variables: str) -> Run:
    shutil.rmtree(OUTPUT / name, ignore_errors=True)
    (OUTPUT / name).mkdir(parents=True)
    process = subprocess.Popen(
        command,
        cwd=environments.ROOT,
        env=environments.variables(HF_HUB_OFFLINE="1", JAX_PLATFORMS="cpu", **variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,  # Its end waits for a monitor that outlives the launcher.
        stderr=subprocess.STDOUT,
    )
    try:
        output, _ = process.communicate(timeout=timeout_seconds)
    except subprocess.TimeoutExpired as expired:
        (OUTPUT / name / "log").write_bytes(expired.output or b"")
        _kill_tree(process)
        raise
    (OUTPUT / name / "log").write_bytes(output)
    truths = [json.loads(line)["truth"] for line in re.findall(rb'\{"truth": .*\}', output)]
    return Run(distmem.load(directory(name)), truths)


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()
