"""Decides which nodes to assess on each tick, and turns assessments into alarms."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import time
from collections.abc import Iterator

from distmem.analysis.signals import Evidence
from distmem.analysis.verdict import assess
from distmem.monitor.budget import Budget
from distmem.monitor.investigation import Investigation
from distmem.monitor.process import Process
from distmem.monitor.sampler import Sampler
from distmem.monitor.schedule import Schedule
from distmem.monitor.server import Server
from distmem.recording.records import Node
from distmem.recording.store import Recording
from distmem.units import MIB

# Shares of a core, and what may be saved up: for nodes of no concern, and for those of some.
_CALM_BUDGET, _PRESSING_BUDGET = (0.001, 0.04), (0.02, 10.0)
_MAX_TICK_SECONDS = 0.3
_RISE_SHARE = 1 / 16  # Of min_growth: a rise that earns a fresh assessment.
_HOLDER_WAIT_SECONDS = 45.0  # For the holder, when `ignore` may name it.
_CEILING_SECONDS = 3.0
_CEILING_SHARE = 0.002  # Of a core, to refresh a known ceiling. A read takes 7 ms a GiB.
_MAPPED = ("lazy-pages", "file-pages")


class Case:
    """What the judge remembers of one process."""

    def __init__(self, schedule: Schedule, investigation: Investigation) -> None:
        self.schedule, self.investigation = schedule, investigation
        self.ceiling_seconds, self.ceiling_reads = 0.0, 0
        self.leaking_since: float | None = None
        self.is_alarmed = False
        self.recent_live: list[float] = []


class Judge:
    def __init__(
        self,
        recording: Recording,
        sampler: Sampler,
        server: Server,
        clock_offset: float,
        scratch: str,
    ) -> None:
        self._scratch = scratch
        self._recording, self._sampler, self._server = recording, sampler, server
        self._settings, self.clock_offset = recording.job.settings, clock_offset
        self._rise_bytes = max(self._settings.min_growth_mb, 0.25) * MIB * _RISE_SHARE
        self._budgets = {False: Budget(*_CALM_BUDGET), True: Budget(*_PRESSING_BUDGET)}
        self.cases: dict[Process, Case] = {}  # Longest unassessed first.

    def open(self, process: Process) -> None:
        send = functools.partial(self._server.send, process.pid)
        capture = os.path.join(self._scratch, f"{process.node.id}.memray")
        investigation = Investigation(send, self.clock_offset, capture)
        self.cases[process] = Case(Schedule(process.node, self._rise_bytes), investigation)

    def note(self, process: Process, inner_level: float | None = None) -> None:
        """A new sample, or a new reading's level. A rise brings the next assessment forward."""
        level = process.level if inner_level is None else inner_level
        self.cases[process].schedule.note(
            level, self._recording.job.seconds, inner_level is not None
        )

    def evidence(self, process: Process) -> Evidence:
        node, histories = process.node, self._recording.histories
        samples, readings = (
            histories[stream].series(node.id, node.started_seconds)
            for stream in ("samples", "readings")
        )
        return Evidence(node, samples, readings, self._settings)

    def run(self, seconds: float) -> Iterator[Node]:
        """Assesses the nodes that are due, as far as the budgets go, and yields them."""
        due = [entry for entry in self.cases.items() if entry[1].schedule.due_seconds <= seconds]
        deadline = time.monotonic() + _MAX_TICK_SECONDS
        for process, case in due:
            node = process.node
            is_pressing = case.schedule.is_pressing(seconds)
            budget = self._budgets[is_pressing or _is_being_inspected(node, case)]
            if budget and time.monotonic() < deadline:
                with budget.spending():
                    self.assess(process, seconds)
                yield node

    def assess(self, process: Process, seconds: float, is_last: bool = False) -> None:
        node, case = process.node, self.cases[process]
        evidence = self.evidence(process)
        if "descriptors" in node.assessment.growths or node.assessment.is_suspect:
            with contextlib.suppress(OSError):
                node.descriptor_limit = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0]
        node.assessment = assess(evidence, is_last or case.investigation.may_alarm(seconds))
        case.investigation.advance(evidence)
        self._alarm(node, case, seconds, is_last)
        if any(filling.mechanism in _MAPPED for filling in node.assessment.fillings):
            self._read_ceilings(process, case, seconds)
        case.schedule.assessed(seconds, _is_being_inspected(node, case))
        self.cases[process] = self.cases.pop(process)

    def _alarm(self, node: Node, case: Case, seconds: float, is_last: bool) -> None:
        if node.assessment.verdict != "leak":
            case.leaking_since, case.is_alarmed = None, False
            return
        case.leaking_since = case.leaking_since or seconds
        may_be_ignored = bool(self._settings.ignore) and case.investigation.is_open and not is_last
        is_unknown = not (node.cause and node.cause.holders)
        if may_be_ignored and is_unknown and seconds - case.leaking_since < _HOLDER_WAIT_SECONDS:
            return
        if not case.is_alarmed and not self._recording.is_ignored(node):
            case.is_alarmed = True
            node.alarm_seconds.append(seconds)

    def _read_ceilings(self, process: Process, case: Case, seconds: float) -> None:
        if seconds >= case.ceiling_seconds:
            started = time.thread_time()
            self._sampler.read_ceilings(process)
            case.ceiling_reads += 1
            pause = min(_CEILING_SECONDS * 1.3 ** (case.ceiling_reads - 2), 60)
            if process.node.ceilings:
                pause = max(pause, (time.thread_time() - started) / _CEILING_SHARE)
            case.ceiling_seconds = seconds + pause


def _is_being_inspected(node: Node, case: Case) -> bool:
    return node.assessment.verdict == "leak" and case.investigation.is_open
