"""When a node is next worth assessing. An assessment costs as much as 500 samples."""

from __future__ import annotations

import math

from distmem.analysis.signals import LEAK_SECONDS
from distmem.collection.nodes import Node
from distmem.recording.findings import Finding

_BLOCK_SECONDS = 4.0
_STREAK = 3  # Blocks in a row, each with a higher floor: by chance, one time in 24 at the most.
_CALM_SECONDS = 3.0  # Between assessments of a node that has risen but is no suspect,
_GROWING_SECONDS = 4.0  # of one whose growth is known,
_QUIET_SECONDS = 120.0  # and of one that has not risen.


class _Level:
    """One number for the signals from one side, which rises whenever any of them does."""

    __slots__ = ("_block", "_floor", "_last_floor", "lowest", "now", "streak")

    def __init__(self) -> None:
        self.now = self.lowest = self._floor = self._last_floor = math.inf
        self._block = 0.0
        self.streak = 0

    def note(self, value: float, seconds: float, rise: float) -> bool:
        """Whether it is up on its lowest since the last assessment."""
        self.now = value
        if seconds >= self._block:
            self.streak = self.streak + 1 if self._floor >= self._last_floor + rise else 0
            self._block, self._last_floor, self._floor = (
                seconds + _BLOCK_SECONDS,
                self._floor,
                value,
            )
        elif value < self._floor:
            self._floor = value
        if value < self.lowest:
            self.lowest = value
        return value >= self.lowest + rise


class Schedule:
    def __init__(self, node: Node, finding: Finding, rise_bytes: float) -> None:
        self._node, self._finding, self._rise_bytes = node, finding, rise_bytes
        self._outer, self._inner = _Level(), _Level()
        self._assessed_seconds = node.started_seconds
        self.due_seconds = node.started_seconds + LEAK_SECONDS + 1

    def is_pressing(self, seconds: float) -> bool:
        """Whether its first verdict is due, or a new leak may be showing."""
        assessment, age = self._finding.assessment, seconds - self._node.started_seconds
        if assessment.verdict == "undecided" and age >= LEAK_SECONDS:
            return True
        is_climbing = max(self._outer.streak, self._inner.streak) >= _STREAK
        return assessment.is_suspect or (is_climbing and assessment.verdict != "leak")

    def note(self, level: float, seconds: float, is_inner: bool) -> None:
        has_risen = (self._inner if is_inner else self._outer).note(
            level, seconds, self._rise_bytes
        )
        if has_risen and self._finding.assessment.verdict != "leak":
            pause = 0 if self._finding.assessment.is_suspect else _CALM_SECONDS
            self.due_seconds = min(self.due_seconds, self._assessed_seconds + pause)

    def assessed(self, seconds: float, is_being_inspected: bool) -> None:
        self._assessed_seconds = seconds
        self._outer.lowest, self._inner.lowest = self._outer.now, self._inner.now
        assessment, age = self._finding.assessment, seconds - self._node.started_seconds
        if is_being_inspected:
            pause = 1.0
        elif assessment.growths or assessment.is_suspect:
            pause = _GROWING_SECONDS
        elif assessment.verdict == "undecided":
            pause = max(LEAK_SECONDS + 1 - age, _CALM_SECONDS)
        else:  # Slack shows only once it has stayed for a while.
            may_be_slack = self._node.facts and assessment.resident_bytes >= 32 * self._rise_bytes
            pause = min(_QUIET_SECONDS, age) if may_be_slack else _QUIET_SECONDS
        self.due_seconds = seconds + pause
