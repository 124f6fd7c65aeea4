"""Records the cases, tunes each baseline on one set of seeds, and scores everything on another.

    .venv/bin/python -m benchmarks.environments torch
    tools/offline .venv/bin/python -m benchmarks.accuracy

It takes about 30 minutes on 2 cores, and needs perl, tcmalloc and jemalloc. Cases already in the
output folder are not recorded again.
"""

from __future__ import annotations

import argparse
import functools
import math
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.accuracy import baselines, cases, figures, record, runs, scoring, weeks
from benchmarks.accuracy.runs import NodeRun
from distmem import units

_RUN_GRID = (0, 10, 25), (15, 25, 40, 60, 80)  # Seconds skipped at the start, and windows.
_WEEK_GRID = (0,), tuple(hours * units.HOUR_SECONDS for hours in (1, 2, 4, 8, 16, 32))
# How many of each run at once. The light ones mostly sleep, and run beside the others.
_FAMILIES = {"light": (cases.light, 20), "libraries": (cases.libraries, 3), "r2d2": (cases.r2d2, 2)}


def _drawn(family: str, seeds: Sequence[int], options: argparse.Namespace) -> list[cases.Case]:
    """The heavy families are drawn for the first seed only."""
    chosen = seeds if family == "light" else seeds[:1]
    drawn = [case for seed in chosen for case in _FAMILIES[family][0](seed)]
    return [case for case in drawn if not options.kinds or case.kind in options.kinds]


def _recorded(options: argparse.Namespace) -> tuple[list[runs.Run], list[runs.Run]]:
    """The runs to tune on, and those to report on."""
    tuning = {family: _drawn(family, options.tuning_seeds, options) for family in options.families}
    reported = {family: _drawn(family, options.seeds, options) for family in options.families}
    del tuning.get("r2d2", [])[2:]  # The healthy one and a leaking one.

    def record_lane(families: Sequence[str]) -> None:
        for family in families:
            record.record_all(
                reported[family] + tuning[family],
                options.output,
                _FAMILIES[family][1],
                options.watch,
            )

    with futures.ThreadPoolExecutor() as pool:
        lanes = [
            [f for f in options.families if (f == "light") == is_light]
            for is_light in (True, False)
        ]
        list(pool.map(record_lane, lanes))

    def read(drawn: dict[str, list[cases.Case]]) -> list[runs.Run]:
        return [runs.read(options.output / case.name) for each in drawn.values() for case in each]

    return read(tuning), read(reported)


def _delay(seconds: float) -> str:
    return "never" if math.isinf(seconds) else units.duration(seconds)


def _row(name: str, score: scoring.Score, quickest: scoring.Score) -> None:
    found = score.leaks - len(score.missed)
    fills = (
        f"{score.first_fills - len(score.bad_first_fills)} of {score.first_fills}"
        if score.first_fills
        else "-"
    )
    print(
        f"| {name} | {found} of {score.leaks} | {len(score.false_alarms)} in "
        f"{score.healthy} | {score.errors} "
        f"| {_delay(quickest.median_delay)} ({len(quickest.false_alarms)}) | {fills} |"
    )


def _table(
    title: str,
    tuning: Sequence[NodeRun],
    nodes: Sequence[NodeRun],
    call: Any,
    grid: Any,
    resident_only: bool,
) -> None:
    with futures.ProcessPoolExecutor() as pool:
        ours = scoring.score(nodes, list(pool.map(call, nodes)), resident_only)
    print(f"\n### {title}\n")
    print(
        "| Method | Leaks found | False alarms | Errors | Median time to detect (false "
        "alarms) | First fills handled |"
    )
    print("|---|---|---|---|---|---|")
    _row("distmem", ours, ours)
    allowed = round(len(ours.false_alarms) * len(tuning) / len(nodes))
    for rule in baselines.RULES if tuning else ():
        tuned = scoring.tune(rule, tuning, grid, resident_only, allowed)
        _row(rule, *(scoring.score_baseline(each, nodes, resident_only) for each in tuned))
    found = [delay for delay in ours.delays if not math.isinf(delay)]
    print(f"\ndistmem's slowest call took {_delay(max(found, default=math.inf))}.")
    for what, names in (
        ("Missed", ours.missed),
        ("False alarms", ours.false_alarms),
        ("First fills mishandled", ours.bad_first_fills),
    ):
        if names:
            print(f"{what}: {'; '.join(names)}")


def _weeks(nodes: Sequence[NodeRun], seed: int, healthy: int) -> list[NodeRun]:
    sources = weeks.noisy_sources(nodes)
    return (
        [weeks.simulate(sources, seed, i, i >= healthy) for i in range(healthy + healthy // 4)]
        if sources
        else []
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning_seeds", type=int, nargs="*", default=[1])
    parser.add_argument("--seeds", type=int, nargs="+", default=[602])
    parser.add_argument("--families", nargs="+", choices=list(_FAMILIES), default=list(_FAMILIES))
    parser.add_argument("--kinds", nargs="+", help="Only these kinds of job.")
    parser.add_argument(
        "--weeks", type=int, default=200, help="Healthy weeks; a quarter as many leak."
    )
    parser.add_argument("--output", type=Path, default=environments.OUTPUT / "accuracy")
    parser.add_argument("--watch", action="store_true", help="Use `distmem watch`, with no probe.")
    options = parser.parse_args()
    options.output /= "watch" if options.watch else "run"
    tuning_runs, reported = _recorded(options)
    tuning = [node for run in tuning_runs for node in run.nodes]
    nodes = [node for run in reported for node in run.nodes]
    kinds = {(bool(run.case.leaking), run.case.kind) for run in reported}
    leaky = sum(is_leak for is_leak, _ in kinds)
    print(
        f"{len(reported)} runs of {leaky} kinds of leak and {len(kinds) - leaky} kinds of "
        "healthy job."
    )
    _table("Real processes", tuning, nodes, scoring.as_recorded, _RUN_GRID, False)
    _table(
        "The same, on resident memory alone",
        tuning,
        nodes,
        functools.partial(scoring.replayed, resident_only=True),
        _RUN_GRID,
        True,
    )
    print("\n### distmem's figures\n\n| Check | Held |\n|---|---|")
    results = figures.tally(reported)
    for what, checks in results.items():
        print(f"| {what} | {sum(holds for holds, _ in checks)} of {len(checks)} |")
    for what, checks in results.items():
        for seen in (seen for holds, seen in checks if not holds):
            print(f"Failed: {what}: {seen}")
    if options.weeks:
        simulated = (
            _weeks(tuning, 1, options.weeks // 4),
            _weeks(nodes, options.seeds[0], options.weeks),
        )
        call = functools.partial(scoring.replayed, resident_only=False)
        _table("Simulated weeks", *simulated, call, _WEEK_GRID, False)


if __name__ == "__main__":
    main()
