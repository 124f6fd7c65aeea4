"""Show a run live in the terminal, worst node first, until it ends or you press q.

Piped, it prints one plain table and returns.

example:
  distmem top runs/today
"""

from __future__ import annotations

import argparse
import contextlib
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from pathlib import Path

from distmem.commands import options as shared

_REFRESH_SECONDS = 2.0
_PIPED_WIDTH = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    shared.add_settings(parser, ("job", "limit_mb", "ignore"))


def execute(options: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.live import Live

    from distmem.recording.contents import Recording
    from distmem.report import source, top

    def read() -> list[Recording]:
        return source.read(options.run, shared.given_settings(options), with_histories=True)

    recordings = read()
    is_live = sys.stdout.isatty()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    console = (
        Console()
        if is_live
        else Console(color_system=None, force_terminal=False, width=_PIPED_WIDTH)
    )
    is_ascii = not is_live or not console.encoding.startswith("utf")
    if is_live:
        with Live(console=console, screen=True, auto_refresh=False) as live, _keys():
            while not all(recording.job.is_finished for recording in recordings):
                live.update(
                    top.render(recordings, console.width, console.height, is_ascii), refresh=True
                )
                if _wants_to_quit():
                    break
                recordings = read()
    console.print(
        top.render(recordings, console.width, console.height - 1 if is_live else None, is_ascii)
    )
    return 0


@contextlib.contextmanager
def _keys() -> Iterator[None]:
    """Keys arrive without Enter, and Ctrl-C is a way to leave."""
    with contextlib.ExitStack() as stack:
        if os.isatty(0):
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setcbreak(0)
        stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        yield


def _wants_to_quit() -> bool:
    if not os.isatty(0):
        time.sleep(_REFRESH_SECONDS)
        return False
    return bool(select.select([0], [], [], _REFRESH_SECONDS)[0]) and os.read(0, 1) in (b"q", b"")
