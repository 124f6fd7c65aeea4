"""Why a process that said no goodbye has ended."""

from __future__ import annotations

from collections.abc import Collection

from distmem.collection.nodes import OOM_KILLED
from distmem.collection.processes.limits import Limit
from distmem.collection.processes.process import Process

_MEMORY_SECONDS = 3.0  # An OOM kill that none of ours followed this soon was another job's.


class Deaths:
    def __init__(self, limit: Limit, own_kills: int) -> None:
        self._limit = limit
        self._kills = limit.oom_kills() - own_kills
        self._checked_seconds = 0.0
        self._unclaimed = 0

    def examine(
        self, ended: Collection[Process], seconds: float, is_stopping: bool, own_kills: int
    ) -> None:
        """Call it on every tick. `own_kills` are those of the monitor's forks so far."""
        is_due = seconds - self._checked_seconds >= _MEMORY_SECONDS
        if not ended and not is_due:
            return
        kills = self._limit.oom_kills() - own_kills
        # The kernel counts a kill before a large victim has finished dying.
        fresh, self._kills, self._checked_seconds = kills - self._kills, kills, seconds
        silent = [
            p for p in ended if not p.farewells and p.node.fate in (None, "killed by SIGKILL")
        ]
        victims = sorted(silent, key=lambda p: -p.resident)[: max(fresh + self._unclaimed, 0)]
        self._unclaimed = max(fresh - len(victims), 0)
        for process in silent:
            if process in victims:  # It picks the largest.
                process.node.fate = OOM_KILLED
            elif is_stopping:
                process.node.was_stopped = True
            elif process.node.members and not process.node.fate:
                process.node.fate = "killed or crashed, not by the OOM killer"
