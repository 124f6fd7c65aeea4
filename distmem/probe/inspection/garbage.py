"""Finds what no variable reaches: dead cycles, and objects that only native code holds.

It reasons as the collector does, from reference counts, but frees nothing.
"""

from __future__ import annotations

import gc
import sys
from array import array
from collections.abc import Iterator
from contextvars import Context
from functools import partial
from itertools import compress
from types import FunctionType, MethodType
from typing import Any

from .census import Census
from .pace import Pace
from .suspects import Suspects

MAX_OBJECTS = 100_000
DEAD, HIDDEN = "unreachable ", "natively held "
_GATHER_SECONDS = 1.0  # Of CPU, which is about what MAX_OBJECTS take.
_MAX_REFERENTS = 10_000
_MAX_CHECKED_ITEMS = 500_000  # About 5 ms.
_MAX_CYCLE = 12
_MIN_HIDDEN_ITEMS = 32
_OWNERS = frozenset(map(id, (MethodType, FunctionType, partial, Context)))


def _may_have_holes(value: Any) -> bool:
    """A list that C code is still filling in has null items, and reading one would crash."""
    if type(value) is not list:
        return False
    return len(value) > _MAX_CHECKED_ITEMS or len(gc.get_referents(value)) != len(value)


class Unreached:
    """The objects that a census did not meet, and the references among them."""

    def __init__(self, census: Census, pace: Pace) -> None:
        self._census, self._pace = census, pace
        self._objects: list[Any] = []
        self._places: dict[int, int] = {}
        self._targets, self._starts = array("i"), array("i", [0])
        self._dead = bytearray()
        self._suspects = 0
        self.is_whole = False

    def count(self, source: Suspects) -> dict[str, str]:
        """Adds them to the census, by type. Returns the cycle behind each dead type."""
        suspects: list[Any] = []
        try:
            self.is_whole = source.find(suspects, self._pace)
            self._pace.extend()  # Each stage has its own time, so that the last is reached.
            self._gather(suspects)
            self._pace.extend()
            self._find_dead()
            cycles: dict[str, str] = {}
            for roots in (self._cycle_heads(cycles), self._hidden()):
                by_label: dict[str, list[Any]] = {}
                for label, value in roots:
                    by_label.setdefault(label, []).append(value)
                self._census.walk_groups(by_label)
            return cycles
        finally:
            self._objects.clear()
            suspects.clear()

    def _gather(self, suspects: list[Any]) -> None:
        end = self._pace.cpu_seconds + _GATHER_SECONDS
        while suspects:
            self._admit(suspects.pop())
            self._pace.step()
        self._suspects = len(self._objects)
        has_time = True
        for place, value in enumerate(self._objects):  # Grows as we go.
            if not place % 256 and self._pace.cpu_seconds > end:
                has_time = self.is_whole = False
            for referent in self._referents(value):
                if has_time and gc.is_tracked(referent):
                    self._admit(referent)
                if id(referent) in self._places:
                    self._targets.append(self._places[id(referent)])
            self._starts.append(len(self._targets))
            self._pace.step()

    def _admit(self, value: object) -> None:
        if self._census.seen.has(id(value)) or id(value) in self._places:
            return
        layout = self._census.layouts.of(value)
        if value is self._objects or layout.is_class or layout.is_inert(value):
            return
        if len(self._objects) < MAX_OBJECTS and not _may_have_holes(value):
            self._places[id(value)] = len(self._objects)
            self._objects.append(value)

    def _referents(self, value: Any) -> list[Any]:
        layout = self._census.layouts.of(value)
        if layout.base and layout.base.__len__(value) > _MAX_REFERENTS:
            return []
        return gc.get_referents(value)

    def _children(self, place: int) -> array[int]:
        return self._targets[self._starts[place] : self._starts[place + 1]]

    def _find_dead(self) -> None:
        inside = array("i", [0]) * len(self._objects)
        for target in self._targets:
            inside[target] += 1
            self._pace.step()
        self._dead = bytearray([1]) * len(self._objects)
        for start in range(len(self._objects)):
            # Our list and the call's argument are the two references allowed for.
            if self._dead[start] and sys.getrefcount(self._objects[start]) - 2 > inside[start]:
                self._dead[start] = 0
                stack = [start]
                while stack:
                    for child in self._children(stack.pop()):
                        if self._dead[child]:
                            self._dead[child] = 0
                            stack.append(child)
                    self._pace.step()

    def _cycle_heads(self, cycles: dict[str, str]) -> Iterator[tuple[str, Any]]:
        """One object of each dead cycle, an instance of a Python class if there is one."""
        done = bytearray(len(self._objects))
        for start in compress(range(len(self._objects)), self._dead):
            for cycle in self._cycles_from(start, done):
                members = [self._objects[place] for place in cycle]
                layouts = [self._census.layouts.of(member) for member in members]
                head = max(
                    range(len(cycle)), key=lambda i: (layouts[i].is_instance, layouts[i].name)
                )
                label = DEAD + layouts[head].name
                if label not in cycles and len(cycles) < 50:
                    cycles[label] = self._describe(members[head:] + members[:head])
                yield label, members[head]

    def _cycles_from(self, start: int, done: bytearray) -> Iterator[list[int]]:
        """Depth first. Yields outer cycles before those that hang from them."""
        found: list[tuple[int, list[int]]] = []
        trail: dict[int, int] = {}
        stack = [start]
        while stack:
            place = stack.pop()
            if place < 0:
                del trail[~place]
            elif place in trail:
                if len(trail) - trail[place] <= _MAX_CYCLE or not found:
                    found.append((trail[place], list(trail)[trail[place] :]))
            elif self._dead[place] and not done[place]:
                done[place] = 1
                trail[place] = len(trail)
                stack += [~place, *self._children(place)]
            self._pace.step()
        for _, cycle in sorted(found, key=lambda entry: (entry[0], len(entry[1]))):
            yield cycle

    def _describe(self, cycle: list[Any]) -> str:
        """Such as `Model.callback -> Callback.owner -> Model`."""
        ids = [id(member) for member in cycle] + [id(cycle[0])]
        steps: list[str] = []
        at = 0
        while at < len(cycle) and len(steps) < _MAX_CYCLE:
            layout = self._census.layouts.of(cycle[at])
            ahead = ids[at + 1 : at + 4]  # A name may skip the __dict__ or the cell in between.
            edges = () if layout.is_leaf else layout.edges(cycle[at], 2000, 256)
            hops = [
                (ahead.index(id(child)), label) for label, child, _ in edges if id(child) in ahead
            ]
            skipped, label = min(hops, default=(0, ""))
            steps.append(layout.name + label)
            at += skipped + 1
        return " -> ".join([*steps, self._census.layouts.of(cycle[0]).name])[:400]

    def _hidden(self) -> Iterator[tuple[str, Any]]:
        """Live instances, callbacks and long containers that no variable or object refers to."""
        referred = bytearray(len(self._objects))
        for target in self._targets:
            referred[target] = 1
            self._pace.step()
        for place, value in enumerate(self._objects[: self._suspects]):
            layout = self._census.layouts.of(value)
            is_long = layout.base and layout.base.__len__(value) >= _MIN_HIDDEN_ITEMS
            is_owner = layout.is_instance or id(layout.kind) in _OWNERS
            is_lone = is_owner and id(layout.kind) not in self._census.sampled
            if not referred[place] and (is_long or is_lone):
                yield HIDDEN + layout.name, value
