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
_GONE = (ProcessLookupError, FileNotFoundError)
_FOOTPRINT = len(table.KEYS) + COLUMNS.index("footprint")


@dataclasses.dataclass
class Sample:
    rows: table.Rows
    changed: set[Process]
    ended: set[Process]
    replaced: list[Process]  # By exec.

    @property
    def footprint_bytes(self) -> float:
        return float(self.rows[:, _FOOTPRINT].sum(dtype=np.float64))


class Sampler:
    def __init__(self) -> None:
        self._places: dict[Process, int] = {}
        self._rows = table.blank(0, COLUMNS)
        self._turns: collections.deque[Process] = collections.deque()
        self._urgent: set[Process] = set()
        self._rollups: dict[Process, None] = {}
        self._page_walks = Budget(_PAGE_WALK_SHARE, burst_seconds=0.5)
        self._gpus = Gpus()
        self._has_swap = procfs.figure(procfs.read("/proc/meminfo"), b"SwapTotal:") > 0

    def add(self, processes: list[Process]) -> None:
        self._places.update({process: len(self._places) + i for i, process in enumerate(processes)})
        self._rows = np.concatenate([self._rows, table.blank(len(processes), COLUMNS)])
        self._turns.extendleft(processes)
        self._note_relatives(processes)

    def sample(self, seconds: float) -> Sample:
        sample = Sample(self._rows, set(), set(), [])
        has_swap = self._has_swap
        for process in self._places:
            try:
                if process.read_memory(has_swap):
                    sample.changed.add(process)
            except _GONE:
                sample.ended.add(process)
            except OSError:  # Not ours to read, for now.
                continue
        self._read_counts(sample)
        self._read_rollups(sample)
        sample.changed.update(self._gpus.read(self._places, seconds))
        sample.changed -= sample.ended
        for process in sample.changed:
            self._rows[self._places[process]] = process.row()
        if sample.ended:
            self._remove(sample.ended)
        sample.rows = self._rows[self._rows[:, table.NODE] > 0]  # NaN until first read.
        sample.rows[:, table.SECONDS] = seconds
        return sample

    def read_ceilings(self, process: Process) -> None:
        if self._page_walks:
            with self._page_walks.spending(), contextlib.suppress(OSError):
                process.read_ceilings()

    def _read_counts(self, sample: Sample) -> None:
        turns = min(len(self._turns), max(_MIN_COUNT_READS, len(self._turns) // _COUNT_TICKS))
        due, self._urgent = self._urgent | {self._turns[i] for i in range(turns)}, set()
        self._turns.rotate(-turns)
        # Parents first, since a parent's rollup also gives its new forks their shares.
        for process in sorted(due - sample.ended, key=lambda process: process.node.id):
            try:
                if process.read_counts():
                    sample.replaced.append(process)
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
            for relative in (parent, *parent.children):
                relative.expire_rollup()

    def _remove(self, ended: set[Process]) -> None:
        remaining = [process for process in self._places if process not in ended]
        self._rows = self._rows[[self._places[process] for process in remaining]]
        self._places = {process: place for place, process in enumerate(remaining)}
        self._turns = collections.deque(process for process in self._turns if process not in ended)
        self._urgent -= ended
        self._rollups = {process: None for process in self._rollups if process not in ended}
        self._note_relatives(ended)
