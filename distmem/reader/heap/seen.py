"""A set of addresses, at one bit for each 16 bytes of the stretches that hold any."""

from __future__ import annotations

import numpy as np

from distmem.reader.pages import Mask, Words

_STRETCH_SHIFT = 16
_STRETCH_BYTES = 2**_STRETCH_SHIFT // 16 // 8


class Seen:
    def __init__(self) -> None:
        self._count = 0
        self._stretches = np.full(1, -1)  # Sorted. The first matches no address, and stays empty.
        self._starts = np.zeros(1, np.int64)
        self._bits = np.zeros(_STRETCH_BYTES, np.uint8)

    def __len__(self) -> int:
        return self._count

    def has(self, addresses: Words) -> Mask:
        return self._bits[self._places(addresses)] >> (addresses >> 4 & 7) & 1 != 0

    def has_any(self, start: int, end: int) -> bool:
        """To within a stretch."""
        first, last = self._stretches.searchsorted([start >> _STRETCH_SHIFT, end >> _STRETCH_SHIFT])
        return bool(first < last)

    def add(self, addresses: Words) -> None:
        if not len(addresses):
            return
        places = self._places(addresses)
        if len(new := np.unique(addresses[places < _STRETCH_BYTES] >> _STRETCH_SHIFT)):
            at, starts = self._stretches.searchsorted(new), len(self._starts) + np.arange(len(new))
            self._stretches = np.insert(self._stretches, at, new)
            self._starts = np.insert(self._starts, at, starts * _STRETCH_BYTES)
            self._bits.resize(len(self._starts) * _STRETCH_BYTES, refcheck=False)
            places = self._places(addresses)
        bits = (1 << (addresses >> 4 & 7)).astype(np.uint8)
        while len(places):  # Where two addresses share a byte, one write wins.
            self._bits[places] |= bits
            lost = np.flatnonzero(self._bits[places] & bits == 0)
            places, bits = places[lost], bits[lost]
        self._count += len(addresses)

    def _places(self, addresses: Words) -> Words:
        stretches = addresses >> _STRETCH_SHIFT
        at = self._stretches.searchsorted(stretches, "right") - 1
        starts = self._starts[at] * (self._stretches[at] == stretches)
        return starts + (addresses >> 7 & _STRETCH_BYTES - 1)
