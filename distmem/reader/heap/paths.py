"""Totals by path. A path is known by a hash of its parent's, its label and its type."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from distmem.reader.heap.edges import Weights
from distmem.reader.heap.view import Heap
from distmem.reader.pages import Words
from distmem.reader.records import Path

_MAX_REPORTED = 250
_MIN_REPORTED_BYTES = 128 * 1024
_GRAPH_NODE_BYTES = 1024  # Only ranks the paths: a node's real size is hidden in C++.
_MANY_OPAQUE = 8  # A container of so many objects that cannot be weighed may be of any weight.
BYTES, GRAPH_NODES, OPAQUE, LENGTH, CAPACITY, CONTAINERS = range(6)


class Places(NamedTuple):
    """Where each of a batch of objects belongs."""

    paths: Words
    parents: Words
    labels: Words
    numbers: Words  # Of the path's type.
    depths: Words

    def where(self, chosen: np.ndarray) -> Places:  # type: ignore[type-arg]
        return Places(*(column[chosen] for column in self))

    def below(self, labels: Words, numbers: Words) -> Places:
        mixed = (self.paths * 6364136223846793005 + labels) * 2862933555777941757 + numbers
        mixed = (mixed ^ mixed >> 29) * 3202034522624059733
        return Places(mixed | 1, self.paths, labels, numbers, self.depths + 1)


TOP = Places(*np.zeros((5, 1), np.int64))


class Totals:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._parts: list[tuple[Places, Weights]] = []
        self.whereabouts: dict[int, Weights] = {}  # By path: the last four fields of Path.
        self._largest: dict[int, tuple[float, str]] = {}

    def add(self, places: Places, amounts: Weights) -> None:
        """`amounts` has a row for each of BYTES to CONTAINERS."""
        _, firsts, groups = np.unique(places.paths, return_index=True, return_inverse=True)
        sums = [np.bincount(groups, row, len(firsts)) for row in amounts]
        self._parts.append((places.where(firsts), np.array(sums, np.float32)))

    def describe(self, path: int, size: float, text: str) -> None:
        """A path of arrays is described by its largest."""
        if size > self._largest.get(path, (-1,))[0]:
            self._largest[path] = size, text

    def heaviest(self) -> list[Path]:
        """Parents first, each with everything below it counted in."""
        if not self._parts:
            return []
        parts, self._parts = self._parts, []
        places = Places(*map(np.concatenate, zip(*(places for places, _ in parts))))
        rows = np.concatenate([amounts for _, amounts in parts], axis=1)
        del parts
        paths, firsts, groups = np.unique(places.paths, return_index=True, return_inverse=True)
        places, totals = places.where(firsts), np.array([np.bincount(groups, r) for r in rows])
        parents = np.minimum(paths.searchsorted(places.parents), len(paths) - 1)
        ranks, extras = np.zeros(len(paths)), np.zeros((4 * bool(self.whereabouts), len(paths)))
        for path, amounts in self.whereabouts.items():
            extras[:, min(paths.searchsorted(path), len(paths) - 1)] += amounts
        for depth in range(int(places.depths.max(initial=0)), 0, -1):
            at = np.flatnonzero(places.depths == depth)
            own = totals[BYTES, at] + totals[GRAPH_NODES, at] * _GRAPH_NODE_BYTES
            own += _MIN_REPORTED_BYTES * (totals[[LENGTH, OPAQUE]][:, at].min(0) >= _MANY_OPAQUE)
            ranks[at] = np.maximum(ranks[at], own)
            if depth > 1:
                np.maximum.at(ranks, parents[at], ranks[at])
                for row in (*totals[: OPAQUE + 1], *extras):
                    row += np.bincount(parents[at], row[at], len(row))
        heavy = np.flatnonzero((ranks >= _MIN_REPORTED_BYTES) & (places.depths > 0))
        heavy = heavy[np.lexsort((places.depths[heavy], -ranks[heavy]))][:_MAX_REPORTED]
        order = {int(paths[at]): place for place, at in enumerate(heavy)}
        totals = np.concatenate([totals, extras])
        return [self._path(places.where(at), totals[:, at].tolist(), order) for at in heavy]

    def _path(self, place: Places, totals: list[float], order: dict[int, int]) -> Path:
        name = self._heap.catalogue.types[int(place.numbers)].name
        return Path(
            order.get(int(place.parents)),
            self._heap.labels.text(int(place.labels))[:100],
            self._largest.get(int(place.paths), (0, name))[1][:100],
            _whole(totals[BYTES]),
            _whole(totals[LENGTH]) if totals[CONTAINERS] else -1,
            _whole(totals[CAPACITY]),
            _whole(totals[GRAPH_NODES]),
            _whole(totals[OPAQUE]),
            *map(_whole, totals[CONTAINERS + 1 :]),
        )


def _whole(amount: float) -> int:
    return round(min(amount, 2**62)) if amount > 0 else 0
