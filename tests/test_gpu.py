"""No GPU is needed: the analysis gets simulated readings, and the probe a real JAX."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks.environments import ROOT
from distmem.analysis import forecast
from distmem.analysis.replay import judge
from distmem.recording.history import blank
from distmem.collection.nodes import Node
from distmem.settings import Settings
from tests.helpers import MIB

T = np.arange(60.0)
RISING = 1000 * MIB + T * 5 * MIB


@pytest.mark.parametrize(
    ("outside", "inside", "signal"),
    [
        (
            {"gpu": 9000 * MIB, "gpu_room": MIB},
            {"device": RISING, "device_room": 500 * MIB},
            "device",
        ),
        ({"gpu": RISING, "gpu_room": 500 * MIB}, {}, "gpu"),
        ({"gpu": RISING, "gpu_room": 500 * MIB}, {"device": MIB, "device_kept": RISING}, None),
    ],
    ids=["inside a preallocated pool", "from NVML alone", "a growing cache"],
)
def test_device_memory_is_judged_against_its_own_limit(outside, inside, signal):
    node, level = Node(1, "learner", 1), {"node": 1, "seconds": T, "peak": MIB, "anonymous": MIB}
    samples = blank("samples", len(T), **level, resident=MIB, **outside)
    judge(node, samples, blank("readings", len(T), **level, live=MIB, kept=0, **inside), Settings())
    assert (node.assessment.verdict, node.assessment.signal) == (
        "leak" if signal else "slack",
        signal,
    )
    assert forecast.share_out(MIB, [node]) is None
    assert node.seconds_to_limit == (pytest.approx(100) if signal else None)


def test_the_probe_starts_no_backend():
    source = """
import jax
from distmem.probe.reading import Reader
Reader().read()
print(len(jax._src.xla_bridge._backends))
"""
    assert subprocess.check_output([sys.executable, "-c", source], cwd=ROOT, text=True) == "0\n"
