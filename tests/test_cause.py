"""The mechanism, from snapshots that are timed badly against the collector."""

import types

import numpy as np
import pytest

from distmem.analysis import cause, holders
from distmem.analysis.signals import Evidence
from distmem.collection.nodes import Facts, Node
from distmem.collection.readings.compiling import Compiling
from distmem.reader.records import Path, Snapshot
from distmem.recording.findings import Assessment, Growth
from distmem.recording.history import Series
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
def test_garbage_is_weighed_against_the_growth_at_its_snapshot(
    live_mib, dead_mib_by_seconds, mechanism
):
    leak = Growth(0, 40, 7 * MIB)
    assessment = Assessment("leak", T[-1], "heap", {"heap": leak}, leak=leak)
    node = Node(1, "trainer", 1, is_python=True, facts=Facts())
    samples, readings = to_rows(1, T, live_mib * MIB, live_mib * MIB)
    series = Series("samples", samples), Series("readings", readings)
    evidence = Evidence(node, *series, Settings(), assessment)
    evidence.readings["small_objects"][:] = 0
    snapshots = [
        Snapshot(at, True, paths=[Path(None, "unreachable Model", "Model", mib * MIB, -1, 0, 0)])
        for at, mib in dead_mib_by_seconds.items()
    ]
    assert cause.explain(evidence, holders.trees(snapshots, node)).mechanism == mechanism


@pytest.mark.parametrize(
    ("dead_mib", "mechanism"), [(None, None), (300, "cyclic-garbage"), (0, "container")]
)
def test_a_variable_that_was_larger_each_time_is_not_blamed_before_a_deep_snapshot(
    dead_mib, mechanism
):
    leak = Growth(30, 24, 7 * MIB)
    node = Node(1, "trainer", 1, is_python=True, facts=Facts())
    series = [
        Series(*pair)
        for pair in zip(("samples", "readings"), to_rows(1, T, STEADY * MIB, STEADY * MIB))
    ]
    evidence = Evidence(
        node, *series, Settings(), Assessment("leak", T[-1], "heap", {"heap": leak}, leak=leak)
    )
    snapshots = [
        Snapshot(at, False, paths=[Path(None, "model", "PPO", 7 * (at - 30) * MIB, -1, 0, 0)])
        for at in (40, 45, 50)
    ]
    if dead_mib is not None:
        snapshots[-1].is_deep = True
        snapshots[-1].paths.append(Path(None, "unreachable PPO", "PPO", dead_mib * MIB, -1, 0, 0))
    assert cause.explain(evidence, holders.trees(snapshots, node)).mechanism == mechanism


@pytest.mark.parametrize("readings_each", [1, 3])
@pytest.mark.parametrize("is_same", [True, False])
def test_compiles_are_warm_up_until_one_repeats_however_slow_each_is(readings_each, is_same):
    objects = types.SimpleNamespace(attribute=lambda *_: 1)
    compiling = Compiling(types.SimpleNamespace(objects=objects))
    compiling.find_class({})
    for reading in range(10 * readings_each):
        done = reading // readings_each
        objects.references_to = lambda _, done=done: 5 + done
        compiling._catch = lambda done=done: ("act" if is_same else f"layer{done}", "train.py:9")
        is_warming_up = compiling.is_warming_up(is_growing=True)
    assert is_warming_up != is_same
