"""Keeps the tree, the sampler, the meters and the judge agreed on who is watched."""

from __future__ import annotations

import resource
from collections.abc import Collection

from distmem.collection.processes.process import Process
from distmem.collection.processes.sampler import Sampler
from distmem.collection.processes.tree import Tree
from distmem.collection.readings.meters import Meters
from distmem.collection.rises import Rises
from distmem.collection.server import Server
from distmem.monitor.judging.judge import Judge
from distmem.recording.contents import Recording

_SPARE_DESCRIPTORS = 100


class Roster:
    def __init__(
        self, recording: Recording, sampler: Sampler, meters: Meters, judge: Judge, server: Server
    ) -> None:
        self.tree, self.meters = Tree(recording.job, recording.nodes), meters
        self.rises = Rises(meters)
        self._recording, self._sampler, self._judge, self._server = (
            recording,
            sampler,
            judge,
            server,
        )
        self._descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS
        self._kept_open: set[Process] = set()

    def enrol(self) -> None:
        """Takes on the processes that the tree has found since the last call."""
        new, self.tree.new = self.tree.new, []
        for process in new:
            self._judge.open(process)
            self.meters.add(process)
            if self._free_descriptors > 0:
                process.keep_open()
                self._kept_open.add(process)
        if new:
            self._sampler.add(new)

    def restart(self, process: Process, seconds: float) -> None:
        self.tree.restart(process, seconds)
        self.rises.forget(process)
        self._judge.open(process)
        self.meters.add(process)

    def remove(self, ended: Collection[Process], seconds: float) -> None:
        if not ended:
            return
        recording = self._recording
        for process in ended:
            self._judge.close(process)
            self.meters.remove(process)
            self.rises.forget(process)
            self._kept_open.discard(process)
        alarmed = {p.node.id for p in ended if recording.finding(p.node).alarm_seconds}
        self.tree.end(ended, seconds, alarmed)
        for forgotten in recording.findings.keys() - recording.nodes.keys():
            del recording.findings[forgotten]
            recording.forget_snapshots(forgotten)

    def has_room(self, descriptors: int) -> bool:
        """Reading a process's memory is worth more than a faster sample of another."""
        while self._free_descriptors < descriptors and self._kept_open:
            self._kept_open.pop().close()
        return self._free_descriptors >= descriptors

    @property
    def _free_descriptors(self) -> int:
        held = self.meters.held_descriptors + self._server.held_descriptors
        return self._descriptors - len(self._kept_open) - held
