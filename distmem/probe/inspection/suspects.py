"""Objects that no variable may reach.

A large heap has too many to test them all, so its old ones are picked on evidence. That is free:
every instance holds a reference to its class, so classes' reference counts show which come and go.
"""

from __future__ import annotations

import sys
from itertools import accumulate, compress
from typing import Any

from ..frameworks.base import module_of
from . import generations
from .pace import Pace

_MAX_YOUNG_OBJECTS = 60_000
_MAX_INSTANCES = 30_000
_SEARCH_SECONDS = 1.0  # Of CPU, for about two million objects.


class Suspects:
    """Remembers, by the id of each Python class, its reference count and whether that has moved."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._moving: set[int] = set()

    def count_instances(self, pace: Pace) -> None:
        """At every look, before the census takes references of its own."""
        counts: dict[int, int] = {}
        pending: list[type] = [object]
        while pending:
            kind = pending.pop()
            if id(kind) not in counts:
                counts[id(kind)] = sys.getrefcount(kind) if module_of(kind) else 0
                pending += type.__subclasses__(kind)
            pace.step()
        self._moving = {
            key
            for key, count in counts.items()
            if key in self._moving or count != self._counts.get(key, count)
        }
        self._counts = counts

    def find(self, found: list[Any], pace: Pace) -> bool:
        """Whether the search was whole. `found` may come to contain itself, so empty it."""
        is_small = sys.getallocatedblocks() <= generations.SMALL_HEAP_BLOCKS
        is_whole = True
        for objects in generations.newest_first((0, 1, 2) if is_small else (0, 1)):
            found += objects
            objects.clear()
            pace.step()
            if len(found) > _MAX_YOUNG_OBJECTS and not is_small:
                is_whole = False
                break
        wanted, end = set() if is_small else self._rarest(), pace.cpu_seconds + _SEARCH_SECONDS
        for objects in generations.newest_first((2,)) if wanted else ():
            found += compress(objects, map(wanted.__contains__, map(id, map(type, objects))))
            objects.clear()
            pace.step()
            if pace.cpu_seconds > end:
                return False
        return is_whole

    def _rarest(self) -> set[int]:
        """Of the classes that gain or lose instances. The rare ones own the others."""
        ordered = sorted(self._moving, key=self._counts.__getitem__)
        totals = accumulate(map(self._counts.__getitem__, ordered))
        return {key for key, total in zip(ordered, totals) if total <= _MAX_INSTANCES}
