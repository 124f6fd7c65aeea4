"""Each node's snapshots, packed, and ever fewer of them as they age."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from distmem.reader.records import Snapshot

MAX_PER_NODE, MAX_CENSUSES = 20, 3
_RECENT = 8  # Always kept, since a cause is found by comparing the latest.


class Packed(NamedTuple):
    key: int
    node: int
    body: bytes


class Shelf:
    def __init__(self, packed: Collection[Packed] = (), most: int = MAX_PER_NODE) -> None:
        self._most = most
        self._by_node: dict[int, list[Packed]] = {}
        self._last_key = max((each.key for each in packed), default=0)
        for each in packed:
            self._by_node.setdefault(each.node, []).append(each)

    def __iter__(self) -> Iterator[Packed]:
        return (each for packed in self._by_node.values() for each in packed)

    def of(self, node: int, latest: int = MAX_PER_NODE) -> list[Snapshot]:
        """Oldest first."""
        return [unpack(each.body) for each in self._by_node.get(node, [])[-latest:]]

    def has(self, node: int) -> bool:
        return node in self._by_node

    def add(self, node: int, snapshot: Snapshot) -> None:
        self._last_key += 1
        packed = self._by_node.setdefault(node, [])
        packed.append(Packed(self._last_key, node, zlib.compress(msgspec.json.encode(snapshot))))
        if len(packed) > self._most and self._most <= _RECENT:
            del packed[0]
        elif len(packed) > self._most:  # The one that leaves the smallest gap for its age goes.
            keys = [each.key for each in packed]
            gaps = [(b - a) / (keys[-1] - b) for a, b in zip(keys, keys[2 : 1 - _RECENT])]
            del packed[1 + gaps.index(min(gaps))]

    def forget(self, node: int) -> None:
        self._by_node.pop(node, None)


def unpack(body: bytes) -> Snapshot:
    return msgspec.json.decode(zlib.decompress(body), type=Snapshot)
