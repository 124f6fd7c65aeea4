"""Simulated weeks: healthy nodes' recorded noise, shuffled in blocks, with or without a leak."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from benchmarks.accuracy.runs import NodeRun
from distmem.units import HOUR_SECONDS, MIB

WEEK_SECONDS = 7 * 24 * HOUR_SECONDS
_STEP_SECONDS = 5  # The recording thins all but the last minutes further than that.
_BLOCK = 20


def noisy_sources(nodes: Sequence[NodeRun]) -> list[NodeRun]:
    """Healthy nodes that were level in their second half, less those that hardly moved."""
    level = [
        n for n in nodes if n.onset_seconds is None and not n.fills and not np.isnan(n.live).any()
    ]
    return [
        node for node in level if len(node.seconds) > 3 * _BLOCK and np.ptp(_noise(node)[0]) > MIB
    ]


def _noise(node: NodeRun) -> np.typing.NDArray[np.float64]:
    return np.stack([node.resident, node.live])[:, len(node.seconds) // 2 : -8]


def simulate(
    sources: Sequence[NodeRun],
    seed: int,
    index: int,
    leaks: bool,
    step_seconds: int = _STEP_SECONDS,
) -> NodeRun:
    rng = np.random.default_rng([seed, index, leaks])
    source = sources[rng.integers(len(sources))]
    noise = _noise(source)
    seconds = np.arange(0, WEEK_SECONDS, step_seconds, dtype=float)
    starts = rng.integers(noise.shape[1], size=len(seconds) // _BLOCK + 1)
    series = noise[
        :, (starts[:, None] + np.arange(_BLOCK)).ravel()[: len(seconds)] % noise.shape[1]
    ]
    for _ in range(rng.integers(3)):  # A new phase of training now and then.
        series = series + rng.uniform(20, 200) * MIB * (seconds > rng.uniform(0, WEEK_SECONDS))
    period = rng.uniform(0.5, 6) * HOUR_SECONDS  # An evaluation or a checkpoint that passes.
    series = series + rng.uniform(0, 300) * MIB * (
        seconds % period > period * rng.uniform(0.8, 0.99)
    )
    onset = float(rng.uniform(0, 5 * 24 * HOUR_SECONDS)) if leaks else None
    if onset is not None:
        stair = rng.choice([step_seconds, 600, 1800])
        series = series + np.maximum(seconds - onset, 0) // stair * stair * 20 * MIB / HOUR_SECONDS
    return NodeRun(f"week-{index}-{leaks}", source.case, seconds, series[0], series[1], onset)
