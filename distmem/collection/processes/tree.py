"""The job's processes as they come and go, and the nodes that stand for them."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Collection, Iterable

from distmem.collection.nodes import Job, Node
from distmem.collection.processes import naming, procfs
from distmem.collection.processes.process import Process
from distmem.reader.libraries import names

_BRIEF_SECONDS = 5.0  # A helper that is gone sooner is not worth a line.
# Ended nodes that are kept, so that workers which come and go cannot make distmem itself grow.
MAX_PLAIN_ENDED, MAX_NOTABLE_ENDED = 64, 256
_MAX_GUESSES = 16
_RESCAN_TICKS = 120  # A stranger's pid can pass to one of ours between two listings.


class Tree:
    def __init__(self, job: Job, nodes: dict[int, Node]) -> None:
        """It keeps `nodes` up to date."""
        self.processes: dict[int, Process] = {}
        self.new: list[Process] = []
        self.changed_nodes: set[int] = set()
        self._job, self._nodes = job, nodes
        self._reaper_pid: int | None = None
        self._programs: dict[int, str] = {}
        self._names: set[str] = set()
        self._listed: set[str] = set()
        self._last_pid = 0
        self._scans = 0
        self._next_id = 1
        self._most_running = 0
        self._rank = names.rank(os.environ)
        self._ended: dict[bool, collections.deque[Node]] = collections.defaultdict(
            collections.deque
        )

    def follow_reaper(self, pid: int) -> None:
        """Its children are the job's; it is not itself."""
        self._reaper_pid, self._listed, self._last_pid = pid, set(), 0

    def discover(self, seconds: float) -> None:
        last_pid = procfs.last_pid()
        if last_pid == self._last_pid:
            return
        previous, self._last_pid = self._last_pid, last_pid
        self._scans += 1
        children = collections.defaultdict(list)
        for pid in self._candidates(previous, last_pid):
            if pid not in self.processes and pid != os.getpid():
                with contextlib.suppress(OSError):
                    stat = procfs.stat(pid)
                    if not stat.is_thread:
                        children[stat.parent_pid].append((pid, stat))
        parents = [pid for pid in children if pid in self.processes or pid == self._reaper_pid]
        for parent in parents:  # Grows, so that grandchildren follow their parents.
            for pid, stat in children.pop(parent, ()):
                if self._add(pid, stat, seconds):
                    parents.append(pid)

    def _candidates(self, previous_pid: int, last_pid: int) -> Iterable[int]:
        """Pids are given out in order, so a few new ones are quicker to try than /proc to list."""
        is_thorough = not self._scans % _RESCAN_TICKS
        if previous_pid and 0 < last_pid - previous_pid <= _MAX_GUESSES and not is_thorough:
            return range(previous_pid, last_pid + 1)
        listed = set(os.listdir("/proc"))
        fresh, self._listed = listed if is_thorough else listed - self._listed, listed
        return sorted(int(entry) for entry in fresh if entry.isdigit())

    def adopt(self, pid: int, seconds: float) -> Process | None:
        """For a process that is the job's wherever it hangs, such as a node under tmux."""
        line: list[tuple[int, procfs.Stat]] = []  # It, and its ancestors that we do not know.
        with contextlib.suppress(OSError):
            ancestor = pid
            while ancestor not in self.processes:
                line.append((ancestor, procfs.stat(ancestor)))
                ancestor = line[-1][1].parent_pid
        if line and ancestor not in self.processes:
            del line[1:]
            self._listed, self._last_pid = set(), 0  # It may have children already.
        for each, stat in reversed(line):
            self._add(each, stat, seconds)
        return self.processes.get(pid)

    def _add(self, pid: int, stat: procfs.Stat, seconds: float) -> bool:
        program, is_python = naming.program(pid)
        if stat.state == b"Z" or program in naming.OWN_PROGRAMS:
            return False
        parent = self.processes.get(stat.parent_pid)
        node = Node(self._next_id, "", pid, seconds, is_python=is_python)
        self._next_id += 1
        process = self.processes[pid] = Process(node, stat, parent)
        node.is_fork = process.is_fork
        if parent:
            parent.children.add(process)
            node.owner = parent.node.id if parent.node.members else parent.node.owner
        self._nodes[node.id] = node
        self._programs[node.id] = program
        self.rename(node)
        self.new.append(process)
        self._most_running = max(self._most_running, len(self.processes))
        return True

    def restart(self, process: Process, seconds: float) -> None:
        """After exec, the same process runs another program, and its past says nothing."""
        node = process.node
        self._programs[node.id], node.is_python = naming.program(process.pid)
        node.started_seconds, node.facts, node.ceilings = seconds, None, {}
        node.highest, node.last_rise, node.is_fork = None, None, False
        node.events, node.gauges, node.has_probe, node.unread = [], [], False, None
        self.rename(node)

    def rename(self, node: Node) -> None:
        self.changed_nodes.add(node.id)
        if node.facts and node.facts.actor:  # Numbered together with the other hosts' actors.
            return
        owner = self._nodes.get(node.owner or 0)
        name = "+".join(sorted(node.members)) or naming.compose(
            self._programs[node.id], node.facts, owner.name if owner else None, self._rank
        )
        if node.name not in (name, f"{name}#{node.pid}"):
            self._names.discard(node.name)
            choices = name, f"{name}#{node.pid}", f"{name}#{node.pid}.{node.id}"
            node.name = next(choice for choice in choices if choice not in self._names)
            self._names.add(node.name)

    def end(self, ended: Collection[Process], seconds: float, alarmed: Collection[int]) -> None:
        for process in ended:
            process.close()
            del self.processes[process.pid]
            self._listed.discard(str(process.pid))  # Its pid may have been taken already.
            self._last_pid = 0
            if process.parent:
                process.parent.children.discard(process)
            for child in process.children:
                child.parent = None
            process.node.ended_seconds = seconds
            self.changed_nodes.add(process.node.id)
            self._retire(process.node, seconds, process.node.id in alarmed)

    def _retire(self, node: Node, seconds: float, has_leaked: bool) -> None:
        del self._programs[node.id]
        if node.members or node.id == 1:
            return
        is_notable = has_leaked or bool(node.fate)
        if (
            not is_notable
            and seconds - node.started_seconds < _BRIEF_SECONDS
            and not node.has_probe
        ):
            self._forget(node)
            return
        kept = self._ended[is_notable]
        kept.append(node)
        if len(kept) > (MAX_NOTABLE_ENDED if is_notable else MAX_PLAIN_ENDED) + self._most_running:
            self._forget(kept.popleft())

    def _forget(self, node: Node) -> None:
        del self._nodes[node.id]
        self._names.discard(node.name)
        self._job.forgotten_nodes += 1
