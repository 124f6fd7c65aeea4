"""The flags that commands share: the settings, and the gate for CI."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import sys
from collections.abc import Iterable
from typing import Any

from distmem import settings, terminal
from distmem.errors import DistmemError
from distmem.report.model import Report

LEAK_STATUS, TOO_SHORT_STATUS, LIMIT_STATUS = 3, 4, 5
OF_A_REPORT = ("job", "min_growth_mb", "min_rate_mb_per_hour", "limit_mb", "ignore")


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str] = settings.FIELDS) -> None:
    for name in names:
        field = settings.FIELDS[name]
        default = f" Default: {field.default}." if field.default else ""
        parser.add_argument(
            f"--{name}",
            type=functools.partial(_parse, name),
            action="extend" if isinstance(field.default, tuple) else "store",
            help=field.metadata["help"] + default,
        )


def positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")


def check_process(pid: int) -> None:
    import psutil

    try:
        if not psutil.Process(pid).memory_info().vms:
            raise DistmemError(f"process {pid} has ended, or is the kernel's")
    except psutil.AccessDenied:
        raise DistmemError(f"process {pid} may not be read") from None
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        raise DistmemError(f"there is no process {pid}") from None


def write(output: str) -> None:
    sys.stdout.buffer.write(output.encode(errors="backslashreplace"))
    sys.stdout.flush()


def _parse(name: str, text: str) -> Any:
    try:
        return settings.parse(name, text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    return settings.checked({name: getattr(options, name, None) for name in settings.FIELDS})


def command(options: argparse.Namespace) -> list[str]:
    words: list[str] = options.command
    return words[1:] if words[:1] == ["--"] else words


def add_gate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail_on_leak",
        action="store_true",
        help=(
            f"Exit with {LEAK_STATUS} on a leak, and with {TOO_SHORT_STATUS} if the run is "
            "too short to judge."
        ),
    )
    add_limit_gate(parser)


def add_limit_gate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail_on_limit",
        action="store_true",
        help=f"Exit with {LIMIT_STATUS} if the job passed its limit or will not fit.",
    )


def has_gate(options: argparse.Namespace) -> bool:
    return bool(options.fail_on_leak or options.fail_on_limit)


def gate(report: Report, options: argparse.Namespace) -> int:
    if options.fail_on_leak and report.leaks:
        terminal.say(f"failing, since {report.leaks[0].name} leaks")
        return LEAK_STATUS
    if options.fail_on_limit and report.fits is False:
        terminal.say("failing, since the job does not fit its limit")
        return LIMIT_STATUS
    return _too_short(report) if options.fail_on_leak else 0


def _too_short(report: Report) -> int:
    # A helper that lived for a moment is no reason to fail. A node that grew to the end is.
    unjudged = [
        node
        for node in report.nodes
        if node.verdict == "undecided" and node.watched_seconds >= report.seconds / 2
    ]
    if unjudged or all(node.verdict == "undecided" for node in report.nodes):
        name = unjudged[0].name if unjudged else "any node"
        terminal.say(
            f"failing, since the run was too short to judge {name}: run it for a minute or more"
        )
        return TOO_SHORT_STATUS
    return 0
