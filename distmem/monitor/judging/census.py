"""When to take a census of a node: once it has settled, and when the last is out of date."""

from __future__ import annotations

import math
from collections.abc import Callable

from distmem.analysis import named, parts
from distmem.collection.budget import Budget
from distmem.collection.processes.process import Process
from distmem.collection.readings.meter import Meter
from distmem.reader.records import Request, Snapshot
from distmem.recording.findings import Finding
from distmem.units import MIB

_SHARE, _BURST_SECONDS = 0.001, 8.0  # Of a core, for one node.
_FIRST_SECONDS = 1.5
_GAP_SECONDS, _MAX_GAP_SECONDS = 3.0, 600.0
_MAX_SEARCH_SECONDS = 3600.0
_OWN_SHARE = 0.12
_FEW_MODULES = 10
_GAP_GROWTH = 1.3
_SEARCH_GROWTH = 2  # Of the time between searches for a model or its steps.
# So much that no variable of the job's holds is worth the libraries' variables too.
_DEEP_BYTES, _DEEP_SHARE = 96 * MIB, 0.3


class Census:
    def __init__(self, ask: Callable[[Request], None], budget: Budget | None) -> None:
        """`budget` is an ended node's, so that workers which come and go earn no more than one."""
        self._ask, self.budget = ask, Budget(_SHARE, _BURST_SECONDS) if budget is None else budget
        self._is_waiting = self._is_trained = False
        self._asked_at = -math.inf
        self._gap_seconds = self._search_seconds = _GAP_SECONDS
        self._level = self._unheld_at_deep = 0.0
        self._modules = self._taken = 0
        self._needs_depth = False

    def receive(self, snapshot: Snapshot | None) -> None:
        self._is_waiting, self._taken = False, self._taken + 1
        self.budget.spend(snapshot.cpu_seconds if snapshot else 1)
        if snapshot and snapshot.regions:
            self._level = snapshot.regions.anonymous
            self._is_trained = bool(snapshot.model)
            if snapshot.model and snapshot.model.steps_per_second:  # It only needs checking now.
                self._search_seconds = min(
                    self._search_seconds * _SEARCH_GROWTH**2, _MAX_SEARCH_SECONDS
                )
            if snapshot.is_deep:
                self._needs_depth = any(
                    path.parent is None and path.label in snapshot.libraries and named.is_data(path)
                    for path in snapshot.paths
                )

    def take_now(self, process: Process, finding: Finding) -> bool:
        """For a single look. Returns whether it is complete."""
        is_deep = self._taken == 1 and self._is_worth_depth(process, _unheld_bytes(finding))
        if not self._is_waiting and (is_deep or not self._taken) and not _is_borrower(process):
            self._is_waiting = True
            self._ask(Request(is_deep, is_census=True))
        return not self._is_waiting

    def consider(self, process: Process, meter: Meter, finding: Finding, seconds: float) -> None:
        """After each reading."""
        size, waited = process.resident - process.library_bytes, seconds - self._asked_at
        is_importing = 0 < self._modules < meter.module_count - _FEW_MODULES
        self._modules = meter.module_count
        if size < parts.INTERPRETER_BYTES or self._is_waiting or waited < _GAP_SECONDS:
            return
        if (
            seconds - process.node.started_seconds < _FIRST_SECONDS
            or is_importing
            or _is_borrower(process)
        ):
            return
        unheld = _unheld_bytes(finding)
        is_deep = self._taken > 1 and self._is_worth_depth(process, unheld)
        has_moved = abs(process.anonymous - self._level) > parts.stale_bytes(self._level)
        wants_steps = meter.may_train and meter.steps.is_wanted(seconds)
        is_searching = wants_steps or (
            meter.may_train and (self._taken < 3 or not self._is_trained)
        )
        is_searching |= bool(meter.used_tables - process.node.table_items.keys())
        if not self._taken or ((has_moved or is_deep) and waited >= self._gap_seconds):
            self._gap_seconds = min(self._gap_seconds * _GAP_GROWTH, _MAX_GAP_SECONDS)
        elif is_searching and waited >= self._search_seconds:
            self._search_seconds = min(self._search_seconds * _SEARCH_GROWTH, _MAX_SEARCH_SECONDS)
        else:
            return
        if self.budget:
            self._is_waiting, self._asked_at = True, seconds
            self._unheld_at_deep = unheld if is_deep else self._unheld_at_deep
            is_deep |= self._needs_depth
            self._ask(Request(is_deep, is_census=True, wants_steps=wants_steps))

    def _is_worth_depth(self, process: Process, unheld_bytes: float) -> bool:
        least = max(_DEEP_BYTES, _DEEP_SHARE * process.resident, 2 * self._unheld_at_deep)
        return unheld_bytes > least


def _is_borrower(process: Process) -> bool:
    """A fork with little of its own, whose census would be its parent's again."""
    return process.is_fork and process.private_bytes < _OWN_SHARE * process.anonymous


def _unheld_bytes(finding: Finding) -> float:
    return sum(part.bytes for part in finding.parts if part.kind in ("native", "unknown"))
