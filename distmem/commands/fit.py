"""Say whether a job fits at another scale, from one short run of it.

Its buffers are taken to be full. The limit is the run's, unless --limit_mb gives another.

examples:
  distmem fit runs/trial --count actor=64 --limit_mb 32000
  distmem fit runs/trial --capacity 1000000 --parameters 50e6 --format json
"""

from __future__ import annotations

import argparse
from pathlib import Path

from distmem.commands import options as shared

_MAX_NUMBER = 1e15


def _whole(text: str) -> int:
    number = shared.positive(text.replace(",", ""))
    if number != int(number) or number > _MAX_NUMBER:
        raise argparse.ArgumentTypeError(f"must be a whole number up to 1e15, not {text!r}")
    return int(number)


def _count(text: str) -> tuple[str, int]:
    group, _, number = text.rpartition("=")
    if not group.strip():
        raise argparse.ArgumentTypeError(f"must be GROUP=N, as in actor=64, not {text!r}")
    return group.strip().rstrip("/"), 0 if number.strip() == "0" else _whole(number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument(
        "--count",
        type=_count,
        action="append",
        metavar="GROUP=N",
        help="How many nodes a group would have. Give it once for each group.",
    )
    parser.add_argument("--capacity", type=_whole, help="Of the job's largest buffer, in items.")
    parser.add_argument("--parameters", type=_whole, help="The model's parameter count.")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    shared.add_settings(parser, ("limit_mb", "job"))
    shared.add_limit_gate(parser)


def execute(options: argparse.Namespace) -> int:
    from distmem.report import build, json, projection, source

    recordings = source.read(options.run, shared.given_settings(options), with_histories=False)
    report = build.report(recordings)
    others = sum(host.used_bytes or 0 for host in report.hosts) - sum(
        (each.job.footprint_bytes or 0) + each.job.library_bytes for each in recordings
    )
    others = 0 if report.hosts[0].limit_source == "limit_mb" else others
    counts = dict(options.count or ())
    result = projection.project(report, others, counts, options.capacity, options.parameters)
    shared.write(json.render(result) if options.format == "json" else projection.as_text(result))
    return shared.LIMIT_STATUS if options.fail_on_limit and result.fits is False else 0
