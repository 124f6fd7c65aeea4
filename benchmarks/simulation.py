"""Recordings that nobody can wait for, made by the real history, analysis and writer."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from distmem.analysis.signals import Evidence
from distmem.analysis.verdict import assess
from distmem.collection.nodes import Facts, Job, Node
from distmem.recording import directory, history, store
from distmem.recording.contents import Recording
from distmem.recording.findings import Finding
from distmem.recording.store import Writer
from distmem.settings import Settings
from distmem.units import HOUR_SECONDS, MIB

LEAK_BYTES_PER_SECOND = 300 * MIB / HOUR_SECONDS
_LOOKS = 24


def simulate(
    run: Path,
    nodes: int,
    seconds: int,
    host: str = "",
    save_seconds: int = 3,
    name: Callable[[int], str] = "actor/{}".format,
    skew_seconds: float = 0,
    on_save: Callable[[list[store.Row]], object] | None = None,
) -> Path:
    """Python nodes at 1 Hz, with noise in every column that moves. The first one leaks."""
    rng = np.random.default_rng(0)
    host = host or socket.gethostname()
    job = Job("simulated", host, host, time.time() + skew_seconds, Settings(), "run")
    recording = Recording(
        job,
        {
            n + 1: Node(n + 1, name(n), 1000 + n, facts=Facts(), events=["step"])
            for n in range(nodes)
        },
    )
    writer = Writer(directory.new_file(directory.create(str(run)), host))
    for start in range(0, seconds, save_seconds):
        t, ids = (
            grid.ravel()
            for grid in np.meshgrid(
                start + np.arange(save_seconds), list(recording.nodes), indexing="ij"
            )
        )
        live, kept, file = rng.uniform(0, 8 * MIB, (3, len(t))) // 4096 * 4096
        live += 300 * MIB + t * LEAK_BYTES_PER_SECOND * (ids == 1)
        anonymous = live + kept
        common = {"node": ids, "seconds": t + rng.uniform(0, 0.3, len(t)), "anonymous": anonymous}
        resident = dict.fromkeys(
            ("peak", "resident", "footprint", "writable", "mapped"), anonymous + file
        )
        inside = dict.fromkeys(("peak", "live", "typical_live", "touched"), live)
        small = dict.fromkeys(("small_objects", "off_heap", "off_heap_mapped"), file)
        recording.histories["samples"].append(
            history.blank("samples", len(t), **common, **resident, file=file)
        )
        recording.histories["readings"].append(
            history.blank("readings", len(t), **common, **inside, **small, kept=kept, event0=t * 50)
        )
        for each in recording.histories.values():
            each.seal()
        job.seconds = start + save_seconds
        if job.seconds * _LOOKS // seconds > start * _LOOKS // seconds:
            _judge(
                recording, list(recording.nodes.values())[: None if job.seconds >= seconds else 1]
            )
            job.is_finished = job.seconds >= seconds
            writer.save(recording, recording.nodes)
        elif on_save:
            writer.save(recording, ())
        if on_save:
            on_save(store.changes_since(writer.path, writer.revision - 1)[0])
    writer.close()
    return writer.path


def _judge(recording: Recording, nodes: list[Node]) -> None:
    for node in nodes:
        samples, readings = (
            recording.histories[stream].series(node.id) for stream in ("samples", "readings")
        )
        finding = recording.findings.setdefault(node.id, Finding())
        settings = recording.job.settings
        finding.assessment = assess(Evidence(node, samples, readings, settings, finding.assessment))
        if finding.assessment.verdict == "leak" and not finding.alarm_seconds:
            finding.alarm_seconds.append(recording.job.seconds)
