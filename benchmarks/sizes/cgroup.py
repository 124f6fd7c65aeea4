"""A real cgroup v1 memory limit with no swap, below this process's own group."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from distmem.units import MIB


@contextlib.contextmanager
def limited(name: str, limit_mib: int) -> Iterator[Path]:
    own = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    if not own:
        raise OSError("needs a cgroup v1 memory controller")
    group = Path(f"/sys/fs/cgroup/memory{own[1]}/distmem-{name}-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.swappiness").write_text("0")
        (group / "memory.limit_in_bytes").write_text(str(limit_mib * MIB))
        if (with_swap := group / "memory.memsw.limit_in_bytes").exists():
            with_swap.write_text(str(limit_mib * MIB))
        yield group
    finally:
        while members := (group / "cgroup.procs").read_text().split():
            for pid in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.1)
        group.rmdir()


def entering(group: Path) -> list[str]:
    """Put before a command, to run it in the group."""
    return ["sh", "-c", 'echo 0 > "$0" && exec "$@"', str(group / "cgroup.procs")]


def kills(group: Path) -> int:
    return int((group / "memory.oom_control").read_text().split("oom_kill ")[1].split()[0])
