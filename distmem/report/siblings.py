"""Nodes whose names differ only in numbers do the same work, on whichever host."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Sequence

from distmem.report.model import NodeReport

_NUMBER = re.compile(r"(\d+)")
_SUFFIX = re.compile(r"#[\d.]+|@.*")  # What makes a name unique: a pid, or a host.
_MAX_RANGES = 4


def family(name: str) -> str:
    return _NUMBER.sub("*", _SUFFIX.sub("", name))


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in _NUMBER.split(name)]


def families(nodes: Iterable[NodeReport]) -> dict[str, list[NodeReport]]:
    found = collections.defaultdict(list)
    for node in nodes:
        found[family(node.name)].append(node)
    return found


def by_family(names: Iterable[str]) -> list[list[str]]:
    found = collections.defaultdict(list)
    for name in names:
        found[family(name)].append(name)
    return list(found.values())


def compare(nodes: Iterable[NodeReport]) -> None:
    """A leak that every sibling has is in their common code. One alone points to its data."""
    for members in families(nodes).values():
        judged = [node for node in members if node.verdict != "undecided"]
        leaking = [node for node in judged if node.verdict == "leak"]
        for node in leaking if len(judged) > 1 else ():
            node.siblings = _others(len(leaking) - 1, len(judged) - 1)


def _others(leaking: int, count: int) -> str:
    if count == 1:
        return "its sibling leaks too" if leaking else "its sibling does not leak"
    if not leaking:
        return f"none of its {count} siblings leaks"
    return f"{leaking} of its {count} siblings leak{'s' * (leaking == 1)} too"


def fold(names: Sequence[str]) -> str:
    """One family's names as one, such as `actor/0-3,7`."""
    if len(names) == 1:
        return names[0]
    pattern = family(names[0])
    numbers = [_NUMBER.findall(_SUFFIX.sub("", name)) for name in names]
    indexes = sorted({int(found[0]) for found in numbers if len(found) == 1})
    runs = [
        [n for _, n in run]
        for _, run in itertools.groupby(enumerate(indexes), lambda p: p[1] - p[0])
    ]
    if len(indexes) != len(names) or len(runs) > _MAX_RANGES:
        plain = {_SUFFIX.sub("", name) for name in names}
        return f"{plain.pop() if len(plain) == 1 else pattern} x{len(names)}"
    return pattern.replace(
        "*", ",".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else f"{r[0]}" for r in runs)
    )
