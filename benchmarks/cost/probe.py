"""What the probe costs the process that it is in."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import environments
from benchmarks.cost.processes import Rows, watched
from distmem import units
from distmem.probe import agent

_RESIDENT = "import time; time.sleep(3); print(open('/proc/self/statm').read().split()[1])"


def start(home: Path) -> Rows:
    def seconds(source: str, extra: dict[str, str]) -> float:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", source], env=environments.variables(**extra), check=True
        )
        return time.perf_counter() - started

    probed = agent.environment(str(home), {})
    times = np.median(
        [[seconds("", {}), seconds("", probed), seconds("import numpy", {})] for _ in range(25)],
        axis=0,
    )
    probe, numpy = times[1:] - times[0]
    yield "The probe's start", f"{probe * 1e3:.1f} ms, {probe / numpy:.2f} of `import numpy`"
    plain = [sys.executable, "-c", _RESIDENT]
    pages = [
        int(subprocess.check_output(c, stderr=subprocess.DEVNULL))
        for c in (plain, watched(home, *plain))
    ]
    yield "The probe's resident memory", units.size((pages[1] - pages[0]) * 4096)
