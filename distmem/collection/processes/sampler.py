"""Reads every process each tick, and takes the dearer reads in turns."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Iterable

import numpy as np

from distmem.collection import table
from distmem.collection.budget import Budget
from distmem.collection.processes import procfs
from distmem.collection.processes.gpu import Gpus
from distmem.collection.processes.process import COLUMNS, Process

_MIN_COUNT_READS = 6  # Processes a tick whose threads and descriptors are counted.
_COUNT_TICKS = 60  # The longest that any process waits for its turn.
_PAGE_WALK_SHARE = 0.001
_MIN_SHARED_BYTES = 8 * 2**20
_GONE = (ProcessLookupError, FileNotFoundError)
_FOOTPRINT = len(table.KEYS) + COLUMNS.index("footprint")


@dataclasses.dataclass
class Sample:
    rows: table.Rows
    changed: set[Process]
    ended: set[Process]
    replaced: list[Process]  # By exec.
    footprint_bytes: float = 0  # The job's, with shared pages once.


class Sampler:
    def __init__(self) -> None:
        self._places: dict[Process, int] = {}
        self._rows = table.blank(0, COLUMNS)
        self._turns: collections.deque[Process] = collections.deque()
        self._urgent: set[Process] = set()
        self._rollups: dict[Process, None] = {}
        self._moved: set[Process] = set()  # Since the last tick.
        self._stale: set[Process] = set()
        self._page_walks = Budget(_PAGE_WALK_SHARE, burst_seconds=0.5)
        self._gpus = Gpus()
        self._has_swap = procfs.figure(procfs.read("/proc/meminfo"), b"SwapTotal:") > 0

    def add(self, processes: list[Process]) -> None:
        self._places.update({process: len(self._places) + i for i, process in enumerate(processes)})
        self._rows = np.concatenate([self._rows, table.blank(len(processes), COLUMNS)])
        self._turns.extendleft(processes)
        self._note_relatives(processes)

    def glance(self, seconds: float) -> list[Process]:
        """Between ticks: reads sizes alone, and returns the processes whose size has changed."""
        changed = self._read_sizes(set())
        for process in changed:
            process.note_peak(seconds)
        self._moved.update(changed)
        return changed

    def sample(self, seconds: float) -> Sample:
        sample, self._moved = Sample(self._rows, self._moved, set(), []), set()
        sample.changed.update(self._read_sizes(sample.ended))
        self._read_counts(sample)
        self._read_rollups(sample)
        sample.changed.update(self._gpus.read(self._places, seconds))
        sample.changed -= sample.ended
        for process in sample.changed:
            process.note_peak(seconds)
            self._rows[self._places[process]] = process.row()
        self._moved = {process for process in sample.changed if process.excess}  # For one row only.
        if sample.ended:
            self._remove(sample.ended)
        sample.rows = self._rows[self._rows[:, table.NODE] > 0]  # NaN until first read.
        sample.rows[:, table.SECONDS] = seconds
        sample.footprint_bytes = self._footprint_bytes(sample.rows)
        return sample

    def read_ceilings(self, process: Process) -> None:
        if self._page_walks:
            with self._page_walks.spending(), contextlib.suppress(OSError):
                process.read_ceilings()

    def _read_sizes(self, ended: set[Process]) -> list[Process]:
        changed, has_swap = [], self._has_swap
        for process in self._places:
            try:
                if process.read_memory(has_swap):
                    changed.append(process)
            except _GONE:
                ended.add(process)
            except OSError:  # Not ours to read, for now.
                continue
        return changed

    def _footprint_bytes(self, rows: table.Rows) -> float:
        """Shares that were measured at different times would count a page more than once."""
        self._stale = {p for p in self._stale if p.is_share_stale and p in self._places}
        if not self._stale:
            return float(rows[:, _FOOTPRINT].sum(dtype=np.float64))
        return sum(p.private_bytes for p in self._places) + max(
            p.shared_memory for p in self._places
        )

    def _read_counts(self, sample: Sample) -> None:
        turns = min(len(self._turns), max(_MIN_COUNT_READS, len(self._turns) // _COUNT_TICKS))
        due, self._urgent = self._urgent | {self._turns[i] for i in range(turns)}, set()
        self._turns.rotate(-turns)
        if sample.changed:  # The likeliest to have had a peak.
            due.add(max(sample.changed, key=lambda process: process.resident))
        # Parents first, since a parent's rollup also gives its new forks their shares.
        for process in sorted(due - sample.ended, key=lambda process: process.node.id):
            try:
                if process.read_counts():
                    sample.replaced.append(process)
                process.read_high_water()
            except _GONE:
                sample.ended.add(process)
            except OSError:
                continue
            sample.changed.add(process)
            if process.counts_rose:
                self._urgent.add(process)
            if process.needs_rollup:
                self._rollups[process] = None

    def _read_rollups(self, sample: Sample) -> None:
        if any(
            p.shared_memory > 1.1 * p.measured_shared_memory + _MIN_SHARED_BYTES
            for p in sample.changed
        ):
            self._expire([p for p in self._places if p.shared_memory > _MIN_SHARED_BYTES / 8])
        while self._rollups and self._page_walks:
            process = next(iter(self._rollups))
            del self._rollups[process]
            with self._page_walks.spending(), contextlib.suppress(OSError):
                process.read_rollup()
                sample.changed.update({process, *process.children} & self._places.keys())

    def _note_relatives(self, processes: Iterable[Process]) -> None:
        parents = {process.parent for process in processes if process.parent in self._places}
        for parent in filter(None, parents):
            self._urgent.add(parent)
            self._expire([parent, *parent.children])

    def _expire(self, processes: list[Process]) -> None:
        for process in processes:
            process.expire_rollup()
            if process.is_share_stale:
                self._stale.add(process)
                self._rollups[process] = None

    def _remove(self, ended: set[Process]) -> None:
        remaining = [process for process in self._places if process not in ended]
        self._rows = self._rows[[self._places[process] for process in remaining]]
        self._places = {process: place for place, process in enumerate(remaining)}
        self._turns = collections.deque(process for process in self._turns if process not in ended)
        self._urgent -= ended
        self._rollups = {process: None for process in self._rollups if process not in ended}
        self._note_relatives(ended)
