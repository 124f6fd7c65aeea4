"""Say what the memory of a running process and its descendants is made of, now.

The job needs no distmem of its own, and is not paused. Nothing is recorded.

examples:
  distmem inspect 41027
  distmem inspect 41027 --format html > parts.html
"""

from __future__ import annotations

import argparse
import tempfile

from distmem.commands import options as shared
from distmem.monitor.handle import MonitorProcess
from distmem.settings import Settings

_TICK_SECONDS = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, metavar="PID")
    parser.add_argument("--format", choices=("text", "json", "html"), default="text")
    shared.add_settings(parser, ["limit_mb"])


def execute(options: argparse.Namespace) -> int:
    shared.check_process(options.pid)
    with tempfile.TemporaryDirectory() as home:
        settings = Settings(home, _TICK_SECONDS, **shared.given_settings(options))
        monitor = MonitorProcess(settings, "inspect", watch_pid=options.pid, is_quiet=True)
        try:
            from distmem.report import build, json, source, text  # While the monitor works.

            monitor.wait()
        finally:
            monitor.finish()
        recordings = source.read(monitor.path, {}, options.format == "html")
    if options.format == "html":
        from distmem.report import html

        shared.write(html.render(recordings))
    else:
        render = json.render if options.format == "json" else text.render_parts
        shared.write(render(build.report(recordings)))
    return 0
