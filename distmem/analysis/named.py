"""Cuts a census's paths into parts that a user would name: a data set, a buffer, a cache."""

from __future__ import annotations

import re
from collections.abc import Iterator

from distmem.analysis.holders import Branch, Tree
from distmem.analysis.sizes import Sizes
from distmem.reader.records import DEAD, ITEM, Path
from distmem.recording.findings import Part
from distmem.units import MIB

_ROWS = re.compile(r"(?:ndarray|Tensor|jax\.Array) \w+\[(\d+)")
_BUFFER_NAMES = re.compile(r"buffer|replay|memory|storage|\brb\b", re.IGNORECASE)
_UNTOUCHED_SHARE = 0.03  # Less is the error of sampling its pages.
_MIN_ROWS = 16
_LEAST_BYTES, _LEAST_SHARE = MIB, 0.004  # Smaller variables share one part.
_LIBRARIES_DATA_BYTES = 32 * MIB
_MAX_NAMED = 24


def is_data(module: Path) -> bool:
    """Whether a library holds more than its own code can be."""
    return module.bytes >= _LIBRARIES_DATA_BYTES


class Named:
    def __init__(self, tree: Tree, sizes: Sizes) -> None:
        self.tree, self._sizes, snapshot = tree, sizes, tree.snapshot
        anonymous = snapshot.regions.anonymous if snapshot.regions else 0
        self._least_bytes = max(_LEAST_BYTES, _LEAST_SHARE * anonymous)
        self._model = snapshot.model.parts if snapshot.model else []
        self._model_bytes = sum(part.bytes + part.device_bytes for part in self._model)
        own = [root for root in tree.roots if root.text not in snapshot.libraries]
        data = [r for r in tree.roots if r.text in snapshot.libraries and is_data(r.path)]
        found = [branch for root in own + data for branch in self._cut(root)]
        self._branches = sorted(found, key=self._weight, reverse=True)[:_MAX_NAMED]
        self.libraries_data_bytes = sum(root.path.bytes for root in data)
        self.untouched_bytes = sum(root.path.untouched_bytes for root in own + data)
        self.mapped_bytes = sum(root.path.mapped_bytes for root in own + data)
        self._variables_bytes = sum(map(self.host_bytes, own + data))
        self.held_bytes = self._variables_bytes + sum(part.bytes for part in self._model)

    def parts(self, touched_share: float) -> list[Part]:
        """`touched_share` is how much of what was untouched has been written since."""
        others = self._variables_bytes - sum(map(self.host_bytes, self._branches))
        return [
            *(Part(part.name, part.kind, part.bytes) for part in self._model),
            *(self._part(branch, touched_share) for branch in self._branches),
            Part("other variables", "data", others),
        ]

    def on_device(self) -> list[Part]:
        return [
            *(Part(part.name, part.kind, part.device_bytes) for part in self._model),
            *(Part(branch.text, "data", branch.path.device_bytes) for branch in self._branches),
        ]

    def host_bytes(self, branch: Branch) -> float:
        path = branch.path
        # Many more arrays of the model's shapes than it has are a history, and no part of it.
        own: float = path.model_bytes * (
            path.model_bytes <= 1.5 * self._model_bytes or path.length < 0
        )
        if path.length < 0 and own > self._model_bytes:
            own = max(self._model_bytes, own - sum(self._history(c) for c in branch.children))
        return max(path.bytes - own - path.device_bytes - path.untouched_bytes, 0)

    def _part(self, branch: Branch, touched_share: float) -> Part:
        path, size = branch.path, self.host_bytes(branch)
        size += self._sizes.gain(branch) * size / max(path.bytes - path.untouched_bytes, 1)
        size = max(size + path.untouched_bytes * touched_share, 0)
        name = branch.text
        if path.capacity or branch.buffer:
            items = self._sizes.length(branch.labels, branch.buffer) or path.length
            hinted = (
                g.capacity for g in self._sizes.evidence.node.gauges if g.name == branch.buffer
            )
            capacity = path.capacity or next(hinted, None)
            return Part(name, "buffer", size, int(items), capacity, size / max(items, 1))
        is_lazy = path.untouched_bytes > _UNTOUCHED_SHARE * path.bytes
        if (rows := _rows(branch)) >= _MIN_ROWS and (is_lazy or _BUFFER_NAMES.search(name)):
            whole = self.host_bytes(branch) + path.untouched_bytes
            return Part(
                name, "buffer", size, min(round(rows * size / whole), rows), rows, whole / rows
            )
        return Part(name, "garbage" if name.startswith(DEAD) else "data", size)

    def _history(self, branch: Branch) -> float:
        is_history = branch.path.model_bytes > 1.5 * self._model_bytes
        if branch.path.length >= 0:
            return branch.path.model_bytes * is_history
        return sum(map(self._history, branch.children))

    def _cut(self, branch: Branch) -> Iterator[Branch]:
        if self._weight(branch) < self._least_bytes and not branch.path.capacity:
            return
        named = [c for c in branch.children if c.labels[-1] not in (ITEM, "")]
        is_owner = sum(map(self._weight, named)) > self._weight(branch) / 2
        is_one_table = len(named) > 1 and _rows(branch) and not branch.text.endswith("self")
        if branch.buffer or branch.path.capacity or not is_owner or is_one_table:
            yield branch
        else:
            for child in branch.children:
                yield from self._cut(child)

    def _weight(self, branch: Branch) -> float:
        path = branch.path
        return self.host_bytes(branch) + path.untouched_bytes + path.device_bytes


def _rows(branch: Branch) -> int:
    """The first axis of an array, or the one that all arrays of an object or a dict share."""
    if match := _ROWS.match(branch.path.kind):
        return int(match[1])
    children = [c for c in branch.children if c.labels[-1] != ITEM and not c.children]
    rows = set(map(_rows, children))
    is_all = sum(child.path.bytes for child in children) > 0.95 * branch.path.bytes
    return rows.pop() if len(rows) == 1 and is_all else 0
