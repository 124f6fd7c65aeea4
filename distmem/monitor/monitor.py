"""One tick: find processes, hear the probes, sample, read, judge, look ahead, tell, save."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from distmem.collection.budget import Budget
from distmem.collection.nodes import Node
from distmem.collection.processes.deaths import Deaths
from distmem.collection.processes.limits import Limit
from distmem.collection.processes.process import Process
from distmem.collection.processes.sampler import Sampler
from distmem.collection.readings.meters import Meters
from distmem.collection.server import Server
from distmem.collection.snapshots import Snapshots
from distmem.monitor import spec
from distmem.monitor.identity import describe_job
from distmem.monitor.inbox import Inbox
from distmem.monitor.judging.judge import Judge
from distmem.monitor.judging.native_stack import NativeStacks
from distmem.monitor.judging.outlook import Outlook
from distmem.monitor.peaks import Peaks
from distmem.monitor.recorder import Recorder
from distmem.monitor.roster import Roster
from distmem.recording.contents import Recording
from distmem.report import announcer, build, figures

_HASTE_SECONDS = 0.15  # Between ticks, while processes start near the limit.
_INSPECT_SECONDS = 120.0  # Near the limit, a census may never get its room.
_SETTLING_SECONDS = 30.0  # For the command to enter a cgroup of its own.
_URGENT_SAVES = 0.005, 1.0  # A share of a core, and what may be saved up.


class Monitor:
    def __init__(
        self, plan: spec.Spec, listener: socket.socket, send: Callable[[spec.FromMonitor], None]
    ) -> None:
        self.plan, self._send, self._path = plan, send, Path(os.fsdecode(plan.path))
        self._started = time.monotonic()
        self._recording = recording = Recording(describe_job(plan, self._path.stem))
        self._job = recording.job
        self._sampler, self.server = Sampler(), Server(listener)
        self._meters = Meters(self._started, is_patient=plan.source != "inspect")
        self._snapshots = Snapshots(self._meters, self._started, Limit(os.getpid(), None))
        stacks = NativeStacks(plan.socket_directory, plan.settings.memray_pause_ms)
        self._judge = Judge(recording, self._sampler, self._meters, self._snapshots, stacks)
        self._roster = Roster(recording, self._sampler, self._meters, self._judge, self.server)
        self._tree = self._roster.tree
        self._inbox = Inbox(plan, recording, self._roster, self.server)
        self._announcer = announcer.Announcer(plan.is_quiet)
        self._recorder = Recorder(recording, self._path, self._announcer.say)
        limit = self._limit = Limit(plan.watch_pid or os.getpid(), plan.settings.limit_mb)
        self._outlook = Outlook(recording, limit)
        kernels = self._kernel_limit = Limit(plan.watch_pid or os.getpid(), None)
        self.peaks = Peaks(recording, self._sampler, self._roster.rises, kernels)
        self._note_limits()
        self._root: Process | None = None
        self._has_reported = self._has_unsaved_rise = False
        self._busy_seconds = 0.0
        self._urgent_saves = Budget(*_URGENT_SAVES)
        if plan.watch_pid:
            self.adopt_root(plan.watch_pid)

    @property
    def has_processes(self) -> bool:
        return bool(self._tree.processes)

    def adopt_root(self, pid: int) -> None:
        self._root = self._tree.adopt(pid, self._job.seconds)
        if self.plan.source == "run":
            self._tree.follow_reaper(self.plan.owner_pid)

    def end_root(self, fate: str | None, peak_bytes: int) -> None:
        if not self._root:
            return
        node = self._root.node
        self._inbox.read(self._seconds)
        if fate or self.plan.source == "run":  # An error that it lived through is no fate.
            node.fate = fate and (node.fate or fate)
        self._tree.changed_nodes.add(node.id)
        # The figure may be a child's, but not one that was larger than any seen.
        others = [n.peak_bytes for n in self._recording.nodes.values() if n is not node]
        if not self._job.forgotten_nodes and (
            not others or (fate and node.peak_bytes > max(others))
        ):
            self._root.note_high_water(peak_bytes)
            self.peaks.note_last(self._root, self._seconds)

    def note_stop(self) -> None:
        self._inbox.read(self._seconds)  # What failed before the stop is no part of it.
        self._job.stopping_seconds = self._job.stopping_seconds or self._seconds

    def glance(self) -> bool:
        """Between ticks. Returns whether a tick should follow at once."""
        self._note_rises(self.peaks.glance(self._seconds))
        if not self.peaks.is_tight or self._seconds - self._job.seconds < _HASTE_SECONDS:
            return False
        known = len(self._tree.processes)
        self._tree.discover(self._seconds)
        return self._roster.rises.is_blind or len(self._tree.processes) > known

    def is_over(self, is_orphan: bool) -> bool:
        """`is_orphan`: whoever started us has gone, and will not say when the job has ended."""
        source = self.plan.source
        if source == "ray":
            return is_orphan
        if source == "inspect":
            return is_orphan or self._has_inspected()
        if source == "launchpad" and (is_orphan or not self._inbox.unseen_nodes):
            return not any(map(self._runs_a_node, self._tree.processes.values()))
        return not self.has_processes and (is_orphan or source == "watch" or self._has_reported)

    def tick(self) -> None:
        seconds = self._job.seconds = self._seconds
        root = self._root
        if root and seconds < _SETTLING_SECONDS and self._kernel_limit.has_tightened(root.pid):
            self._limit.find(root.pid)
            self._kernel_limit.find(root.pid)
            self._note_limits()
        self._tree.discover(seconds)
        self._inbox.read(seconds)
        self._roster.enrol()
        sample = self._sampler.sample(seconds)
        for process in sample.replaced:
            self._roster.restart(process, seconds)
        self._recording.histories["samples"].append(sample.rows)
        for process in sample.changed:
            self._judge.note(process)
        excess = self.peaks.tick(sample, seconds)
        self._read(sample.changed, seconds)
        self._note_rises(self._roster.rises.follow(sample.changed, seconds, self.peaks.is_tight))
        if sample.ended:
            self._inbox.read(seconds)  # A goodbye may have come since.
        self._deaths.examine(sample.ended, seconds, self._job.is_stopping, self._snapshots.killed)
        for process in sample.ended:
            self.peaks.note_last(process, seconds)
            self._assess_for_good(process)
            self._snapshots.cancel(process)
        self._roster.remove(sample.ended, seconds)
        for node in self._judge.run(seconds):
            self._after_assessment(node)
        self._snapshots.start()
        if self.has_processes:
            self._look_ahead(sample.footprint_bytes, excess)
        if self._recorder.is_due or self._announcer.has_alarm(self._recording):
            self._recorder.save(self._tree.changed_nodes)
        self._announce()

    def report(self, is_final: bool) -> None:
        for process in list(self._judge.cases):
            self._assess_for_good(process)
        self._announce()
        self._job.is_finished, self._has_reported = is_final, True
        if self._inbox.unseen_nodes:
            names = ", ".join(sorted(self._inbox.unseen_nodes))
            self._job.notes.append(f"Never started, so not watched: {names}.")
        self._recorder.save(self._tree.changed_nodes, is_final)
        if self.plan.source not in ("ray", "inspect"):  # There our owner reports.
            announcer.conclude([self._recording], self._path, self._announcer.is_quiet)
        if not is_final:
            self._announcer.say(
                f"still watching {len(self._tree.processes)} process(es) that outlive the "
                f"command: distmem report {self._path.parent}"
            )

    def hear_probes(self) -> None:
        """Between ticks, so that no greeting finds the socket full."""
        self.server.accept(self._roster.has_room)

    def close(self) -> None:
        self._snapshots.close()

    def fall_silent(self) -> None:
        """Lets go of the terminal, or of the pipe that a caller is waiting on."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    def figures(self) -> dict[str, float | None]:
        return figures.of(build.report([self._recording]), self.plan.expected_nodes)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _note_limits(self) -> None:
        job, limit, kernels = self._job, self._limit, self._kernel_limit
        job.limit_bytes, job.limit_source, job.limit_scope = limit.bytes, limit.source, limit.scope
        job.kernel_limit_bytes, job.kernel_limit_source = kernels.bytes, kernels.source
        self._deaths = Deaths(limit, self._snapshots.killed)

    def _has_inspected(self) -> bool:
        """A few ticks after the last census, so that the readings have what it found."""
        if not (self._judge.inspect() and self._meters.has_tried_all):
            self._busy_seconds = self._seconds
        for process in self._tree.processes.values():
            self._meters.hurry(process, self._seconds, 1, is_suspect=True)
        waited = self._seconds - self._busy_seconds
        return waited > 4 * self.plan.settings.interval_secs or self._seconds > _INSPECT_SECONDS

    def _note_rises(self, processes: list[Process]) -> None:
        """Near the limit they are saved at once, since the monitor may be killed with the job."""
        self._tree.changed_nodes.update(process.node.id for process in processes)
        if self.peaks.is_tight:
            self._snapshots.give_way(self.peaks.room_bytes)
            self._has_unsaved_rise |= bool(processes)
            if self._has_unsaved_rise and self._urgent_saves:
                with self._urgent_saves.spending():
                    self._recorder.save(self._tree.changed_nodes)
                self._has_unsaved_rise = False

    def _read(self, changed: set[Process], seconds: float) -> None:
        for (process, is_census), snapshot in self._snapshots.collect():
            (self._judge.receive_census if is_census else self._judge.receive)(process, snapshot)
            self._tree.changed_nodes.add(process.node.id)
        rows = []
        for process, reading, row in self._meters.read(seconds, changed, self._roster.has_room):
            self._judge.note(process, reading.level)
            if self.plan.source != "inspect":
                self._judge.consider_census(process, seconds)
            rows.append(row)
        if rows:
            self._recording.histories["readings"].append(np.array(rows, np.float32))
        for process in self._meters.new_facts:
            self._announcer.consider(process.node)
        self._inbox.take_facts()

    def _announce(self) -> None:
        self._announcer.flush(self._recording, lambda node: self._send(spec.Alarm(node)))

    def _runs_a_node(self, process: Process) -> bool:
        """Under the threaded launch types the launcher hosts the nodes, and outlives them."""
        members = process.node.members
        if process.pid == self.plan.owner_pid:
            return not process.farewells.issuperset(members)
        return bool(members)

    def _assess_for_good(self, process: Process) -> None:
        self._judge.assess(process, self._job.seconds, is_last=True)
        self._after_assessment(process.node)

    def _after_assessment(self, node: Node) -> None:
        self._tree.changed_nodes.add(node.id)
        self._announcer.consider(node)
        self._outlook.note(node)

    def _look_ahead(self, footprint_bytes: float, excess_bytes: float) -> None:
        self._outlook.update(footprint_bytes, excess_bytes)
        self._tree.changed_nodes.update(self._outlook.growing)
        if self.plan.settings.on_limit != "stop" or self._job.stop_note:
            return
        self._job.stop_note = self._outlook.reason_to_stop()
        if not self._job.stop_note:
            return
        self._announcer.say(self._job.stop_note)
        with contextlib.suppress(OSError):  # What lp.stop() and every scheduler send.
            if self._root and self._root.node.ended_seconds is None:
                os.kill(self._root.pid, signal.SIGTERM)
            elif self.plan.source == "launchpad" and os.getppid() == self.plan.owner_pid:
                os.kill(self.plan.owner_pid, signal.SIGTERM)
