"""Objects that no variable may reach.

A large heap has too many to test them all, so its old ones are picked on evidence. That is free:
every instance holds a reference to its class, so classes' reference counts show what piles up.
"""

from __future__ import annotations

import sys
from collections import Counter
from itertools import accumulate, compress
from typing import Any

from ..frameworks.base import module_of
from . import generations
from .census import Census
from .pace import Pace

_MAX_YOUNG_OBJECTS = 60_000
_MIN_SURPLUS, _MAX_INSTANCES = 2, 20_000
_SEARCH_SECONDS = 1.0  # Of CPU, for about two million objects. Testing them needs the rest.


class Suspects:
    """Remembers, by the id of each Python class, its lowest and its last reference counts."""

    def __init__(self) -> None:
        self._lowest: dict[int, int] = {}
        self._counts: dict[int, int] = {}
        self._rising: list[int] = []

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
        self._lowest = {
            key: min(count, self._lowest.get(key, count)) for key, count in counts.items()
        }
        self._rising = [
            key for key, count in counts.items() if count > self._counts.get(key, count)
        ]
        self._counts = counts

    def find(self, found: list[Any], census: Census, pace: Pace) -> bool:
        """Whether the search was whole. `found` may come to contain itself, so empty it."""
        is_small = sys.getallocatedblocks() <= generations.SMALL_HEAP_BLOCKS
        for objects in generations.newest_first((0, 1, 2) if is_small else (0, 1)):
            found += objects
            objects.clear()
            pace.step()
            if len(found) > _MAX_YOUNG_OBJECTS and not is_small:
                break
        piling = set() if is_small else self._piling(census, Counter(map(id, map(type, found))))
        end = pace.cpu_seconds + _SEARCH_SECONDS
        for objects in generations.newest_first((2,)) if piling else ():
            found += compress(objects, map(piling.__contains__, map(id, map(type, objects))))
            objects.clear()
            pace.step()
            if pace.cpu_seconds > end:
                return False
        return True

    def _piling(self, census: Census, young: Counter[int]) -> set[int]:
        """If any class has more new instances than can be reached, all that gain instances.

        The rarest come first, since they own the others.
        """
        surpluses = sorted(
            (self._counts[key] - self._lowest[key] - census.instances.get(key, 0) - young[key], key)
            for key in self._rising
        )
        if not surpluses or surpluses[-1][0] < _MIN_SURPLUS:
            return set()
        totals = accumulate(max(surplus, 0) for surplus, _ in surpluses)
        return {key for (_, key), total in zip(surpluses, totals) if total <= _MAX_INSTANCES}
