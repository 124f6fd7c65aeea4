"""The memory limit that applies to a job, and how much of it is taken."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from distmem.collection.processes import procfs
from distmem.units import MIB


class _Files(NamedTuple):
    limit: str
    usage: str
    kills: str
    prefix: bytes  # Of the figures in memory.stat that include the groups below.


_V1 = _Files("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", b"total_")
_V2 = _Files("memory.max", "memory.current", "memory.events", b"")


def _cgroups(pid: int, proc: Path) -> tuple[_Files, list[Path]]:
    """The process's memory cgroup and its ancestors, as far as they are mounted here."""
    entries = [line.split(":", 2) for line in (proc / f"{pid}/cgroup").read_text().splitlines()]
    first = [path for _, controllers, path in entries if "memory" in controllers.split(",")]
    group = Path(
        (first or [path for _, controllers, path in entries if not controllers] or ["/"])[0]
    )
    for line in (proc / "self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        kind, options = fields[fields.index("-") + 1], fields[-1].split(",")
        if (kind == "cgroup" and "memory" in options) if first else kind == "cgroup2":
            root, mount = Path(fields[3]), Path(fields[4])
            inner = group.relative_to(root) if group.is_relative_to(root) else Path()
            return _V1 if first else _V2, [mount / path for path in (inner, *inner.parents)]
    return _V2, []


class Limit:
    """The flag's if it is given, else the tightest cgroup's, else the host's."""

    def __init__(self, pid: int, limit_mb: float | None, proc: Path = Path("/proc")) -> None:
        self._proc, self._limit_mb = proc, limit_mb
        self.find(pid)

    def has_tightened(self, pid: int) -> bool:
        """Whether the process has moved under a lower limit, as with systemd-run or cgexec.

        One that is exiting seems to have left its cgroup, so no other move counts.
        """
        with contextlib.suppress(OSError):
            if self._read(self._proc / f"{pid}/cgroup") != self._membership:
                return Limit(pid, None, self._proc).bytes < self.bytes
        return False

    def find(self, pid: int) -> None:
        proc, limit_mb, self._membership = self._proc, self._limit_mb, b""
        self.bytes: float = procfs.figure(self._read(proc / "meminfo"), b"MemTotal:") * 1024
        self.source = "host"
        self._files, self._groups = _V2, []  # type: _Files, list[Path]
        with contextlib.suppress(OSError):
            self._membership = self._read(proc / f"{pid}/cgroup")
            self._files, self._groups = _cgroups(pid, proc)
        for group in self._groups:
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                limit = int(self._read(group / self._files.limit))
                if limit < self.bytes:
                    self.bytes, self.source, self._group = limit, "cgroup", group
        if limit_mb:
            self.bytes, self.source = limit_mb * MIB, "limit_mb"

    @property
    def scope(self) -> str | None:
        """Tasks on one host with the same scope share the limit."""
        return str(self._group) if self.source == "cgroup" else None

    def used_bytes(self, footprint_bytes: float) -> float:
        """Without the page cache, which the kernel gives up before it kills."""
        if self.source == "limit_mb":
            return footprint_bytes
        if self.source == "host":
            return (
                self.bytes
                - procfs.figure(self._read(self._proc / "meminfo"), b"MemAvailable:") * 1024
            )
        try:
            stat = self._read(self._group / "memory.stat")
            cache = sum(
                procfs.figure(stat, self._files.prefix + n)
                for n in (b"active_file ", b"inactive_file ")
            )
            return int(self._read(self._group / self._files.usage)) - cache
        except OSError:  # The group went with the job.
            return footprint_bytes

    def oom_kills(self) -> int:
        """By the kernel so far, in the job's cgroup if it keeps count, else on the host."""
        for path in [*(group / self._files.kills for group in self._groups), self._proc / "vmstat"]:
            with contextlib.suppress(OSError):
                text = self._read(path)
                if b"oom_kill " in text:
                    return procfs.figure(text, b"oom_kill ")
        return 0

    @staticmethod
    def _read(path: Path) -> bytes:
        return procfs.read(os.fspath(path))
