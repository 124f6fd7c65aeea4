"""Judges a finished run as the monitor would have: step by step, on the same thinned history."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from distmem.analysis import cause, holders
from distmem.analysis.signals import LEAK_SECONDS, Evidence
from distmem.analysis.verdict import assess
from distmem.collection.nodes import Node
from distmem.collection.table import PEAK, SECONDS, Rows
from distmem.reader.records import Snapshot
from distmem.recording.findings import Assessment, Cause, Finding
from distmem.recording.history import Array, History
from distmem.settings import Settings
from distmem.units import MIB

_LOOK_SECONDS = 2.0
MAX_LOOKS = 400
_MAX_STEPS_BETWEEN = 30
_STAYING_ROWS = 3


def replay(
    node: Node,
    samples: Rows,
    readings: Rows,
    settings: Settings,
    max_looks: int = MAX_LOOKS,
    snapshots: Sequence[Snapshot] = (),
    is_trace: bool = False,
) -> Iterator[Finding]:
    """Yields the finding as it stood after each assessment."""
    finding, trees = Finding(), holders.trees(snapshots, node)
    first, last = float(samples[0, SECONDS]), float(samples[-1, SECONDS])
    looks = np.linspace(
        first, last, int(np.clip((last - first) / _LOOK_SECONDS, 1, max_looks)) + 1
    )[1:]
    if is_trace and (skipped := _first_look_of_interest(samples, readings, looks, settings)):
        before, looks = float(looks[skipped - 1]), looks[skipped:]
        verdict = "stable" if before - first >= LEAK_SECONDS else "undecided"
        finding = Finding(Assessment(verdict, before))
    streams = {"samples": samples, "readings": readings}
    histories = {stream: History(stream) for stream in streams}
    batches = [
        np.split(rows, rows[:, SECONDS].searchsorted(looks[:-1], "right"))
        for rows in streams.values()
    ]
    explained_trees = -1
    for batch in zip(*batches):
        for history, rows in zip(histories.values(), batch):
            if len(rows):
                history.append(rows)
                history.seal()
        series = [history.series(node.id) for history in histories.values()]
        previous, alarms, found = finding.assessment, finding.alarm_seconds, finding.cause
        evidence = Evidence(node, series[0], series[1], settings, previous)
        assessment = assess(evidence)
        if assessment.verdict == "leak" != previous.verdict:
            alarms = [*alarms, _first_call(evidence, previous.seconds, assessment.seconds)]
            explained_trees = -1
        so_far = [tree for tree in trees if tree.seconds <= assessment.seconds]
        if assessment.verdict == "leak" and len(so_far) > explained_trees:
            evidence, explained_trees = (
                dataclasses.replace(evidence, assessment=assessment),
                len(so_far),
            )
            found = _better(found, cause.explain(evidence, so_far))
        finding = Finding(assessment, found, alarms)
        yield finding


def _first_look_of_interest(samples: Rows, readings: Rows, looks: Array, settings: Settings) -> int:
    """A trace has only sizes, and there is nothing to find until one has risen and stayed up."""
    seconds = looks[-1]
    for rows in (samples, readings):
        if len(rows) >= _STAYING_ROWS:
            sizes = rows[:, PEAK]
            stayed = sliding_window_view(sizes, _STAYING_ROWS).min(axis=1)
            rises = stayed - np.minimum.accumulate(sizes)[_STAYING_ROWS - 1 :]
            risen = np.flatnonzero(rises >= settings.min_growth_mb * MIB / 2)
            seconds = min([seconds, *rows[risen[:1], SECONDS]])
    return int(looks.searchsorted(seconds))


def _better(old: Cause | None, new: Cause) -> Cause:
    return old if old and old.is_explained and not new.is_explained else new


def _first_call(evidence: Evidence, after: float, by: float) -> float:
    """Looks at a long series are far apart, so find when between two the alarm would have come."""
    steps = int(min((by - after) / _LOOK_SECONDS, _MAX_STEPS_BETWEEN))
    for seconds in np.linspace(after, by, steps + 1)[1:-1]:
        samples, readings = evidence.samples.until(seconds), evidence.readings.until(seconds)
        if (
            assess(dataclasses.replace(evidence, samples=samples, readings=readings)).verdict
            == "leak"
        ):
            return float(seconds)
    return by


def judge(
    node: Node,
    samples: Rows,
    readings: Rows,
    settings: Settings,
    snapshots: Sequence[Snapshot] = (),
    is_trace: bool = False,
) -> Finding:
    *_, last = replay(node, samples, readings, settings, snapshots=snapshots, is_trace=is_trace)
    return last
