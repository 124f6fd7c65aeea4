"""No GPU is needed: the analysis gets simulated readings, and the probe a real JAX."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks.environments import ROOT
from distmem.analysis import forecast
from distmem.analysis.replay import judge
from distmem.collection.nodes import Node
from distmem.recording.history import blank
from distmem.settings import Settings
from tests.helpers import MIB, watch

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
    readings = blank("readings", len(T), **level, live=MIB, kept=0, **inside)
    assessment = judge(node, samples, readings, Settings()).assessment
    assert (assessment.verdict, assessment.signal) == ("leak" if signal else "slack", signal)
    assert forecast.share_out(MIB, [assessment]) == (None, [pytest.approx(100) if signal else None])


def test_the_probe_starts_no_backend_and_no_thread_for_the_cpus():
    source = """
import os, jax
from distmem.probe import errands
from distmem.probe.hooks import devices
errands.allow(), devices.install("jax")
print(devices.figures(), len(jax._src.xla_bridge._backends))
jax.jit(abs)(1)
print(devices.figures(), errands._running.locked())
"""
    output = subprocess.check_output([sys.executable, "-c", source], cwd=ROOT, text=True)
    assert output == "{} 0\n{} False\n"


def test_a_pools_figures_reach_the_report_once_the_job_has_started_its_backend(tmp_path):
    source = """
        import jax, types
        from _distmem_probe.hooks import devices
        devices.install("jax")  # As on a host with a card.
        stats = {"bytes_in_use": 0, "bytes_limit": 2000 * MIB}
        card = types.SimpleNamespace(memory_stats=stats.copy)
        absolute = jax.jit(abs)
        absolute(1.0)
        jax._src.xla_bridge._backends["cuda"] = types.SimpleNamespace(local_devices=lambda: [card])
        jax._src.monitoring.record_event_duration_secs("compile", 1)
        import gc; gc.collect()
        for _ in turns(50):
            stats["bytes_in_use"] += MIB
        os._exit(0)
    """
    (node,) = watch(tmp_path, source)[1].leaks
    assert (node.resource, node.bytes_per_second) == ("gpu", pytest.approx(10 * MIB, rel=0.1))
    assert node.seconds_to_limit == pytest.approx(150, rel=0.15)
