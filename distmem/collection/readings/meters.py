"""Gets access to each Python process, and decides when each is worth a reading."""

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
from distmem.collection.readings.rows import Reading
from distmem.reader.cpython.interpreter import NoPython, UnknownLayout
from distmem.reader.libraries import shared_memory
from distmem.reader.memory import FILES, Gone, Memory, Unreadable
from distmem.units import MIB

# Shares of a core. A calm process earns its share by its size, since that is what is at stake.
_CALM_SHARE_PER_GIB, _MAX_CALM_SHARE, _GROWING_SHARE, _SUSPECT_SHARE = 0.002, 0.002, 0.005, 0.05
_CALM_BUDGET, _GROWING_BUDGET = (0.005, 1.0), (0.05, 10.0)
_MAX_CALM_SECONDS, _MAX_IDLE_SECONDS = 8.0, 32.0
_MAX_TICK_SECONDS = 0.25
_NEW_HIGH_BYTES, _GROWING_SECONDS = MIB, 6.0  # After a new high, it counts as growing for so long.
_STILL_CPU_SECONDS = 0.01
_FIRST_READINGS = 3  # What the analysis needs.
_TRIES = 4  # A process that is starting has no interpreter yet.
_EMBEDDING_BYTES = 32 * MIB  # A program with another name may hold a Python, if it grows so far.
_MAX_UNCREDITED = 4096
_MAX_FACTS_SECONDS = 60.0


@dataclasses.dataclass
class _State:
    memory: Memory | None = None
    meter: Meter | None = None
    is_lost: bool = False
    tries: int = 0
    readings: int = 0
    due_seconds: float = 0.0
    busy_due_seconds: float = 0.0  # Sooner, if its memory changes.
    facts_due_seconds: float = 0.0
    idle_seconds: float = 0.0
    cost_seconds: float = 0.0
    cpu_seconds: float = 0.0
    highest: float = math.inf
    growing_until: float = -math.inf
    suspect_until: float = -math.inf
    segments: list[str] = dataclasses.field(default_factory=list)  # A tracker's, with their maker.
    maker: Process | None = None
    search_due_seconds: float = 0.0
    last: Reading | None = None
    recent_live: list[float] = dataclasses.field(default_factory=list)


class Meters:
    def __init__(self, clock_offset: float) -> None:
        self._clock_offset = clock_offset
        self._states: dict[Process, _State] = {}  # Longest unread first.
        self._budgets = {False: Budget(*_CALM_BUDGET), True: Budget(*_GROWING_BUDGET)}
        self.held_descriptors = 0
        self.new_facts: list[Process] = []  # Also those that have proved unreadable.

    def of(self, process: Process) -> Meter | None:
        return self._states[process].meter if process in self._states else None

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
            state.memory, state.tries, state.due_seconds = Memory(process.pid, descriptors), 0, 0
            self.held_descriptors += len(FILES)

    def has_lost(self, process: Process) -> bool:
        """Whether the address space that it was reading has gone."""
        state = self._states.get(process)
        return bool(state and (state.is_lost or (state.memory and state.memory.is_gone)))

    def hurry(self, process: Process, until_seconds: float, is_suspect: bool = False) -> None:
        if state := self._states.get(process):
            state.suspect_until = until_seconds if is_suspect else state.suspect_until
            state.growing_until = max(state.growing_until, until_seconds)
            state.due_seconds = min(state.due_seconds, state.busy_due_seconds)

    def read(
        self, seconds: float, changed: Collection[Process], has_room: Callable[[int], bool]
    ) -> Iterator[tuple[Process, Reading, list[float]]]:
        """Each reading that is due, with its row."""
        for process in changed:
            self._note_change(process, seconds)
        deadline = time.monotonic() + _MAX_TICK_SECONDS
        for process, state in [e for e in self._states.items() if e[1].due_seconds <= seconds]:
            is_growing = seconds < state.growing_until
            budget = self._budgets[is_growing or state.readings < _FIRST_READINGS]
            if budget and time.monotonic() < deadline:
                with budget.spending():
                    found = self._try_to_read(process, state, seconds, has_room)
                self._states[process] = self._states.pop(process)
                if found:
                    yield process, *found

    def _note_change(self, process: Process, seconds: float) -> None:
        state = self._states.get(process)
        if not state:
            if process.anonymous > _EMBEDDING_BYTES:
                self._states[process] = _State(tries=_TRIES - 1)
        elif state.meter:
            if process.anonymous >= state.highest + _NEW_HIGH_BYTES:
                state.highest = process.anonymous
                self.hurry(process, seconds + _GROWING_SECONDS)
                state.due_seconds = min(
                    state.due_seconds, seconds + state.cost_seconds / _GROWING_SHARE - 1
                )
            state.due_seconds = min(state.due_seconds, state.busy_due_seconds)

    def _try_to_read(
        self, process: Process, state: _State, seconds: float, has_room: Callable[[int], bool]
    ) -> tuple[Reading, list[float]] | None:
        try:
            if state.meter or self._attach(process, state, seconds, has_room):
                return self._read(process, state, seconds)
        except Gone:
            self._close(state)
            state.is_lost = True
        except Exception:  # Torn, or it has just ended. Samples stand in until a reading works.
            state.due_seconds = seconds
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
                state.meter, state.highest = Meter(state.memory), process.anonymous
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
        state.due_seconds = seconds + state.tries if state.tries < _TRIES else math.inf
        if state.tries >= _TRIES:
            self._close(state)
            node.unread = problem if node.is_python else None
            self.new_facts.append(process)
        return False

    def _read(
        self, process: Process, state: _State, seconds: float
    ) -> tuple[Reading, list[float]] | None:
        node, meter, started = process.node, state.meter, time.thread_time()
        assert meter
        is_growing, is_suspect = seconds < state.growing_until, seconds < state.suspect_until
        now = time.monotonic() - self._clock_offset
        reading = meter.read(now, node.gauges, is_growing, is_suspect)
        figures = reading.figures
        figures["anonymous"], figures["writable"] = process.sizes_now()
        if "live" not in figures:
            figures["live"] = figures["anonymous"] + meter.untouched_bytes()
        is_idle = reading == state.last
        if is_idle and is_growing and _is_held_up(process, state, meter):
            return None  # A gap in the readings counts neither as growth nor as its end.
        cost = time.thread_time() - started
        state.cost_seconds = min(cost, (state.cost_seconds or cost) * 1.5)  # Imports are one-offs.
        share = min(_CALM_SHARE_PER_GIB * max(process.anonymous, MIB) / 2**30, _MAX_CALM_SHARE)
        share = _SUSPECT_SHARE if is_suspect else _GROWING_SHARE if is_growing else share
        pause = min(state.cost_seconds / share, _MAX_CALM_SECONDS)
        state.readings += 1
        pause = pause - 0.5 if state.readings >= _FIRST_READINGS else 0
        state.idle_seconds = min(2 * max(state.idle_seconds, pause, 1), _MAX_IDLE_SECONDS) * is_idle
        state.busy_due_seconds = seconds + pause
        is_resting = not is_growing and state.readings >= _FIRST_READINGS
        state.due_seconds = seconds + max(pause, state.idle_seconds * is_resting)
        if meter.has_new_facts or (seconds >= state.facts_due_seconds and not is_idle):
            self._read_facts(process, state, meter, seconds)
        state.last = reading
        if not node.has_probe and node.name.startswith(shared_memory.TRACKER):
            state.due_seconds = seconds
            self._credit_segments(state, meter.newly_tracked(), seconds)
        return reading, rows.row(node, reading, now, state.recent_live)

    def _credit_segments(self, tracker: _State, names: list[str], seconds: float) -> None:
        """To the process that still has one of their names. It is looked for only now and then."""
        tracker.segments = [*tracker.segments, *names][-_MAX_UNCREDITED:]
        if names and seconds >= tracker.search_due_seconds:
            started = time.thread_time()
            others = ((p, s.meter) for p, s in self._states.items() if s.meter and s is not tracker)
            tracker.maker = next(
                (p for p, meter in others if meter.has_made(names[:4])), tracker.maker
            )
            pause = (time.thread_time() - started) / (
                _GROWING_SHARE if tracker.maker else _SUSPECT_SHARE
            )
            tracker.search_due_seconds = seconds + pause
        if tracker.segments and tracker.maker and (meter := self.of(tracker.maker)):
            meter.segments.add(tracker.segments)
            tracker.segments = []
            self.hurry(tracker.maker, seconds + _GROWING_SECONDS)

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
