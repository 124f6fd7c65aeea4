"""Show a run live in the terminal, worst node first, until it ends or you press q.

Arrows, j and k, or the page keys choose a node, and Enter shows all that is known of it. Once you
have chosen one, the view outlasts the run. Piped, it prints one plain table and returns.

example:
  distmem top runs/today
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from distmem.commands import keys
from distmem.commands import options as shared

if TYPE_CHECKING:
    from rich.console import Console

    from distmem.report.model import Report
    from distmem.report.node_chart import Origins
    from distmem.report.top import Screen

_REFRESH_SECONDS = 2.0
_POLL_SECONDS = 0.2  # How soon a new report or a new window size is drawn.
_PIPED_WIDTH = 120


class _Run(NamedTuple):
    report: Report
    origins: Origins
    is_finished: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--stay", action="store_true", help="stay open when the run has ended")
    shared.add_settings(parser, ("job", "limit_mb", "ignore"))


def execute(options: argparse.Namespace) -> int:
    from rich.console import Console

    from distmem.report import build, source, top

    def read() -> _Run:
        recordings = source.read(options.run, shared.given_settings(options), with_histories=True)
        is_finished = all(recording.job.is_finished for recording in recordings)
        return _Run(*build.with_origins(recordings), is_finished)

    run = read()
    is_live = sys.stdout.isatty()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    console = (
        Console()
        if is_live
        else Console(color_system=None, force_terminal=False, width=_PIPED_WIDTH)
    )
    is_ascii = not is_live or not console.encoding.startswith("utf")
    screen = top.Screen(run.report, run.origins, is_ascii)
    stays = options.stay and os.isatty(0)
    if is_live and (stays or not run.is_finished):
        _follow(screen, console, read, run.is_finished, stays)
    console.print(screen.still(console.width, console.height - 1 if is_live else None))
    return 0


def _follow(
    screen: Screen, console: Console, read: Callable[[], _Run], is_finished: bool, stays: bool
) -> None:
    """A large run takes seconds to read, so a thread reads it while the keys are answered."""
    from concurrent.futures import Future, ThreadPoolExecutor

    from rich.live import Live

    reading: Future[_Run] | None = None
    due = time.monotonic() + _REFRESH_SECONDS
    drawn_size = None
    live = Live(console=console, screen=True, auto_refresh=False)
    with ThreadPoolExecutor(1) as reader, live, keys.unbuffered():
        while not is_finished or stays or screen.is_in_use:
            if drawn_size != console.size:
                drawn_size = console.size
                live.update(screen.live(*drawn_size), refresh=True)
            for key in keys.pressed(_POLL_SECONDS):
                if key == "quit":
                    return
                screen.press(key)
                drawn_size = None
            if reading and reading.done():
                report, origins, is_finished = reading.result()
                screen.update(report, origins)
                reading, drawn_size, due = None, None, time.monotonic() + _REFRESH_SECONDS
            elif not reading and not is_finished and time.monotonic() >= due:
                reading = reader.submit(read)
