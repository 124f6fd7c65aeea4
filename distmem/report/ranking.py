"""Nodes from the highest peak down, each name once."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable
from typing import NamedTuple

from distmem.report import siblings
from distmem.report.model import NodeReport
from distmem.units import MIB

_PID = re.compile(r"#[\d.]+(?=@|$)")


class Ranked(NamedTuple):
    name: str
    node: NodeReport  # With the highest peak, of those that had the name.
    processes: int


def order(node: NodeReport) -> tuple[int, list[str]]:
    """To the MiB, so that workers which are alike keep the order of their names."""
    return -round(node.peak_bytes / MIB), siblings.natural_order(node.name)


def by_peak(nodes: Iterable[NodeReport]) -> list[Ranked]:
    """A worker that is started anew, as at each epoch, differs only in the pid after its name."""
    found = collections.defaultdict(list)
    for node in sorted(nodes, key=order):
        found[_PID.sub("", node.name)].append(node)
    return [Ranked(name, same[0], len(same)) for name, same in found.items()]
