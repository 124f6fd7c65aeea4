"""Starting jobs and reading their CPU clocks."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks import environments

Rows = Iterator[tuple[str, str]]


def watched(home: Path, *command: str, flags: Sequence[str] = ()) -> list[str]:
    return [sys.executable, "-m", "distmem", "run", f"--dir={home}/run", *flags, "--", *command]


@contextlib.contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator[psutil.Popen]:
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    process = psutil.Popen(command, env=environments.variables(), **options)
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def monitor_of(process: psutil.Process) -> psutil.Process:
    while True:
        for child in process.children():
            with contextlib.suppress(psutil.Error):
                if "distmem.monitor.main" in " ".join(child.cmdline()):
                    return child
        time.sleep(0.2)
