"""Acts on the probes' greetings and farewells, and names each node by what it says of itself."""

from __future__ import annotations

import os

from distmem.collection.processes.process import Process
from distmem.collection.server import Goodbye, Hello, Server
from distmem.monitor.identity import rendezvous_tag
from distmem.monitor.roster import Roster
from distmem.monitor.spec import Spec
from distmem.recording import actors
from distmem.recording.contents import Recording


class Inbox:
    def __init__(self, plan: Spec, recording: Recording, roster: Roster, server: Server) -> None:
        self._plan, self._recording, self._roster, self._server = plan, recording, roster, server
        self._tree = roster.tree
        self._early: list[Hello | Goodbye] = []
        self.unseen_nodes = set(plan.expected_nodes)

    def read(self, seconds: float) -> None:
        early, self._early = self._early, []
        for message in early + self._server.take(self._roster.has_room):
            if any(message.pid == waiting.pid for waiting in self._early):
                self._early.append(message)
            elif isinstance(message, Hello):
                self._greet(message, seconds)
            elif (process := self._tree.processes.get(message.pid)) and process.node.has_probe:
                _part(process, message, self._recording.job.is_stopping)

    def take_facts(self) -> None:
        meters, job = self._roster.meters, self._recording.job
        nodes, meters.new_facts = [process.node for process in meters.new_facts], []
        for node in nodes:
            self._tree.rename(node)
            if node.facts and node.facts.rendezvous and not job.is_named:
                job.tag, job.is_named = rendezvous_tag(node.facts.rendezvous), True
        if any(node.facts and node.facts.actor for node in nodes):
            for key, named in actors.named([self._recording])[0].nodes.items():
                node = self._recording.nodes[key]
                node.name, node.restart_of = named.name, named.restart_of

    def _greet(self, hello: Hello, seconds: float) -> None:
        process = self._tree.adopt(hello.pid, seconds)
        if not process:
            for descriptor in hello.descriptors:
                os.close(descriptor)
            return
        self._roster.enrol()
        try:
            if process.read_counts() or self._roster.meters.has_lost(process):  # It called exec.
                self._roster.restart(process, seconds)
        except ProcessLookupError:  # Its pid is still that of a process we have yet to bury.
            self._early.append(hello)
            return
        except OSError:  # It has ended, but what it said still counts.
            pass
        node = process.node
        node.is_python = node.has_probe = True
        self._roster.meters.admit(process, hello.descriptors)
        members = [name for name in hello.nodes if name in self._plan.expected_nodes]
        if members:
            node.members, node.owner = members, None
            node.colocated = [n for name in members for n in self._plan.colocated.get(name, ())]
            self.unseen_nodes.difference_update(members)
        self._tree.rename(node)


def _part(process: Process, goodbye: Goodbye, is_stopping: bool) -> None:
    node = process.node
    process.note_high_water(goodbye.peak_bytes)
    if goodbye.node is None or goodbye.node in node.members:
        process.farewells.add(goodbye.node)
        if goodbye.error and is_stopping and not node.fate:  # Its peers have gone.
            node.was_stopped = True
        elif goodbye.error and not node.fate:
            who = f"{goodbye.node} " if goodbye.node and len(node.members) > 1 else ""
            node.fate = f"{who}raised {goodbye.error[:100]}"
