"""How right distmem's rates, ceilings, times, mechanisms and holders were."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.accuracy.cases import LIMIT_MB
from benchmarks.accuracy.runs import NodeRun, Run
from distmem.units import MIB

_CAUSE_SECONDS = 60
Check = tuple[str, bool, str]  # What, whether it held, and what was seen.


def tally(runs: Sequence[Run]) -> dict[str, list[tuple[bool, str]]]:
    results = collections.defaultdict(list)
    for run in runs:
        for node in run.nodes:
            checks = _of_fill(run, node) if node.onset_seconds is None else _of_leak(run, node)
            for what, holds, seen in checks:
                results[what].append((holds, f"{node.case} {node.name}: {seen}"))
    return results


def _history(run: Run, node: NodeRun) -> list[tuple[float, dict[str, Any]]]:
    return [(s["seconds"], n) for s in run.snapshots for n in s["nodes"] if n["name"] == node.name]


def _within(what: str, value: float | None, truth: float, tolerance: float) -> Check:
    error = (value or 0) / truth - 1
    return f"{what} within {tolerance:.0%}", abs(error) <= tolerance, f"{error:+.0%}"


def _of_leak(run: Run, node: NodeRun) -> Iterator[Check]:
    case, history = run.case, _history(run, node)
    assert node.onset_seconds is not None
    alarm = node.alarm_seconds[0] if node.alarm_seconds else 0
    soon = [report for seconds, report in history if seconds <= alarm + _CAUSE_SECONDS][-1]
    yield (
        "Mechanism right within 60 s of the alarm",
        soon["mechanism"] == case.mechanism,
        str(soon["mechanism"]),
    )
    if case.holder:
        yield (
            "First holder right within 60 s of the alarm",
            case.holder in (soon["holder"] or ""),
            str(soon["holder"]),
        )
    last = history[-1][1]
    yield "Still a leak when the run ends", last["verdict"] == "leak", last["verdict"]
    if not case.bytes_per_second:
        return
    yield _within("Rate", last["bytes_per_second"], case.bytes_per_second, 0.10)
    if case.bytes_per_second >= 2 * MIB and case.kind not in ("staircase", "rising_sawtooth"):
        delay = alarm - node.onset_seconds
        yield "A steady 2 MiB/s or more called within 30 s", 0 < delay <= 30, f"{delay:.0f} s"
    if not case.kind.startswith("beside"):
        left = (LIMIT_MB * MIB - sum(n.resident[-3] for n in run.nodes)) / (
            case.bytes_per_second * len(case.leaking)
        )
        yield _within("Time to the limit", last["seconds_to_limit"], left, 0.20)


def _of_fill(run: Run, node: NodeRun) -> Iterator[Check]:
    if not (node.fills and run.case.mechanism) or run.case.leaking:
        return
    named = [
        report for _, report in _history(run, node) if report["mechanism"] == run.case.mechanism
    ]
    yield "Look-alike named while it grows", bool(named), "never"
    ceilings = [report["ceiling_bytes"] for report in named if report["ceiling_bytes"]]
    has_levelled = _history(run, node)[-1][1]["verdict"] != "filling"
    if named and has_levelled and run.case.mechanism != "allocator":
        # Its highest level, since the kernel may take file pages back before the run ends.
        full = float(np.median(sliding_window_view(node.resident, 15), axis=1).max())
        yield _within(
            "Ceiling, half-way there,",
            ceilings[len(ceilings) // 2] if ceilings else None,
            full,
            0.15,
        )
