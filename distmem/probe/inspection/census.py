"""Bytes by reference path. The items of a container share one path, and big ones are sampled.

State is kept in flat arrays: objects of our own would set off the job's garbage collector.
"""

from __future__ import annotations

import heapq
import sys
from array import array
from collections import deque
from collections.abc import Iterable
from typing import Any

from .. import frameworks
from . import containers
from .containers import ITEM
from .objects import Layout, Layouts
from .origins import is_users_class
from .pace import OutOfBudget, Pace
from .roots import Root

MAX_PATHS = 300_000  # About 100 bytes each.
MAX_REPORTED = 250
_MAX_QUEUED = 100_000
_MAX_DEPTH = 24
_MAX_GRAPH_NODES = 20_000
_MIN_REPORTED_BYTES = 128 * 1024
_GRAPH_NODE_BYTES = 1024  # Only ranks the paths to report: a node's real size is hidden in C++.
_SMALL_BYTES = 2048  # A smaller leaf is counted with its parent.
_SHARED_SIGHTINGS = 12  # More than neighbours share, as they do frames in a stack.
# Items read in full, and items sampled beyond that: for one container, and for one of many.
_ALONE, _AMONG_MANY = (2000, 512), (32, 16)
_FEW, _MANY = 8, 127  # Objects at one path.


class Seen(dict[int, int]):
    """A set of ids at about one bit each."""

    def add(self, address: int) -> bool:
        """Whether it is new."""
        page, bit = address >> 13, 1 << (address >> 4 & 511)
        bits = self.get(page, 0)
        self[page] = bits | bit
        return not bits & bit

    def has(self, address: int) -> bool:
        return bool(self.get(address >> 13, 0) >> (address >> 4 & 511) & 1)


class Census:
    def __init__(self, pace: Pace) -> None:
        self.seen = Seen()
        self.layouts = Layouts()
        self.in_libraries = False
        self.sampled: set[int] = set()  # Types of which one instance stood for others.
        self._pace = pace
        # One entry for each path. Path 0 is the parent of all roots.
        self._labels, self._kinds = [""], [""]
        self._parents, self._depths = array("i", [0]), array("b", [0])
        self._sharers = array("b", [1])  # How many objects it may stand for, up to _MANY.
        self._bytes, self._lengths = array("d", [0]), array("d", [-1])
        self._capacities: dict[int, float] = {}
        self._graph_nodes: dict[int, float] = {}
        self._opaque: dict[int, float] = {}  # Objects whose bytes cannot be seen.
        self._largest: dict[int, int] = {}  # The array that a path is described by.
        self._merged_paths: dict[int, int] = {}
        # By address, for each object that stands for others.
        self._sightings: dict[int, int] = {}
        self._charged_paths: dict[int, int] = {}
        self._excess_bytes: dict[int, float] = {}
        self._graph_seen: dict[int, Any] = {}
        self._queue: deque[Any] = deque()  # Object, path, weight, object, ...
        for own in vars(self).values():
            self.seen.add(id(own))

    def walk(self, roots: Iterable[Root]) -> None:
        """Roots that share a label share a path, as one function's local does in every thread."""
        self._walk((label, value, 1) for label, value in roots)

    def walk_groups(self, groups: dict[str, list[Any]]) -> None:
        """Each label's roots are sampled like a container's items."""
        self._sharers[0], self.in_libraries = _MANY, False
        self._walk(
            (label, value, weight)
            for label, values in groups.items()
            for _, value, weight in containers.items(values, list, *_AMONG_MANY)
        )

    def _walk(self, roots: Iterable[containers.Edge]) -> None:
        """Breadth first, so that each object is counted under its shortest path."""
        try:
            for label, value, weight in roots:
                self._add(0, label, value, weight)
                self._pace.step()
            take = self._queue.popleft
            while self._queue:
                self._expand(take(), take(), take())
        finally:
            self._queue.clear()

    def report(self) -> list[dict[str, Any]]:
        """The heaviest paths, parents first, each with everything below it counted in."""
        totals, graphs, opaque = (
            array("d", self._bytes),
            dict(self._graph_nodes),
            dict(self._opaque),
        )
        heavy: list[int] = []
        wanted: set[int] = set()

        def rank(path: int) -> tuple[float, int]:
            unseen = (
                graphs.get(path, 0) * _GRAPH_NODE_BYTES + (path in wanted) * _MIN_REPORTED_BYTES
            )
            return totals[path] + unseen, -path

        for path in range(len(totals) - 1, 0, -1):
            parent = self._parents[path]
            totals[parent] += totals[path]
            for counts in (graphs, opaque):
                if path in counts:
                    counts[parent] = counts.get(parent, 0) + counts[path]
            # A container of such objects may be of any weight.
            if path in wanted or min(self._lengths[path], opaque.get(path, 0)) >= _FEW:
                wanted.update((path, parent))
            if rank(path)[0] >= _MIN_REPORTED_BYTES:
                heavy.append(path)
            if not path % 4096:
                self._pace.rest(0.001)

        paths = sorted(heapq.nlargest(MAX_REPORTED, heavy, key=rank))
        places = {path: place for place, path in enumerate(paths)}
        return [
            {
                "parent": places.get(self._parents[path]),
                "label": self._labels[path][:100],
                "kind": self._kinds[path][:100],
                "bytes": int(totals[path]),
                "length": round(self._lengths[path]),
                "capacity": round(self._capacities.get(path, 0)),
                "graph_nodes": round(graphs.get(path, 0)),
                "opaque": round(opaque.get(path, 0)),
            }
            for path in paths
        ]

    def _expand(self, value: object, path: int, weight: float) -> None:
        layout = self.layouts.of(value)
        if self._sightings.get(id(value), 0) >= _SHARED_SIGHTINGS:
            weight = 1
        is_terse = self.in_libraries and sys.version_info >= (3, 11)
        limits = _AMONG_MANY if self._sharers[path] > _FEW else _ALONE
        try:
            if layout.is_instance and not self.in_libraries:
                for framework in frameworks.active():
                    framework.notice(value)
            length, capacity = layout.fill(value)
            if length >= 0:
                self._lengths[path] = max(self._lengths[path], 0) + length * weight
            if capacity:
                self._capacities[path] = self._capacities.get(path, 0) + capacity * weight
            for label, child, share in layout.edges(value, *limits, is_terse):
                self._add(path, label, child, weight * share)
                self._pace.step()
        except (OutOfBudget, InterruptedError):
            raise
        except Exception:  # It changed under us, or is not yet whole.
            return

    def _add(self, parent: int, label: str, value: Any, weight: float) -> None:
        layout = self.layouts.of(value)
        if layout.is_inert(value) or (layout.is_class and not self._enters(value)):
            return
        if not self._is_new(id(value)):
            return
        if weight > 1:
            self.sampled.add(id(layout.kind))
        try:
            size = layout.bytes(value)
            if layout.array:
                self._add_array(self._path(parent, label, layout), layout, value, weight)
        except OutOfBudget:
            raise
        except Exception:
            return
        is_minor = layout.is_leaf and (layout.array or size * weight < _SMALL_BYTES)
        path = parent if is_minor else self._path(parent, label, layout)
        self._charge(id(value), path, size, weight)
        if not self.in_libraries and layout.is_opaque:
            self._opaque[path] = self._opaque.get(path, 0) + weight
        if layout.is_graph_node:
            self._graph_nodes[path] = self._graph_nodes.get(path, 0) + weight
        if not layout.is_leaf and len(self._queue) < 3 * _MAX_QUEUED:
            self._queue.extend((value, path, weight))

    def _charge(self, address: int, path: int, size: int, weight: float) -> None:
        self._bytes[path] += size * weight
        if weight > 1 and len(self._sightings) < _MAX_QUEUED:
            self._sightings[address] = 1
            self._charged_paths[address], self._excess_bytes[address] = path, size * (weight - 1)

    def _is_new(self, address: int) -> bool:
        """What many sampled items share stands for nothing but itself."""
        if address in self._sightings:
            self._sightings[address] += 1
            if self._sightings[address] == _SHARED_SIGHTINGS:
                self._bytes[self._charged_paths[address]] -= self._excess_bytes[address]
        return self.seen.add(address)

    def _enters(self, kind: type) -> bool:
        return self.in_libraries or is_users_class(kind)

    def _add_array(self, path: int, layout: Layout, value: Any, weight: float) -> None:
        assert layout.array
        storage, size = layout.array.storage(value)
        if size > self._largest.get(path, -1):
            self._largest[path], self._kinds[path] = size, layout.array.describe(value)
        room = _MAX_GRAPH_NODES - len(self._graph_seen)
        nodes = 0
        for nodes, _ in enumerate(layout.array.graph(value, self._graph_seen), 1):
            self._pace.step()
            if nodes >= room:
                break
        if nodes:
            self._graph_nodes[path] = self._graph_nodes.get(path, 0) + nodes * weight
        if not storage or self._is_new(storage):
            self._charge(storage or -id(value), path, size, weight)

    def _path(self, parent: int, label: str, layout: Layout) -> int:
        is_chain = label == self._labels[parent] and layout.name == self._kinds[parent]
        if parent and ((is_chain and label != ITEM) or self._depths[parent] >= _MAX_DEPTH):
            self._sharers[parent] = _MANY
            return parent
        path = len(self._labels)
        if self._sharers[parent] > 1 or label in (ITEM, "") or not (parent or self.in_libraries):
            path = self._merged_paths.setdefault(hash((parent, label, layout.name)), path)
        if path == len(self._labels):
            if path >= MAX_PATHS:
                raise OutOfBudget
            self._labels.append(label)
            self._kinds.append(layout.name)
            self._parents.append(parent)
            self._depths.append(self._depths[parent] + 1)
            self._sharers.append(_MANY if label == ITEM else self._sharers[parent])
            self._bytes.append(0)
            self._lengths.append(-1)
        elif not parent:
            self._sharers[path] = min(self._sharers[path] + 1, _MANY)
        return path
