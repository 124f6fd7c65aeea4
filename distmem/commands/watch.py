"""Watch a running process and its descendants, until they end or Ctrl-C.

The job needs no distmem of its own. To name what holds the memory, distmem must be allowed to read
it, and says how where it is not.

example:
  distmem watch 41027 --dir runs/today
"""

from __future__ import annotations

import argparse
import contextlib
import signal

from distmem.commands import options as shared
from distmem.monitor.handle import MonitorProcess
from distmem.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, metavar="PID")
    shared.add_settings(parser)


def execute(options: argparse.Namespace) -> int:
    shared.check_process(options.pid)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    monitor = MonitorProcess(
        Settings(**shared.given_settings(options)), "watch", watch_pid=options.pid
    )
    with contextlib.suppress(KeyboardInterrupt):
        monitor.wait()
    monitor.finish()
    return 0
