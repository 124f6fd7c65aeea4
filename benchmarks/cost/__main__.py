"""Measures each cost beside its peers. Run nothing else meanwhile; it takes about 30 minutes.

.venv/bin/python -m benchmarks.environments peers acme-peers
tools/offline .venv/bin/python -m benchmarks.cost [PART ...]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks.cost import inspection, monitor, probe, slowdown, storage, thinning

PARTS = {
    "start": probe.start,
    "actor": slowdown.actor,
    "learner": slowdown.learner,
    "leaking": slowdown.leaking,
    "monitor": monitor.beside_peers,
    "r2d2": monitor.r2d2,
    "alone": monitor.alone,
    "churn": monitor.churn,
    "week": storage.week,
    "thinning": thinning.verdicts,
    "hosts": storage.hosts,
    "snapshots": inspection.snapshots,
    "stalls": inspection.stalls,
}

print("| What | Measured |\n|---|---|")
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as home:
        for what, measured in PARTS[part](Path(home)):
            print(f"| {what} | {measured} |", flush=True)
