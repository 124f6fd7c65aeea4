"""Counts JAX's compiles, and tells a model's first ones from one that repeats."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Mapping

from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.libraries import compiles
from distmem.reader.memory import Unreadable

# Initialising a model compiles each primitive once for every layer's shape.
_FIRST_COMPILES = 24
_SIGHTINGS = 6  # The latest compiles that were caught. One repeats if most were the same.
_MAX_THREADS = 8


class Compiling:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._executables = 0  # Their class.
        self._references: int | None = None
        self._count = self._readings_with_compiles = 0
        self._sightings: collections.deque[tuple[object, int]] = collections.deque(
            maxlen=_SIGHTINGS
        )

    @property
    def repeats(self) -> int:
        """The compiles past what a start-up takes."""
        is_habit = self._readings_with_compiles >= _SIGHTINGS
        return max(self._count - _FIRST_COMPILES, 0) if is_habit else 0

    def find_class(self, modules: Mapping[str, int]) -> None:
        for module, name in compiles.EXECUTABLES:
            with contextlib.suppress(Unreadable):
                found = self._interpreter.objects.attribute(modules.get(module, 0), name)
                self._executables = self._executables or found

    def is_warming_up(self, is_growing: bool) -> bool:
        """Whether it compiles now, unless of late it has kept compiling the same thing."""
        before = self._count
        if self._executables:
            references = self._interpreter.objects.references_to(self._executables)
            self._count += min(max(references - (self._references or references), 0), 10_000)
            self._references = references
        caught = self._catch() if is_growing or self._count > before else None
        self._count += bool(caught and not self._executables)
        self._readings_with_compiles += self._count > before
        if not caught:
            return False
        if (caught, self._count) not in self._sightings:  # One compile may last many readings.
            self._sightings.append((caught, self._count))
        return sum(key == caught for key, _ in self._sightings) <= _SIGHTINGS // 2

    def _catch(self) -> object:
        frames = Frames(self._interpreter.objects)
        for thread in self._interpreter.threads()[:_MAX_THREADS]:
            with contextlib.suppress(Unreadable):
                if found := compiles.under_way(self._interpreter, frames, frames.stack(thread)):
                    return found.function, found.site
        return None
