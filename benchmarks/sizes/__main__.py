"""Runs real jobs under distmem, and scores each report against what the job knows of itself.

    tools/offline .venv/bin/python -m benchmarks.sizes [PART ...] [--only NAME ...] [--jobs N]

The kills need a cgroup v1 memory controller to write to. Runs and logs stay in
benchmarks/output/sizes/NAME.
"""

from __future__ import annotations

import argparse
import collections
import traceback
from collections.abc import Callable
from concurrent import futures

from benchmarks.sizes import fit, kills, models, parts, peaks
from benchmarks.sizes.checks import Check

PARTS = {"models": models, "parts": parts, "peaks": peaks, "kills": kills, "fit": fit}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="Cases to run.")
    parser.add_argument("--jobs", type=int, default=1, help="Cases at once, except in fit.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    options.parts = options.parts or list(PARTS)
    names = [name for part in options.parts for name in PARTS[part].CASES]
    if unknown := set(options.only) - set(names):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(names)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def _attempt(score: Callable[[str], list[Check]], name: str) -> list[Check]:
    try:
        return score(name)
    except Exception as error:
        traceback.print_exc()
        return [Check("ran", False, repr(error))]


def _row(*cells: str) -> None:
    print("|", " | ".join(" ".join(c.replace("|", "/").split()) for c in cells), "|", flush=True)


def _heading(*titles: str) -> None:
    _row(*titles)
    _row(*["---"] * len(titles))


def main() -> None:
    options = _options()
    totals: dict[tuple[str, str], list[bool]] = collections.defaultdict(list)
    _heading("Part", "Case", "Result", "Checks, with misses in bold")
    for part in options.parts:
        names = [name for name in PARTS[part].CASES if name in options.only or not options.only]
        with futures.ThreadPoolExecutor(1 if part == "fit" else options.jobs) as pool:
            running = {pool.submit(_attempt, PARTS[part].score, name): name for name in names}
            try:
                for ended in futures.as_completed(running):
                    checks = ended.result()
                    met = all(check.met for check in checks)
                    _row(
                        part, running[ended], "met" if met else "miss", "; ".join(map(str, checks))
                    )
                    totals[part, "whole cases"].append(met)
                    for check in checks:
                        totals[part, check.name].append(check.met)
            finally:
                pool.shutdown(cancel_futures=True)
    print()
    _heading("Part", "Check", "Met")
    for (part, name), results in totals.items():
        _row(part, name, f"{sum(results)} of {len(results)}")


if __name__ == "__main__":
    main()
