"""One way to count errors, for distmem and for every baseline."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.accuracy import baselines
from benchmarks.accuracy.runs import NodeRun
from distmem.analysis.replay import replay
from distmem.collection.nodes import Node
from distmem.recording.history import Array
from distmem.recording.traces import to_rows
from distmem.settings import Settings
from distmem.units import MIB

MAX_LOOKS = 700
_THRESHOLDS = MIB * 2 ** np.arange(1, 11, 0.25)


@dataclasses.dataclass
class Calls:
    """What one method said of one node."""

    alarm_seconds: Sequence[float]
    is_leak_at_end: bool
    rank: float  # Lowest first.


@dataclasses.dataclass
class Score:
    leaks: int = 0
    healthy: int = 0
    first_fills: int = 0
    missed: list[str] = dataclasses.field(default_factory=list)
    false_alarms: list[str] = dataclasses.field(default_factory=list)
    bad_first_fills: list[str] = dataclasses.field(default_factory=list)
    delays: list[float] = dataclasses.field(default_factory=list)

    @property
    def errors(self) -> int:
        return len(self.missed) + len(self.false_alarms)

    @property
    def median_delay(self) -> float:
        """A missed leak counts as never."""
        ordered = sorted(self.delays)
        return ordered[len(ordered) // 2] if ordered else math.inf


def score(nodes: Sequence[NodeRun], calls: Sequence[Calls], resident_only: bool) -> Score:
    """With resident memory alone no capacity is visible, so every fill is scored apart."""
    result = Score()
    first: dict[str, tuple[float, bool]] = collections.defaultdict(lambda: (math.inf, False))
    for node, call in zip(nodes, calls):
        if call.alarm_seconds and not (resident_only and node.fills and node.onset_seconds is None):
            first[node.case] = min(first[node.case], (call.rank, node.onset_seconds is not None))
    for node, call in zip(nodes, calls):
        label = f"{node.case} {node.name}"
        if node.onset_seconds is not None:
            result.leaks += 1
            after = [seconds for seconds in call.alarm_seconds if seconds >= node.onset_seconds]
            is_found = bool(after) and first[node.case][1]
            result.delays.append(after[0] - node.onset_seconds if is_found else math.inf)
            result.missed += [label] * (not is_found)
            result.false_alarms += [f"{label} before its onset"] * (
                len(after) < len(call.alarm_seconds)
            )
        elif not node.shows_capacity or (resident_only and node.fills):
            result.first_fills += 1
            has_ended = (
                not node.shows_capacity
            )  # The others may still be filling when the run ends.
            result.bad_first_fills += [label] * (
                len(call.alarm_seconds) > 1 or (has_ended and call.is_leak_at_end)
            )
        else:
            result.healthy += 1
            result.false_alarms += [label] * bool(call.alarm_seconds)
    return result


def as_recorded(node: NodeRun) -> Calls:
    return Calls(node.alarm_seconds, node.is_leak_at_end, node.rank)


def replayed(run: NodeRun, resident_only: bool) -> Calls:
    node = Node(1, run.name, 0)
    live = np.full(len(run.live), np.nan) if resident_only else run.live
    rows = to_rows(1, run.seconds, run.resident, live)
    *_, last = replay(node, *rows, Settings(), MAX_LOOKS)
    leak = last.assessment.leak
    return Calls(
        last.alarm_seconds, last.assessment.verdict == "leak", -leak.per_second if leak else 0
    )


def view(node: NodeRun) -> baselines.View:
    span = node.seconds[-1] - node.seconds[0]
    looks = np.linspace(node.seconds[0], node.seconds[-1], int(min(span / 2, MAX_LOOKS)) + 1)[1:]
    return baselines.View(node.seconds, node.resident, looks)


def thresholded(
    views: Sequence[baselines.View], growths: Sequence[Array], threshold: float
) -> list[Calls]:
    calls = []
    for each, growth in zip(views, growths):
        is_on = growth >= threshold
        raised = each.looks[is_on & ~np.concatenate([[False], is_on[:-1]])] if is_on.any() else ()
        calls.append(
            Calls(list(raised), bool(is_on[-1]), -float(growth[-len(growth) // 5 :].max()))
        )
    return calls


def tune(
    rule: str, nodes: Sequence[NodeRun], grid: Any, resident_only: bool, false_alarms: int
) -> tuple[tuple[Any, float], tuple[Any, float]]:
    """The setting with the fewest errors, and the quickest with no more than `false_alarms`."""
    views = [view(node) for node in nodes]
    tried = []
    for setting in baselines.settings(rule, *grid):
        growths = [setting(each) for each in views]
        for threshold in _THRESHOLDS:
            tried.append(
                (
                    score(nodes, thresholded(views, growths, threshold), resident_only),
                    (setting, threshold),
                )
            )
    fewest = min(tried, key=lambda entry: (entry[0].errors, entry[0].median_delay))
    quickest = min(
        tried,
        key=lambda e: (max(len(e[0].false_alarms), false_alarms), e[0].median_delay, e[0].errors),
    )
    return fewest[1], quickest[1]


def score_baseline(
    tuned: tuple[Any, float], nodes: Sequence[NodeRun], resident_only: bool
) -> Score:
    setting, threshold = tuned
    views = [view(node) for node in nodes]
    return score(
        nodes, thresholded(views, [setting(each) for each in views], threshold), resident_only
    )
