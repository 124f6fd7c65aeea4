"""Made-up jobs with all that the page and `top` can show."""

import numpy as np
from msgspec.structs import replace

from distmem.collection.nodes import OOM_KILLED, Job, Node
from distmem.recording import history
from distmem.recording.contents import Recording
from distmem.report import build
from distmem.report.model import PartReport, PeakReport
from distmem.settings import Settings

MIB, GIB = 2**20, 2**30
HOSTILE = "</script><img src=x onerror=window.hit=1><b>[red]\x1b]0;x\x07\x9b2J%{x}"
STACK = ["copy (numpy/core.py:9)", "save_state (train.py:212)", "main (train.py:300)"]


def recording(sizes, host="vm", limit=4 * GIB, peaks=None, has_total=True):
    """`sizes` has each node's resident MiB, a second apart, and `peaks` what came between."""
    length = max(map(len, sizes.values()))
    job = Job("staged", host, host, 0, Settings(), "run", seconds=length, is_finished=True)
    made = Recording(replace(job, limit_bytes=limit, limit_source="cgroup"))
    own, top = np.zeros((2, length))
    for key, (name, values) in enumerate(sizes.items(), 1):
        made.nodes[key] = Node(key, name, 100 + key)
        resident = np.asarray(values, float) * MIB
        peak = np.maximum(resident, np.asarray((peaks or {}).get(name, 0)) * MIB)
        common = {"node": key, "seconds": np.arange(len(resident)), "anonymous": 0.7 * resident}
        pages = {"file": 0.2 * resident, "shared_memory": 0.1 * resident}
        outside = {"resident": resident, "peak": peak, "footprint": 0.8 * resident}
        inside = {"live": 0.5 * resident, "touched": 0.6 * resident}
        for stream, columns in (("samples", {**pages, **outside}), ("readings", inside)):
            made.histories[stream].append(history.blank(stream, len(resident), **common, **columns))
        own[: len(resident)] += 0.8 * resident
        top[: len(resident)] += peak - 0.2 * resident
    if has_total:
        columns = {"node": 0, "seconds": np.arange(length), "own": own, "peak": top}
        made.histories["total"].append(history.blank("total", length, **columns))
    for each in made.histories.values():
        each.seal()
    made.job.used_bytes = float(own[-1])
    return made


def reported(*recordings):
    """The report and its origins, with the sizes that a monitor would have found."""
    report, origins = build.with_origins(recordings)
    for node in report.nodes:
        made, origin = origins[node.name]
        rows = made.histories["samples"].series(origin.id)
        node.verdict, node.resident_bytes = "stable", float(rows["resident"][-1])
        node.peak_bytes = float(rows["peak"].max())
        node.peak_seconds = float(rows.seconds[rows["peak"].argmax()])
    return report, origins


def killed():
    """A learner that leaks and dies in a checkpoint, beside a buffer with a far ceiling."""
    t = np.arange(300)
    learner, checkpoints = 900 + 2 * t, np.where(t % 100 == 99, 800, 0)
    sizes = {
        "learner/0": learner,
        "replay/0": 100 + t,
        "evaluator/0": 150 + t / 10,
        "counter/0": np.full(300, 40),
        **{f"actor/{n}": np.full(300, 200 + 2 * n) for n in range(6)},
        **{f"loader#{pid}": np.full(300, pid) for pid in (31, 33, 32)},
    }
    report, origins = reported(recording(sizes, peaks={"learner/0": learner + checkpoints}))
    report.nodes.sort(key=lambda node: list(sizes).index(node.name))
    report.summary = "The job was killed at its 4.00 GiB limit after 5.0 min, while learner/0 saved a checkpoint."
    report.outcome, report.fits, report.request_bytes = "oom-killed", False, 6 * GIB
    report.total_bytes, report.peak_bytes, report.peak_seconds = 2.7 * GIB, 3.5 * GIB, 299
    rise = PeakReport(299, 2298 * MIB, 800 * MIB, STACK, STACK[1], "host_copy", 790 * MIB, 4)
    changes = {
        "learner/0": {
            **{"verdict": "leak", "status": "died", "fate": OOM_KILLED, "ended_seconds": 300},
            **{"bytes_per_second": 2 * MIB, "bytes_per_second_interval": (1.9 * MIB, 2.1 * MIB)},
            **{"holder": "self._history", "holder_bytes": 598 * MIB, "onset_seconds": 20},
            **{"peak": rise, "peak_stack": STACK, "last_rise": rise, "own_bytes": 1198 * MIB},
            **{"recurring_peak_bytes": 800 * MIB, "recurring_peak_period_seconds": 100},
            "parts": [
                PartReport("self._history", "data", 598 * MIB, 3),
                PartReport("optimizer state", "optimizer", 400 * MIB, 2),
                PartReport("parameters", "parameters", 200 * MIB, 1),
                PartReport("libraries", "libraries", 180 * MIB),
                PartReport("tokens", "a new kind", 100 * MIB),
                PartReport("unknown", "unknown", 20 * MIB),
            ],
            "device_parts": [PartReport("gradients", "gradients", 200 * MIB, 1)],
        },
        "replay/0": {
            **{"verdict": "filling", "bytes_per_second": MIB, "largest_capacity": 55_000},
            **{"ceiling_bytes": 83 * GIB, "ceiling_bytes_interval": (80 * GIB, 90 * GIB)},
            "parts": [PartReport("table", "buffer", 399 * MIB, items=4100, capacity=10**6)],
        },
        "evaluator/0": {"verdict": "growing"},
        "counter/0": {"verdict": "a new verdict"},
    }
    for name, fields in changes.items():
        for field, value in fields.items():
            setattr(report.node(name), field, value)
    return report, origins


def hostile():
    """With markup and escapes wherever a user's words can be."""
    report, origins = reported(recording({HOSTILE: np.arange(100, 200), "other": [50] * 100}))
    node = report.node(HOSTILE)
    node.status, node.fate, node.holder, node.holder_bytes = "died", HOSTILE, HOSTILE, MIB
    node.parts = node.device_parts = [PartReport(HOSTILE, HOSTILE, MIB)]
    node.peak = PeakReport(9, MIB, MIB, [HOSTILE], HOSTILE, HOSTILE)
    node.children = [replace(report.node("other"), name=HOSTILE)]
    report.nodes.sort(key=lambda each: each is not node)
    report.notes.append(HOSTILE)
    return report, origins
