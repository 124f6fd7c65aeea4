"""Gets access to each Python process, and takes the readings that are due."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from distmem.collection.budget import Budget
from distmem.collection.nodes import DENIED
from distmem.collection.processes import procfs
from distmem.collection.processes.process import Process
from distmem.collection.readings import rows
from distmem.collection.readings.meter import Meter
from distmem.collection.readings.pace import Pace
from distmem.collection.readings.rows import Reading
from distmem.collection.readings.tracker import Tracker
from distmem.reader.cpython.interpreter import NoPython, UnknownLayout
from distmem.reader.libraries import shared_memory
from distmem.reader.memory import FILES, Gone, Memory, Unreadable
from distmem.units import MIB

# Shares of a core, and what may be saved up: for calm processes, and for new or growing ones.
_CALM_BUDGET, _GROWING_BUDGET = (0.005, 1.0), (0.05, 10.0)
_MAX_TICK_SECONDS = 0.25
_STILL_CPU_SECONDS = 0.01
_TRIES = 4  # A process that is starting has no interpreter yet.
_MAX_FAILURES = 20  # Readings in a row. Fewer may all have been torn.
_EMBEDDING_BYTES = 32 * MIB  # A program with another name may hold a Python, if it grows so far.
_MAX_FACTS_SECONDS = 60.0


@dataclasses.dataclass
class _State:
    memory: Memory | None = None
    meter: Meter | None = None
    is_lost: bool = False
    tries: int = 0
    failures: int = 0
    facts_due_seconds: float = 0.0
    cpu_seconds: float = 0.0
    last: Reading | None = None
    pace: Pace = dataclasses.field(default_factory=Pace)
    tracker: Tracker = dataclasses.field(default_factory=Tracker)
    recent_live: list[float] = dataclasses.field(default_factory=list)


class Meters:
    def __init__(self, clock_offset: float, is_patient: bool = True) -> None:
        self._clock_offset, self._tries = clock_offset, _TRIES if is_patient else 1
        self._states: dict[Process, _State] = {}  # Longest unread first.
        self._budgets = {False: Budget(*_CALM_BUDGET), True: Budget(*_GROWING_BUDGET)}
        self.held_descriptors = 0
        self.new_facts: list[Process] = []  # Also those that have proved unreadable.

    def of(self, process: Process) -> Meter | None:
        return self._states[process].meter if process in self._states else None

    @property
    def has_tried_all(self) -> bool:
        return all(state.meter or state.tries or state.is_lost for state in self._states.values())

    def add(self, process: Process) -> None:
        """Also after exec, which ends an address space."""
        self.remove(process)
        if process.node.is_python:
            self._states[process] = _State()

    def remove(self, process: Process) -> None:
        if process in self._states:
            self._close(self._states.pop(process))

    def admit(self, process: Process, descriptors: Sequence[int]) -> None:
        """Takes over the descriptors that a probe has sent."""
        state = self._states.setdefault(process, _State())
        if state.memory:
            for descriptor in descriptors:
                os.close(descriptor)
        elif descriptors:
            state.memory, state.tries, state.pace = Memory(process.pid, descriptors), 0, Pace()
            self.held_descriptors += len(FILES)

    def has_lost(self, process: Process) -> bool:
        """Whether the address space that it was reading has gone."""
        state = self._states.get(process)
        return bool(state and (state.is_lost or (state.memory and state.memory.is_gone)))

    def hurry(self, process: Process, seconds: float, for_seconds: float, is_suspect: bool) -> None:
        if self.of(process):
            self._states[process].pace.hurry(seconds, for_seconds, is_suspect)

    def read(
        self, seconds: float, changed: Collection[Process], has_room: Callable[[int], bool]
    ) -> Iterator[tuple[Process, Reading, list[float]]]:
        """Each reading that is due, with its row."""
        for process in changed:
            if process in self._states:
                self._states[process].pace.note_size(process.anonymous, seconds)
            elif process.anonymous > _EMBEDDING_BYTES:
                self._states[process] = _State(tries=_TRIES - 1)
        deadline = time.monotonic() + _MAX_TICK_SECONDS
        for process, state in [e for e in self._states.items() if e[1].pace.due_seconds <= seconds]:
            budget = self._budgets[state.pace.is_growing(seconds) or state.pace.is_new]
            if budget and time.monotonic() < deadline:
                with budget.spending():
                    found = self._try_to_read(process, state, seconds, has_room)
                self._states[process] = self._states.pop(process)
                if found:
                    yield process, *found

    def _try_to_read(
        self, process: Process, state: _State, seconds: float, has_room: Callable[[int], bool]
    ) -> tuple[Reading, list[float]] | None:
        try:
            if state.meter or self._attach(process, state, seconds, has_room):
                return self._read(process, state, seconds)
        except Gone:
            self._close(state)
            state.is_lost = True
        except Exception as error:  # Samples stand in until a reading works.
            state.failures += 1
            if state.failures == _MAX_FAILURES:
                process.node.unread = f"reading its memory keeps failing, with {error!r}"
                self.new_facts.append(process)
        return None

    def _attach(
        self, process: Process, state: _State, seconds: float, has_room: Callable[[int], bool]
    ) -> bool:
        node, problem = process.node, None
        try:
            if not state.memory and has_room(len(FILES)):
                state.memory = Memory(process.pid)
                self.held_descriptors += len(FILES)
            if state.memory:
                state.memory.refresh()
                state.meter = Meter(state.memory)
                node.is_python, node.unread = True, None
                return True
            problem = "the monitor has no descriptor to spare for it"
        except PermissionError:
            problem = DENIED
        except UnknownLayout as error:
            problem = str(error)
        except NoPython:
            problem = "it runs no CPython that distmem can find"
        except (Unreadable, OSError):
            problem = "its memory cannot be read on this system"
        state.tries += 1
        state.pace.due_seconds = seconds + state.tries if state.tries < self._tries else math.inf
        if state.tries >= self._tries:
            self._close(state)
            node.unread = problem if node.is_python else None
            self.new_facts.append(process)
        return False

    def _read(
        self, process: Process, state: _State, seconds: float
    ) -> tuple[Reading, list[float]] | None:
        node, meter, pace, started = process.node, state.meter, state.pace, time.thread_time()
        assert meter
        now = time.monotonic() - self._clock_offset
        reading = meter.read(now, node.gauges, pace.is_growing(seconds), pace.is_suspect(seconds))
        figures = reading.figures
        figures["anonymous"], figures["writable"] = process.sizes_now()
        if "live" not in figures:
            figures["live"] = figures["anonymous"] + meter.untouched_bytes()
        is_idle, state.last, state.failures, node.unread = reading == state.last, reading, 0, None
        if is_idle and pace.is_growing(seconds) and _is_held_up(process, state, meter):
            return None  # A gap in the readings counts neither as growth nor as its end.
        pace.note_reading(seconds, time.thread_time() - started, process.anonymous, is_idle)
        if meter.has_new_facts or (seconds >= state.facts_due_seconds and not is_idle):
            self._read_facts(process, state, meter, seconds)
        if not node.has_probe and node.name.startswith(shared_memory.TRACKER):
            self._credit_segments(state, meter.newly_tracked(), seconds)
        return reading, rows.row(node, reading, now, state.recent_live)

    def _credit_segments(self, own: _State, names: list[str], seconds: float) -> None:
        own.pace.due_seconds = seconds
        others = (
            state.meter for state in self._states.values() if state.meter and state is not own
        )
        if maker := own.tracker.credit(names, others, seconds):
            for state in self._states.values():
                if state.meter is maker:
                    state.pace.hurry(seconds)

    def _read_facts(self, process: Process, state: _State, meter: Meter, seconds: float) -> None:
        """A worker takes its name and its rank early on, so they are read ever less often."""
        node = process.node
        state.facts_due_seconds = seconds + min(
            (seconds - node.started_seconds) / 2, _MAX_FACTS_SECONDS
        )
        with contextlib.suppress(Unreadable):
            if (facts := meter.facts()) != node.facts:
                node.facts = facts
                self.new_facts.append(process)

    def _close(self, state: _State) -> None:
        if state.memory:
            state.memory.close()
            self.held_descriptors -= len(FILES)
        state.memory = state.meter = None


def _is_held_up(process: Process, state: _State, meter: Meter) -> bool:
    """Whether it is suspended, or waits for something while it holds the GIL."""
    before, state.cpu_seconds = state.cpu_seconds, procfs.cpu_seconds(process.pid)
    is_still = state.cpu_seconds - before < _STILL_CPU_SECONDS
    return (is_still and meter.interpreter.is_locked) or procfs.stat(process.pid).state in b"Tt"
