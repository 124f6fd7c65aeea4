"""A recorded case as series with their truth: what every method is scored on."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.cases import Case
from distmem.recording import jobs, store
from distmem.recording.history import Array

MIN_SECONDS = 30  # A shorter-lived process is too easy to count as a healthy node-run.


@dataclasses.dataclass
class NodeRun:
    case: str
    name: str
    seconds: Array
    resident: Array
    live: Array  # NaN without readings.
    onset_seconds: float | None  # None: healthy.
    fills: bool = False
    shows_capacity: bool = True
    alarm_seconds: list[float] = dataclasses.field(default_factory=list)
    is_leak_at_end: bool = False
    rank: int = 0


@dataclasses.dataclass
class Run:
    case: Case
    nodes: list[NodeRun]
    snapshots: list[dict[str, Any]]


def read(directory: Path) -> Run:
    case = Case(**json.loads((directory / "case.json").read_text()))
    snapshots = json.loads((directory / "snapshots.json").read_text())
    recording = store.read(jobs.files_of(directory)[0])
    ready = re.search(r"ready at ([\d.]+)", (directory / "log").read_text())
    ranks = {node["name"]: rank for rank, node in enumerate(snapshots[-1]["nodes"])}
    nodes = []
    for node in recording.nodes.values():
        finding = recording.finding(node)
        node.name = next(
            (n["name"] for n in snapshots[-1]["nodes"] if n["pid"] == node.pid), node.name
        )
        samples, readings = (
            recording.histories[s].series(node.id, node.started_seconds)
            for s in ("samples", "readings")
        )
        if not len(samples) or (
            samples.seconds[-1] - samples.seconds[0] < MIN_SECONDS and not finding.alarm_seconds
        ):
            continue
        if ready:
            start = float(ready[1]) - recording.job.started_unix_seconds
        else:  # An R2D2 node leaks from its first step, if steps are counted, else from its start.
            steps = [slot for slot, event in enumerate(node.events) if event.endswith("step")]
            start = (
                float(readings.seconds[np.argmax(readings[f"event{steps[0]}"] > 0)])
                if steps
                else node.started_seconds
            )
        live = (
            np.interp(samples.seconds, readings.seconds, readings["live"])
            if len(readings)
            else samples["gpu"]
        )
        is_subject = node.name.startswith(("worker", "replay")) or (
            not case.is_light and not case.kind.startswith("r2d2")
        )
        nodes.append(
            NodeRun(
                case.name,
                node.name,
                samples.seconds,
                samples["resident"],
                live,
                start + case.onset_seconds if node.name in case.leaking else None,
                case.fills and is_subject,
                case.shows_capacity or not is_subject,
                finding.alarm_seconds,
                finding.assessment.verdict == "leak",
                ranks.get(node.name, len(ranks)),
            )
        )
    missing = set(case.leaking) - {node.name for node in nodes}
    if missing:
        raise SystemExit(f"{case.name} has no node {missing}: see {directory}/log")
    return Run(case, nodes, snapshots)
