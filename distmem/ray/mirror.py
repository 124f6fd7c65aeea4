"""The driver's copy of one host's recording. It asks by revision, so a partition leaves no gap."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distmem import terminal
from distmem.errors import DistmemError
from distmem.ray.host import UNWATCHED_VARIABLE, HostMonitor
from distmem.recording import directory, store
from distmem.recording.contents import Recording
from distmem.report.announcer import Announcer
from distmem.settings import Settings


class Mirror:
    def __init__(self, node_id: str, host: str, token: str, settings: Settings, run: Path) -> None:
        self.host, self.is_lost = host, False
        self.recording: Recording | None = None
        self.announcer = Announcer(is_quiet=False)
        self.path = directory.new_file(run, host)
        self._writer: store.Writer | None = None
        self._revision = 0
        self._has_warned = False
        self._actor: Any = (
            ray.remote(HostMonitor)
            .options(
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
                runtime_env={"env_vars": {UNWATCHED_VARIABLE: "1"}},
                enable_task_events=False,
            )
            .remote(token, settings, host)
        )
        self.ask()

    def ask(self, is_last: bool = False) -> None:
        method = self._actor.finish if is_last else self._actor.changes_since
        self.request = method.remote(self._revision)

    def collect(self) -> None:
        """Once `request` is ready."""
        try:
            changes = ray.get(self.request, timeout=5)
        except ray.exceptions.ActorUnavailableError:  # Cut off, for now.
            return
        except (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError) as error:
            self.lose(
                "distmem is not installed there"
                if "ModuleNotFound" in str(error)
                else "it or its monitor has gone"
            )
            return
        except ray.exceptions.RayError:
            return
        if changes and changes[0]:
            self._write(*changes)

    def lose(self, reason: str) -> None:
        self.is_lost = True
        terminal.say(f"host {self.host} is lost: {reason}. Its history and verdicts are kept.")
        self.conclude()

    def conclude(self, is_finished: bool = False) -> None:
        """Says in the copy what the host itself could not."""
        if self.recording and self._writer and not self.recording.job.is_finished:
            self.recording.job.is_finished, self.recording.job.is_lost = (
                is_finished,
                not is_finished,
            )
            self._write([store.header_row(self.recording.job, self._revision)], self._writer.keys)
        if self._writer:
            self._writer.close()
            self._writer = None

    def _write(self, rows: list[store.Row], keys: set[store.Key]) -> None:
        try:
            self._writer = self._writer or store.Writer(self.path)
            self._writer.apply(rows, keys)
            self._revision = max(row[2] for row in rows)
            self.recording = store.read(self.path, with_histories=False)
        except (OSError, sqlite3.Error, DistmemError) as error:
            if not self._has_warned and "locked" not in str(error):
                self._has_warned = True
                terminal.say(f"cannot write {self.path} ({error}); the job carries on")
