"""Finds again the objects at a path from an earlier census, so that none has to be kept."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from . import roots
from .objects import Layouts

_MAX_OBJECTS = 64

Found = list[tuple[object, float]]  # Each with the number of objects that it stands for.


def follow(paths: list[list[str]], layouts: Layouts) -> list[Found]:
    starts: dict[str, Found] = {labels[0]: [] for labels in paths}
    _find_roots(roots.of_the_job(starts), starts)
    _find_roots(roots.of_libraries([label for label in starts if not starts[label]]), starts)
    return [_descend(starts[labels[0]], labels[1:], layouts) for labels in paths]


def _find_roots(groups: Iterable[Iterable[roots.Root]], starts: dict[str, Found]) -> None:
    for group in groups:
        missing = {label for label, found in starts.items() if not found}
        for label, value in group:
            if label in missing:
                starts[label].append((value, 1))
        if all(starts.values()):
            return


def _descend(found: Found, labels: list[str], layouts: Layouts) -> Found:
    for wanted in labels:
        children = (
            (child, weight * share)
            for value, weight in _distinct(found)
            if not layouts.of(value).is_leaf
            for label, child, share in layouts.of(value).edges(value, _MAX_OBJECTS, 32)
            if label == wanted
        )
        found = list(islice(children, 16 * _MAX_OBJECTS))
    return _distinct(found)


def _distinct(found: Found) -> Found:
    """What several owners share stands for nothing but itself."""
    by_id: dict[int, tuple[object, float]] = {}
    for value, weight in found:
        by_id[id(value)] = value, 1 if id(value) in by_id else weight
    return list(by_id.values())
