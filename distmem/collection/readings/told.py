"""Reads what the probe keeps in the job: events, hinted buffers, device memory and facts."""

from __future__ import annotations

import contextlib
import math
import struct
from typing import Any

from distmem.probe import told
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable

MODULES = ("_distmem_probe.told", "distmem.probe.told")
_NUMBERS = struct.Struct(f"{told.MAX_NUMBERS}d")


class Told:
    def __init__(self, objects: Objects, module: int) -> None:
        self._objects = objects
        block, self._places_at, self._facts_at, self._segments_at = (
            objects.attribute(module, name) for name in ("block", "places", "facts", "segments")
        )
        if not self._segments_at or objects.length(block) != _NUMBERS.size:  # Still loading.
            raise Unreadable
        self._block = objects.memory.word(block + objects.layout.body + 24)
        self._version, self._made, self._named = 0.0, 0, 0
        self._places: dict[tuple[str, str], int] = {}
        self.facts: dict[str, Any] = {}

    def read(self) -> dict[str, dict[str, float]]:
        """By kind, then by name."""
        numbers = _NUMBERS.unpack(self._objects.memory.read(self._block, _NUMBERS.size))
        with contextlib.suppress(Unreadable):
            if numbers[told.VERSION] != self._version:
                self._read_names()
                self._version = numbers[told.VERSION]
        found: dict[str, dict[str, float]] = {}
        for (kind, name), place in self._places.items():
            if math.isfinite(numbers[place]) and abs(numbers[place]) < 2**62:
                found.setdefault(kind, {})[name] = numbers[place]
        self._made = (
            int(numbers[told.SEGMENTS_MADE]) if 0 < numbers[told.SEGMENTS_MADE] < 2**53 else 0
        )
        return found

    def _read_names(self) -> None:
        objects, places = self._objects, {}
        for key, place in objects.entries(self._places_at, told.MAX_NUMBERS):
            kind, _, name = objects.text(key).partition(" ")
            places[kind, name] = objects.integer(place) % told.MAX_NUMBERS
        self._places, self.facts = places, objects.plain(self._facts_at) or {}

    def new_segments(self) -> list[str]:
        """The names of those made up to the last `read`, each once."""
        ring = self._objects.sequence(self._segments_at) if self._made > self._named else ()
        counts, self._named = (
            range(max(self._named, self._made - len(ring)), self._made),
            self._made,
        )
        return [self._objects.text(ring[count % len(ring)]) for count in counts]
