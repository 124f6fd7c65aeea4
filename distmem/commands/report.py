"""Print the report of a run, during it or after, or of an mprof, psrecord or CSV trace.

With a threshold, the run is judged afresh.

examples:
  distmem report runs/today
  distmem report runs/today --format html > report.html
  distmem report mprofile_20270102.dat --limit_mb 16000
"""

from __future__ import annotations

import argparse
from pathlib import Path

from distmem.commands import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN_OR_TRACE")
    parser.add_argument("--format", choices=("text", "json", "html"), default="text")
    shared.add_settings(parser, shared.OF_A_REPORT)
    shared.add_gate(parser)


def execute(options: argparse.Namespace) -> int:
    from distmem.report import build, json, source, text

    recordings = source.read(options.run, shared.given_settings(options), options.format == "html")
    report = build.report(recordings)
    if options.format == "html":
        from distmem.report import html

        output = html.render(recordings)
    else:
        output = (json if options.format == "json" else text).render(report)
    shared.write(output)
    return shared.gate(report, options)
