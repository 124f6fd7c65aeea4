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
    "probe_in_actor": probe.actor,
    "probe_in_learner": probe.learner,
    "monitor": monitor.beside_peers,
    "alone": monitor.alone,
    "churn": monitor.churn,
    "week": storage.week,
    "thinning": thinning.verdicts,
    "hosts": storage.hosts,
    "inspection": inspection.pauses,
}

print("| What | Measured |\n|---|---|")
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as home:
        for what, measured in PARTS[part](Path(home)):
            print(f"| {what} | {measured} |", flush=True)
