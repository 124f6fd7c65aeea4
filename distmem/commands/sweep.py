"""Fit a job's peak, parts and growth against the parameter count over several model sizes.

It runs a command once for each size, with {size} replaced, or it takes finished runs. A command
that calls add_monitor itself also gets {dir}, for its --distmem_dir.

examples:
  distmem sweep --sizes 128,256,512 --predict_size 2048 -- python train.py --width {size}
  distmem sweep --sizes 128,256,512 -- python r2d2.py --lstm_size {size} --distmem_dir {dir}
  distmem sweep runs/small runs/medium runs/large --predict_parameters 50e6
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from pathlib import Path

import distmem
from distmem import terminal, units
from distmem.commands import options as shared
from distmem.errors import DistmemError
from distmem.recording import directory

_PROGRESS_SECONDS = 15
_EXTRAPOLATION = 2  # With no size to predict, twice the largest model.


def _sizes(text: str) -> list[str]:
    sizes = [size.strip() for size in text.split(",") if size.strip()]
    if len(set(sizes)) < 2:
        raise argparse.ArgumentTypeError("needs several sizes, as in 128,256,512")
    return sizes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="RUN ... | -- COMMAND")
    parser.add_argument("--sizes", type=_sizes, help="What to put for {size}, separated by commas.")
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--predict_size", type=shared.positive, help="A size not yet run, like those in --sizes."
    )
    target.add_argument(
        "--predict_parameters", type=shared.positive, help="A parameter count not yet run."
    )
    parser.add_argument("--format", choices=("text", "json", "html"), default="text")
    shared.add_settings(parser, ("dir", "min_growth_mb", "min_rate_mb_per_hour", "limit_mb"))


def execute(options: argparse.Namespace) -> int:
    from distmem.report import pages, scaling, sweep

    settings = shared.given_settings(options)
    given_home = settings.pop("dir", None)
    _check(options)
    home = directory.create(given_home) if options.sizes else None
    runs = (
        _run_all(options.words, options.sizes, home, settings)
        if home
        else list(map(Path, options.words))
    )
    reports = [distmem.load(run, **({} if home else settings)) for run in runs]
    counts = [scaling.parameter_count(report) or 0 for report in reports]
    if not all(counts):
        raise DistmemError(
            f"{runs[counts.index(0)]} has no parameter count: call "
            "distmem.track_parameters in the job"
        )
    target = options.predict_parameters or _EXTRAPOLATION * max(counts)
    if options.predict_size:
        target = max(
            scaling.parameters_at(options.predict_size, list(map(float, options.sizes)), counts), 1
        )
    fits = scaling.fit_all(reports, target)
    render = {"text": sweep.as_text, "json": sweep.as_json, "html": sweep.as_html}[options.format]
    shared.write(render(fits))
    if options.format != "html":
        page = (
            home or directory.create(given_home)
        ) / f"sweep-{time.strftime('%Y%m%d-%H%M%S')}.html"
        terminal.say(f"plots: {pages.write(page, sweep.as_html(fits))}")
    return 0


def _check(options: argparse.Namespace) -> None:
    has_size = any("{size}" in word for word in options.words)
    if options.sizes and not has_size:
        raise DistmemError("with --sizes, sweep needs a command that has {size} in it, after --")
    if not options.sizes and (has_size or len(options.words) < 2):
        raise DistmemError(
            "sweep needs --sizes and a command, or several finished runs (see `distmem "
            "sweep --help`)"
        )
    if options.predict_size:
        try:
            list(map(shared.positive, options.sizes or [""]))
        except argparse.ArgumentTypeError:
            raise DistmemError(
                "--predict_size needs --sizes that are numbers; else use --predict_parameters"
            ) from None


def _run_all(
    command: list[str], sizes: list[str], home: Path, settings: dict[str, object]
) -> list[Path]:
    runs = []
    monitors_itself = any("{dir}" in word for word in command)
    for place, size in enumerate(sizes, 1):
        run = directory.create(str(home / f"{place}-size-{size.replace('/', '_')}"))
        words = [word.replace("{size}", size).replace("{dir}", str(run)) for word in command]
        if monitors_itself:
            words += [f"--distmem_{name}={value}" for name, value in settings.items()]
        else:
            flags = [f"--{name}={value}" for name, value in {**settings, "dir": run}.items()]
            words = [sys.executable, "-m", "distmem", "run", *flags, "--", *words]
        _run(words, run, f"size {size} ({place} of {len(sizes)})")
        runs.append(run)
    return runs


def _run(words: list[str], run: Path, title: str) -> None:
    log, started = run / "output.log", time.monotonic()
    terminal.say(f"{title}: running, with its output in {log}")
    try:
        with open(log, "ab") as output:
            job = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    except OSError as error:
        raise DistmemError(f"cannot run {words[0]}: {error.strerror}") from None
    while job.poll() is None:
        try:
            job.wait(_PROGRESS_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        try:
            summary = distmem.load(run).summary
        except DistmemError:
            summary = "nothing recorded yet"
        terminal.say(f"{title}, {units.duration(time.monotonic() - started)}: {summary}")
    # A run that the leak ended, or that Launchpad had to kill as it stopped, is still evidence.
    if job.returncode:
        ending = f"{title} ended with status {job.returncode}: see {log}"
        nodes = distmem.load(run).nodes if any(run.glob(f"*{directory.SUFFIX}")) else []
        if not any(node.parameter_count and node.verdict != "undecided" for node in nodes):
            raise DistmemError(ending)
        terminal.say(ending)
