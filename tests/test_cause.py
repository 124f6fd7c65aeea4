"""The mechanism, from looks that are timed badly against the collector."""

import numpy as np
import pytest

from distmem.analysis import cause
from distmem.analysis.holders import Tree
from distmem.analysis.signals import Evidence
from distmem.messages import Look, Path
from distmem.recording.history import Series
from distmem.collection.nodes import Facts, Node
from distmem.recording.findings import Assessment, Growth
from distmem.recording.traces import to_rows
from distmem.settings import Settings
from tests.helpers import MIB

T = np.arange(100.0)
STEADY = 350 + T * 7
COLLECTED = 350 + np.where(T < 70, T * 7, (T - 70) * 18)


@pytest.mark.parametrize(
    ("live_mib", "dead_mib_by_seconds", "mechanism"),
    [
        (COLLECTED, {68: 0, 80: 137}, "cyclic-garbage"),
        (COLLECTED, {50: 0, 68: 0}, None),
        (COLLECTED, {75: 0, 80: 0}, None),
        (STEADY, {60: 0, 80: 0}, "native"),
        (STEADY, {60: 9, 80: 9}, "native"),
        (STEADY, {60: 70, 80: 100}, None),
    ],
    ids=[
        "just after it",
        "it took the evidence",
        "it took it earlier",
        "no garbage",
        "level garbage",
        "some garbage",
    ],
)
def test_garbage_is_weighed_against_the_growth_at_its_look(
    live_mib, dead_mib_by_seconds, mechanism
):
    leak = Growth(0, 40, 7 * MIB)
    assessment = Assessment("leak", T[-1], "heap", {"heap": leak}, leak=leak)
    node = Node(1, "trainer", 1, facts=Facts(), assessment=assessment)
    samples, readings = to_rows(1, T, live_mib * MIB, live_mib * MIB)
    evidence = Evidence(node, Series("samples", samples), Series("readings", readings), Settings())
    evidence.readings["small_objects"][:] = 0
    trees = [
        Tree(
            Look(at, True, 1, [Path(None, "unreachable Model", "Model", mib * MIB, -1, 0, 0)]),
            Facts(),
        )
        for at, mib in dead_mib_by_seconds.items()
    ]
    assert cause.explain(evidence, trees).mechanism == mechanism
