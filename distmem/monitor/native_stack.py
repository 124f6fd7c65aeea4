"""Reads a memray capture in a process of its own, since symbols take seconds and much memory."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import math
import os
import subprocess
import sys
import threading

from distmem.monitor import procfs
from distmem.probe.inspection import native
from distmem.recording.records import Cause

_TIMEOUT_SECONDS = 60
_MAX_FRAMES = 5
_MIN_ALLOCATIONS = 3  # A batch that happens to be alive as the capture ends is one or two.
_MAX_MISMATCH = 3.0
_PYTHON = (".py", "<dynamic-code>")
# To start and to stop, memray patches every loaded library. Fitted on 12 to 660 MiB of code.
_BASE_PAUSE_MS, _PAUSE_MS_PER_MIB = 5.0, 0.22


def pause_ms(pid: int) -> float | None:
    """How long memray would hold a process's GIL, or None if it cannot trace that process."""
    if not importlib.util.find_spec("memray"):
        return None
    try:
        library_kib = procfs.figure(procfs.read(f"/proc/{pid}/status"), b"VmLib:")
    except OSError:
        return None
    return _BASE_PAUSE_MS + _PAUSE_MS_PER_MIB * library_kib / 1024


def read_into(cause: Cause, path: str, bytes_per_second: float) -> None:
    def read() -> None:
        with contextlib.suppress(subprocess.SubprocessError, OSError, ValueError):
            command = [sys.executable, "-m", __name__, path, str(bytes_per_second * native.SECONDS)]
            environment = {
                **os.environ,
                "PYTHONPATH": os.pathsep.join(sys.path),
                "DEBUGINFOD_URLS": "",
            }
            output = subprocess.check_output(
                command, env=environment, stderr=subprocess.DEVNULL, timeout=_TIMEOUT_SECONDS
            )
            site, cause.native_stack = json.loads(output)
            cause.site = site or cause.site
        with contextlib.suppress(OSError):
            os.unlink(path)

    threading.Thread(target=read, daemon=True).start()


def _best_match(path: str, lost_bytes: float) -> tuple[str | None, list[str]]:
    import memray

    from distmem.probe.inspection.origins import is_users

    records = memray.FileReader(path).get_leaked_allocation_records(merge_threads=True)
    steady = [record for record in records if record.n_allocations >= _MIN_ALLOCATIONS]
    # A full buffer's newest items outlive the capture too, so the stack has to fit the rate.
    best = min(
        steady, key=lambda record: abs(math.log(max(record.size, 1) / lost_bytes)), default=None
    )
    if not best or not 1 / _MAX_MISMATCH < best.size / lost_bytes < _MAX_MISMATCH:
        return None, []
    stack = best.hybrid_stack_trace()
    python = [frame for frame in stack if frame[1].endswith(_PYTHON)]
    own = [frame for frame in python if is_users(frame[1])] or python
    inner = stack[: stack.index(python[0])] if python else stack
    names = [
        name.partition("(")[0][:80]
        for name, _, _ in inner
        if not name.startswith(("<", "operator new"))
    ]
    return (f"{own[0][1]}:{own[0][2]}" if own else None), names[:_MAX_FRAMES]


if __name__ == "__main__":
    print(json.dumps(_best_match(sys.argv[1], float(sys.argv[2]))))
