"""Saves the recording every few seconds, and lives with a disk that will not take it."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from pathlib import Path

from distmem.recording.contents import Recording
from distmem.recording.history import OF_THE_JOB
from distmem.recording.store import Writer

SAVE_SECONDS = 3.0  # With a tick on top, a crash loses less than 5 s.


class Recorder:
    def __init__(self, recording: Recording, path: Path, warn: Callable[[str], None]) -> None:
        self._recording, self._path, self._warn = recording, path, warn
        self._writer: Writer | None = None
        self._saved_seconds = -SAVE_SECONDS
        self._has_warned = False

    @property
    def is_due(self) -> bool:
        return self._recording.job.seconds - self._saved_seconds >= SAVE_SECONDS - 0.2

    def save(self, changed_nodes: set[int], is_last: bool = False) -> None:
        """Empties `changed_nodes` if it succeeds. What fails to be saved is tried again."""
        recording = self._recording
        self._saved_seconds = recording.job.seconds
        for stream, history in recording.histories.items():
            history.seal(None if stream in OF_THE_JOB else recording.nodes)
        try:
            if self._writer and self._writer.has_vanished:
                self._close()
                raise FileNotFoundError(2, "it was removed")
            self._writer = self._writer or Writer(self._path)
            self._writer.save(recording, changed_nodes)
            changed_nodes.clear()
        except (OSError, sqlite3.Error) as error:
            is_busy = "locked" in str(error)  # A reader has it for the moment.
            if not is_busy and not self._has_warned:
                self._has_warned = True
                reason = error.strerror if isinstance(error, OSError) else error
                self._warn(f"cannot write {self._path} ({reason}); the job and its alarms carry on")
        if is_last:
            self._close()

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
