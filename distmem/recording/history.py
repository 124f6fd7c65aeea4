"""Time series for all nodes at once, in space that grows with the logarithm of the run's length.

Rows are kept in chunks that merge as they age, like the digits of a counter. The last few minutes
keep every sample. Older rows stand for a bucket no wider than a 64th of their age, and hold each
column's minimum, which is what the analysis reads, and the peak.
"""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from distmem.collection import table
from distmem.collection.processes import process
from distmem.collection.readings import rows as readings
from distmem.collection.table import KEYS, NODE, PEAK, SECONDS, Rows

Array = NDArray[np.float64]
COLUMNS = {
    "job": (*KEYS, "used"),
    "total": (*KEYS, "own"),
    "samples": (*KEYS, *process.COLUMNS),
    "readings": (*KEYS, *readings.COLUMNS),
}
OF_THE_JOB = ("job", "total")  # What its limit counts, and its own memory. Their node is 0.
_INDEX = {stream: {name: i for i, name in enumerate(names)} for stream, names in COLUMNS.items()}
_ROWS_PER_CHUNK = 64  # For each node: from this many to twice as many.


class Series:
    """One node's rows, by column name. A value that was not measured is NaN."""

    def __init__(self, stream: str, rows: Rows) -> None:
        self._index = _INDEX[stream]
        self._columns: Array = rows.T.astype(np.float64, order="C")
        self.seconds = self["seconds"]

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, column: str) -> Array:
        return self._columns[self._index[column]]  # type: ignore[no-any-return]

    def since(self, seconds: float) -> Series:
        return self._part(slice(self.at(seconds), None))

    def until(self, seconds: float) -> Series:
        return self._part(slice(int(self.seconds.searchsorted(seconds, "right"))))

    def _part(self, rows: slice) -> Series:
        part = copy.copy(self)
        part._columns = self._columns[:, rows]
        part.seconds = part["seconds"]
        return part

    def at(self, seconds: float) -> int:
        """The last row at or before a time, else the first."""
        return max(int(self.seconds.searchsorted(seconds, "right")) - 1, 0)

    def has(self, column: str) -> bool:
        return len(self) > 0 and not math.isnan(self[column][-1])


@dataclasses.dataclass
class Chunk:
    key: int
    level: int
    rows: Rows  # Sorted by node, then by time.

    def __post_init__(self) -> None:
        self._nodes = np.ascontiguousarray(self.rows[:, NODE])

    def of(self, bounds: Rows) -> Rows:
        start, end = self._nodes.searchsorted(bounds)
        return self.rows[start:end]


def blank(stream: str, count: int, **columns: object) -> Rows:
    rows = table.blank(count, COLUMNS[stream][len(KEYS) :])
    for name, values in columns.items():
        rows[:, _INDEX[stream][name]] = values
    return rows


class History:
    def __init__(self, stream: str, chunks: Collection[Chunk] = ()) -> None:
        self.stream = stream
        self.chunks = sorted(chunks, key=lambda chunk: (-chunk.level, chunk.key))  # Oldest first.
        self._open: list[Rows] = []
        self._next_key = 0

    def append(self, rows: Rows) -> None:
        self._open.append(rows)

    def series(self, node: int, since_seconds: float = -math.inf) -> Series:
        return Series(self.stream, self.rows(node, since_seconds))

    def rows(self, node: int, since_seconds: float = -math.inf) -> Rows:
        bounds = np.array([node, node + 1], np.float32)
        parts = [chunk.of(bounds) for chunk in self.chunks]
        parts += [rows[rows[:, NODE] == node] for rows in self._open]
        rows = np.concatenate(parts) if parts else blank(self.stream, 0)
        return rows[rows[:, SECONDS].searchsorted(np.float32(since_seconds)) :]

    def latest(self, column: str) -> dict[int, float]:
        """By node, from the newest chunk."""
        rows = self.chunks[-1].rows if self.chunks else blank(self.stream, 0)
        return dict(
            zip(rows[:, NODE].astype(int).tolist(), rows[:, _INDEX[self.stream][column]].tolist())
        )

    def seal(self, keep: Collection[int] | None = None) -> None:
        """Closes the new rows into a chunk. Merges drop the rows of nodes not in `keep`."""
        if not self._open:
            return
        self.chunks.append(self._merge(self._open, 0, None))
        self._open = []
        # Where three chunks share a level, the older two become one of the next level.
        at = len(self.chunks) - 3
        while at >= 0 and self.chunks[at].level == self.chunks[at + 2].level:
            older, newer = self.chunks[at : at + 2]
            self.chunks[at : at + 2] = [
                self._merge([older.rows, newer.rows], older.level + 1, keep)
            ]
            at -= 2

    def _merge(self, parts: list[Rows], level: int, keep: Collection[int] | None) -> Chunk:
        rows = np.concatenate(parts)
        if keep is not None and level > 3:
            rows = rows[np.isin(rows[:, NODE], np.fromiter(keep, np.float32))]
        self._next_key += 1
        return Chunk(self._next_key, level, _thin(rows[rows[:, NODE].argsort(kind="stable")]))


def _thin(rows: Rows) -> Rows:
    span = float(rows[:, SECONDS].max() - rows[:, SECONDS].min()) if len(rows) else 0
    if span < 2 * _ROWS_PER_CHUNK:
        return rows
    buckets = rows[:, SECONDS] // 2 ** int(math.log2(span / _ROWS_PER_CHUNK))
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (buckets[1:] != buckets[:-1]) | (rows[1:, NODE] != rows[:-1, NODE])
    starts = np.flatnonzero(is_first)
    thinned: Rows = np.fmin.reduceat(rows, starts)
    thinned[:, PEAK] = np.fmax.reduceat(rows[:, PEAK], starts)
    return thinned
