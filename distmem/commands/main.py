"""`distmem`: takes arguments, returns an exit status, and answers a mistake in one line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import distmem
from distmem import terminal
from distmem.commands import fit, inspect, report, run, sweep, top, watch
from distmem.errors import DistmemError

_COMMANDS = {
    "run": run,
    "watch": watch,
    "inspect": inspect,
    "top": top,
    "report": report,
    "fit": fit,
    "sweep": sweep,
}
_MISTAKE = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DistmemError(f"{message} (see `{self.prog} --help`)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="distmem",
        description="The memory monitor for distributed training.",
        epilog="example: distmem run -- python train.py",
    )
    parser.add_argument("--version", action="version", version=f"distmem {distmem.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        description, _, examples = (module.__doc__ or "").partition("\n\nexample")
        command = commands.add_parser(
            name,
            help=description.splitlines()[0],
            description=description,
            epilog="example" + examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    try:
        options = parser.parse_args(arguments)
        status: int = options.execute(options)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except DistmemError as error:
        terminal.say(str(error))
        return _MISTAKE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
