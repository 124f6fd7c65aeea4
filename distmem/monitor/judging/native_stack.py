"""A native leak's stack from memray, for a user who has asked for it with memray_pause_ms."""

from __future__ import annotations

import contextlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

from distmem.collection.nodes import Node
from distmem.collection.processes import procfs
from distmem.probe import native_stacks
from distmem.reader.cpython.interpreter import is_users
from distmem.recording.findings import Cause, Growth

_MAX_FRAMES = 5
_MIN_ALLOCATIONS = 3  # A batch that happens to be alive as the capture ends is one or two.
_MAX_MISMATCH = 3.0
_PYTHON = (".py", "<dynamic-code>")
# To start and to stop, memray patches every loaded library. Fitted on 12 to 660 MiB of code.
_BASE_PAUSE_MS, _PAUSE_MS_PER_MIB = 5.0, 0.22
_ADVICE = "; for its native stack, "


class NativeStacks:
    """Each capture is read in a process of its own, since symbols take seconds and much memory."""

    def __init__(self, directory: str, allowed_pause_ms: float) -> None:
        self._directory, self._allowed_ms = directory, allowed_pause_ms
        self._readers: dict[int, subprocess.Popen[bytes] | None] = {}  # None until it is captured.
        self._found: dict[int, tuple[str | None, list[str]]] = {}

    def amend(self, node: Node, cause: Cause, growth: Growth) -> Cause:
        """With the stack once it is known, or with how to ask for it."""
        if cause.mechanism != "native" or not node.is_python or _ADVICE in cause.evidence:
            return cause
        if node.id not in self._readers:
            needed_ms = _pause_ms(node.pid)
            if needed_ms > self._allowed_ms or not node.has_probe:
                how = "" if node.has_probe else "start it under distmem, "
                wanted = (
                    f"install memray and set memray_pause_ms to {math.ceil(needed_ms / 25) * 25}"
                )
                return replace(cause, evidence=cause.evidence + _ADVICE + how + wanted)
        with contextlib.suppress(OSError, ValueError):
            self._advance(node, growth.per_second * native_stacks.SECONDS)
        site, frames = self._found.get(node.id, (None, []))
        return replace(cause, site=site or cause.site, native_stack=frames)

    def _advance(self, node: Node, lost_bytes: float) -> None:
        request = native_stacks.request_path(self._directory, node.pid)
        capture = f"{request}.done"
        if node.id not in self._readers:
            self._readers[node.id] = None
            Path(request).touch()
        elif not (reader := self._readers[node.id]) and os.path.exists(capture):
            self._readers[node.id] = subprocess.Popen(
                [sys.executable, "-m", __name__, capture, str(lost_bytes)],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "DEBUGINFOD_URLS": ""},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        elif reader and node.id not in self._found and reader.poll() is not None:
            self._found[node.id] = None, []
            os.unlink(capture)
            self._found[node.id] = json.loads(reader.communicate()[0])


def _pause_ms(pid: int) -> float:
    """How long memray would hold a process's GIL."""
    library_kib = 0
    with contextlib.suppress(OSError):
        library_kib = procfs.figure(procfs.read(f"/proc/{pid}/status"), b"VmLib:")
    return _BASE_PAUSE_MS + _PAUSE_MS_PER_MIB * library_kib / 1024


def _best_match(path: str, lost_bytes: float) -> tuple[str | None, list[str]]:
    import memray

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
    own = [frame for frame in python if is_users(frame[1], os.path.dirname(os.__file__))] or python
    inner = stack[: stack.index(python[0])] if python else stack
    names = [
        name.partition("(")[0][:80]
        for name, _, _ in inner
        if not name.startswith(("<", "operator new"))
    ]
    return (f"{own[0][1]}:{own[0][2]}" if own else None), names[:_MAX_FRAMES]


if __name__ == "__main__":
    print(json.dumps(_best_match(sys.argv[1], float(sys.argv[2]))))
