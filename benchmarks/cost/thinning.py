"""Whether the thinned history of a simulated week gives the verdicts that every sample does."""

from __future__ import annotations

from concurrent import futures
from pathlib import Path

import numpy as np

from benchmarks.accuracy import weeks
from benchmarks.accuracy.runs import NodeRun
from benchmarks.cost.processes import Rows
from distmem.analysis.signals import Evidence
from distmem.analysis.verdict import assess
from distmem.collection.nodes import Node
from distmem.recording.findings import Finding
from distmem.recording.history import History, Series
from distmem.recording.traces import to_rows
from distmem.settings import Settings
from distmem.units import MIB

_NODES, _LOOKS = 64, 14
_SAVE_SAMPLES = 120


def _compare(index: int) -> tuple[int, bool, bool]:
    """The looks that agree, and whether the last verdict and the peak do. One in four leaks."""
    rng, seconds = np.random.default_rng(index), np.arange(400.0)
    shape = seconds % 10 / 10 if index % 3 else rng.random(len(seconds))
    noise = np.asarray(300 + shape * rng.uniform(2, 100), float) * MIB
    week = weeks.simulate(
        [NodeRun("", "", seconds, noise, noise, None)], 0, index, index % 4 == 0, 1
    )
    streams = dict(zip(("samples", "readings"), to_rows(1, week.seconds, week.resident, week.live)))
    histories = {stream: History(stream) for stream in streams}
    node, thinned, full, same = Node(1, "node", 0), Finding(), Finding(), []
    for end in range(_SAVE_SAMPLES, len(week.seconds) + 1, _SAVE_SAMPLES):
        for stream, history in histories.items():
            history.append(streams[stream][end - _SAVE_SAMPLES : end])
            history.seal()
        if end % (len(week.seconds) // _LOOKS):
            continue
        for finding, (samples, readings) in (
            (thinned, [history.series(1) for history in histories.values()]),
            (full, [Series(stream, rows[:end]) for stream, rows in streams.items()]),
        ):
            evidence = Evidence(node, samples, readings, Settings(), finding.assessment)
            finding.assessment = assess(evidence)
        same.append(thinned.assessment.verdict == full.assessment.verdict)
    return sum(same), same[-1], thinned.assessment.peak_bytes == full.assessment.peak_bytes


def verdicts(home: Path) -> Rows:
    with futures.ProcessPoolExecutor() as pool:
        looks, last, peaks = np.sum(list(pool.map(_compare, range(_NODES))), axis=0)
    yield (
        f"Thinned against full resolution, for a week of {_NODES} nodes at 1 Hz",
        f"the same verdict at {looks} of {_NODES * _LOOKS} looks and at the end in {last}; "
        f"the same peak in {peaks}",
    )
