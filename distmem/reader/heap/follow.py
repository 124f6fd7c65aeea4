"""Finds again the objects at a path from a snapshot, quickly enough for every reading."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from distmem.reader.arrays import numpy
from distmem.reader.cpython import containers
from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.types import Kind
from distmem.reader.heap.labels import CLOSURE_PREFIX
from distmem.reader.heap.roots import Roots
from distmem.reader.memory import Unreadable, is_pointer
from distmem.reader.records import ITEM

Found = dict[int, float]  # Each object, with the number that it stands for.
_MAX_OBJECTS = 64
_MAX_THREADS = 256
_LOCAL = re.compile(r"(.*\(\))\.([\w<>]+)")


class Follower:
    """For one moment: it keeps the stacks that it has read."""

    def __init__(self, interpreter: Interpreter, frames: Frames) -> None:
        self._interpreter, self._objects, self._frames = interpreter, interpreter.objects, frames
        self._roots: Roots | None = None
        self._starts: dict[str, Found] = {}

    def find(self, labels: Sequence[str]) -> Found:
        if labels[0] not in self._starts:
            self._starts[labels[0]] = dict.fromkeys(filter(is_pointer, self._root(labels[0])), 1.0)
        found = self._starts[labels[0]]
        for label in labels[1:]:
            above, found = _fewer(found), {}
            for address, weight in above.items():
                with contextlib.suppress(Unreadable):
                    for child, share in self._children(address, label):
                        if is_pointer(child):  # What several share stands for nothing but itself.
                            found[child] = 1 if child in found else weight * share
        return _fewer(found, _MAX_THREADS)

    def fill(self, address: int) -> containers.Contents:
        if "numpy.ndarray" in self._objects.type_of(address).names:
            items = numpy.read(self._objects, None, address).objects
            return containers.of_slots(self._objects, *items) if items else containers.Contents()
        return containers.contents(self._objects, address)

    def _root(self, label: str) -> list[int]:
        if not self._roots:
            threads = self._interpreter.threads()
            del threads[_MAX_THREADS:-_MAX_OBJECTS]
            self._roots = Roots(self._interpreter, self._frames, threads)
        roots = self._roots
        if local := _LOCAL.fullmatch(label):
            calls = [call for call in roots.calls if call.name == local[1]]
            return [value for name, value, _ in roots.variables(calls) if name == label]
        if label.rpartition(" ")[2] == "self" and (found := roots.instances()):
            return [value for name, value, _ in found if name == label]
        module, _, name = label.rpartition(".")
        running = [c.frame for c in roots.calls if self._interpreter.is_users(c.frame.code.file)]
        for space in dict.fromkeys(frame.globals for frame in running):
            with contextlib.suppress(Unreadable):
                if roots.prefix_of(space) + name == label and (
                    value := self._objects.get(space, name)
                ):
                    return [value]
        value = self._objects.attribute(roots.modules.get(module or "__main__", 0), name)
        return [value or roots.modules.get(label, 0)]

    def _children(self, address: int, label: str) -> Iterator[tuple[int, float]]:
        objects, kind = self._objects, self._objects.type_of(address)
        if label == ITEM:
            yield from self._items(address, kind.kind)
        elif label.startswith("["):
            yield objects.get(address, label[2:-2]), 1
        elif kind.kind == Kind.FUNCTION and label.startswith(CLOSURE_PREFIX):
            code, cells = (
                objects.memory.word(address + offset)
                for offset in (objects.layout.function_code, objects.layout.function_closure)
            )
            for name, cell in zip(
                self._frames.code(code).variables[::-1], objects.sequence(cells)[::-1]
            ):
                if CLOSURE_PREFIX + name == label:
                    yield objects.memory.word(cell + objects.layout.body), 1
        elif label.startswith(".<"):
            frame = self._frames.of(address)
            yield from (
                (v, 1)
                for n, v, _ in (self._frames.slots(frame) if frame else ())
                if label.endswith(f">.{n}")
            )
        elif label:
            yield objects.attribute(address, label[1:]), 1
        else:
            yield from (
                (objects.memory.word(address + at), 1) for name, at in kind.fields if not name
            )

    def _items(self, address: int, kind: Kind) -> Iterator[tuple[int, float]]:
        objects = self._objects
        if kind in (Kind.DICT, Kind.CACHE):
            table = containers.store(objects, address) or address
            entries = objects.entries(table, _MAX_THREADS)
            is_small = len(entries) <= _MAX_OBJECTS
            share = objects.length(table) / max(len(entries), 1)
            yield from ((v, share) for key, v in entries if not (is_small and objects.literal(key)))
            return
        length, _, slots = self.fill(address)
        runs = containers.runs(objects, address, _MAX_OBJECTS)
        if slots or kind == Kind.TUPLE:
            runs = [containers.Run(slots or objects.first_item(address), length)]
        for run in runs:
            places = range(0, run.length, max(run.length // _MAX_OBJECTS, 1))
            for place in places:
                yield (
                    objects.memory.word(run.address + 8 * place),
                    run.weight * run.length / len(places),
                )


def _fewer(found: Found, most: int = _MAX_OBJECTS) -> Found:
    chosen = list(found.items())[:: max(len(found) // most, 1)]
    return {address: weight * len(found) / len(chosen) for address, weight in chosen}
