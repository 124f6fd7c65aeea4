"""Watch a command and all its descendants, unchanged.

Its input, output, signals and exit status pass through. distmem writes to standard error only.

examples:
  distmem run -- python train.py --steps 1000000
  distmem run --dir runs/ci --fail_on_leak -- python smoke_test.py
"""

from __future__ import annotations

import argparse
import os
import signal

import distmem
from distmem import terminal
from distmem.commands import options as shared
from distmem.errors import DistmemError
from distmem.monitor.handle import MonitorProcess
from distmem.settings import Settings
from distmem.supervisor import Supervisor, die_of, find_program

_GLANCE_SECONDS = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_settings(parser)
    shared.add_gate(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def execute(options: argparse.Namespace) -> int:
    command = shared.command(options)
    if not command:
        raise DistmemError("run needs a command, as in: distmem run -- python train.py")
    try:
        find_program(command[0])
        with Supervisor() as supervisor:
            monitor = MonitorProcess(Settings(**shared.given_settings(options)), "run")
            status = None
            try:
                # On a cold or busy machine, a short job would be over before anyone had looked.
                while not monitor.wait_for_start(_GLANCE_SECONDS) and not supervisor.has_signal:
                    pass
                monitor.started(
                    supervisor.start(command, {**os.environ, **monitor.probe_environment()})
                )
                status = supervisor.wait()
            finally:
                monitor.finish(_fate(status or 0), supervisor.peak_bytes)
    except OSError as error:
        terminal.say(f"cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    if status < 0:
        return die_of(-status)
    if status or not shared.has_gate(options):
        return status
    return shared.gate(distmem.load(monitor.path), options)


def _fate(status: int) -> str | None:
    if status < 0:
        names = {number.value: number.name for number in signal.Signals}
        return f"killed by {names.get(-status, f'signal {-status}')}"
    return f"exit status {status}" if status else None
