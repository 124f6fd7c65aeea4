"""Decides which nodes to assess on each tick, and turns assessments into findings and alarms."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import resource
import time
from collections.abc import Iterator

from distmem.analysis import gauges, holders, makeup
from distmem.analysis.holders import Tree
from distmem.analysis.signals import Evidence
from distmem.analysis.verdict import assess, failed
from distmem.collection.budget import Budget
from distmem.collection.nodes import Node
from distmem.collection.processes.process import Process
from distmem.collection.processes.sampler import Sampler
from distmem.collection.readings.meters import Meters
from distmem.collection.snapshots import Snapshots
from distmem.monitor.judging.census import Census
from distmem.monitor.judging.investigation import Investigation, evidence_bytes
from distmem.monitor.judging.native_stack import NativeStacks
from distmem.monitor.judging.schedule import Schedule
from distmem.reader.records import Snapshot
from distmem.recording.contents import Recording
from distmem.recording.findings import Assessment, Finding

# Shares of a core, and what may be saved up: for nodes of no concern, and for those of some.
_CALM_BUDGET, _PRESSING_BUDGET = (0.001, 0.04), (0.02, 10.0)
_MAX_TICK_SECONDS = 0.3
_RISE_SHARE = 1 / 16  # Of min_growth: a rise that earns a fresh assessment.
_HOLDER_WAIT_SECONDS = 45.0  # For the holder, when `ignore` may name it.
_CEILING_SECONDS = 3.0
_CEILING_SHARE = 0.002  # Of a core, to refresh a known ceiling. A read takes 7 ms a GiB.
_CLOSE_WATCH_SECONDS = 10.0
_COMPARED_SNAPSHOTS = 8
_MAPPED = ("lazy-pages", "file-pages")


@dataclasses.dataclass
class Case:
    """What the judge remembers of one process."""

    finding: Finding
    schedule: Schedule
    investigation: Investigation
    census: Census
    censuses: list[Tree] = dataclasses.field(default_factory=list)
    ceiling_seconds: float = 0.0
    ceiling_reads: int = 0
    leaking_since: float | None = None
    is_alarmed: bool = False

    @property
    def is_being_inspected(self) -> bool:
        return self.finding.assessment.verdict == "leak" and self.investigation.is_open


class Judge:
    def __init__(
        self,
        recording: Recording,
        sampler: Sampler,
        meters: Meters,
        snapshots: Snapshots,
        native_stacks: NativeStacks,
    ) -> None:
        self._recording, self._sampler, self._meters = recording, sampler, meters
        self._snapshots, self._native_stacks = snapshots, native_stacks
        self._settings = recording.job.settings
        self._budgets = {False: Budget(*_CALM_BUDGET), True: Budget(*_PRESSING_BUDGET)}
        self._spare_budgets: list[Budget] = []
        self.cases: dict[Process, Case] = {}  # Longest unassessed first.

    def open(self, process: Process) -> None:
        """Also after exec, when only its alarms still count."""
        node = process.node
        finding = self._recording.findings.setdefault(node.id, Finding())
        finding.assessment = Assessment(resident_bytes=process.resident)
        self._recording.forget_snapshots(node.id)
        schedule = Schedule(node, finding, evidence_bytes(self._settings) * _RISE_SHARE)
        ask = functools.partial(self._snapshots.ask, process)
        investigation = Investigation(ask, lambda: self._trees(node))
        self.close(process)
        spare = self._spare_budgets.pop() if self._spare_budgets else None
        self.cases[process] = Case(finding, schedule, investigation, Census(ask, spare))

    def close(self, process: Process) -> None:
        if case := self.cases.pop(process, None):
            self._spare_budgets.append(case.census.budget)

    def note(self, process: Process, inner_level: float | None = None) -> None:
        """A new sample, or a new reading's level. A rise brings the next assessment forward."""
        level = process.level if inner_level is None else inner_level
        self.cases[process].schedule.note(
            level, self._recording.job.seconds, inner_level is not None
        )

    def consider_census(self, process: Process, seconds: float) -> None:
        if meter := self._meters.of(process):
            case = self.cases[process]
            case.census.consider(process, meter, case.finding, seconds)

    def inspect(self) -> bool:
        """Asks for each census that a single look needs. Returns whether all have been taken."""
        read = [entry for entry in self.cases.items() if self._meters.of(entry[0])]
        are_complete = [case.census.take_now(process, case.finding) for process, case in read]
        return all(are_complete)

    def receive_census(self, process: Process, snapshot: Snapshot | None) -> None:
        node, case = process.node, self.cases.get(process)
        if case:
            case.census.receive(snapshot)
        if case and snapshot and snapshot.seconds >= node.started_seconds:
            self._recording.censuses.add(node.id, snapshot)
            node.table_items.update(
                {t.title: t.item_bytes for t in snapshot.tables if t.item_bytes}
            )
            with self._contained(case):
                case.censuses = holders.trees(self._recording.censuses.of(node.id), node)
                makeup.describe(
                    case.finding, self._evidence(node, case), case.censuses, self._recording.job
                )
                if meter := self._meters.of(process):
                    meter.learn(snapshot)

    def receive(self, process: Process, snapshot: Snapshot | None) -> None:
        node, case = process.node, self.cases.get(process)
        if case:
            case.investigation.receive(snapshot)
        if case and snapshot and snapshot.seconds >= node.started_seconds:
            self._recording.snapshots.add(node.id, snapshot)
            with self._contained(case):
                latest = self._recording.snapshots.of(node.id, _COMPARED_SNAPSHOTS)
                node.gauges = gauges.updated(node, latest, evidence_bytes(self._settings))
                if meter := self._meters.of(process):
                    meter.learn(snapshot)

    def run(self, seconds: float) -> Iterator[Node]:
        """Assesses the nodes that are due, as far as the budgets go, and yields them."""
        due = [entry for entry in self.cases.items() if entry[1].schedule.due_seconds <= seconds]
        deadline = time.monotonic() + _MAX_TICK_SECONDS
        for process, case in due:
            budget = self._budgets[case.schedule.is_pressing(seconds) or case.is_being_inspected]
            if budget and time.monotonic() < deadline:
                with budget.spending():
                    self.assess(process, seconds)
                yield process.node

    def assess(self, process: Process, seconds: float, is_last: bool = False) -> None:
        case = self.cases[process] = self.cases.pop(process)
        with self._contained(case):
            self._assess(process, case, seconds, is_last)
        case.schedule.assessed(seconds, case.is_being_inspected)

    def _assess(self, process: Process, case: Case, seconds: float, is_last: bool) -> None:
        node, finding = process.node, case.finding
        if "descriptors" in finding.assessment.growths or finding.assessment.is_suspect:
            with contextlib.suppress(OSError):
                node.descriptor_limit = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0]
        evidence = self._evidence(node, case)
        assessment = finding.assessment = assess(
            evidence, is_last or case.investigation.may_alarm(seconds)
        )
        try:
            evidence = dataclasses.replace(evidence, assessment=assessment)
            finding.cause = case.investigation.advance(evidence, finding.cause)
        finally:  # A leak is one whether or not its cause can be found.
            self._alarm(node, case, seconds, is_last)
        makeup.describe(finding, evidence, case.censuses, self._recording.job)
        if finding.cause and assessment.leak:
            finding.cause = self._native_stacks.amend(node, finding.cause, assessment.leak)
        if assessment.growths or assessment.is_suspect:
            is_suspect = assessment.is_suspect or case.is_being_inspected
            self._meters.hurry(process, seconds, _CLOSE_WATCH_SECONDS, is_suspect)
        if any(filling.mechanism in _MAPPED for filling in assessment.fillings):
            self._read_ceilings(process, case, seconds)

    def _evidence(self, node: Node, case: Case) -> Evidence:
        samples, readings = (
            self._recording.histories[stream].series(node.id, node.started_seconds)
            for stream in ("samples", "readings")
        )
        return Evidence(node, samples, readings, self._settings, case.finding.assessment)

    @contextlib.contextmanager
    def _contained(self, case: Case) -> Iterator[None]:
        """A fault in judging one node costs that node's verdict, and nothing else."""
        try:
            yield
        except Exception as error:
            case.finding.assessment = failed(case.finding.assessment, error)

    def _trees(self, node: Node) -> list[Tree]:
        return holders.trees(self._recording.snapshots.of(node.id, _COMPARED_SNAPSHOTS), node)

    def _alarm(self, node: Node, case: Case, seconds: float, is_last: bool) -> None:
        finding = case.finding
        if finding.assessment.verdict != "leak":
            case.leaking_since, case.is_alarmed = None, False
            return
        case.leaking_since = case.leaking_since or seconds
        may_be_ignored = bool(self._settings.ignore) and case.investigation.is_open and not is_last
        is_unknown = not (finding.cause and finding.cause.holders)
        if may_be_ignored and is_unknown and seconds - case.leaking_since < _HOLDER_WAIT_SECONDS:
            return
        if not case.is_alarmed and not self._recording.is_ignored(node):
            case.is_alarmed = True
            finding.alarm_seconds.append(seconds)

    def _read_ceilings(self, process: Process, case: Case, seconds: float) -> None:
        if seconds >= case.ceiling_seconds:
            started = time.thread_time()
            self._sampler.read_ceilings(process)
            case.ceiling_reads += 1
            pause = min(_CEILING_SECONDS * 1.3 ** (case.ceiling_reads - 2), 60)
            if process.node.ceilings:
                pause = max(pause, (time.thread_time() - started) / _CEILING_SHARE)
            case.ceiling_seconds = seconds + pause
