"""One view of a heap: its cached pages, its types, and the headers of its objects."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import numpy as np

from distmem.reader.arrays.base import Array
from distmem.reader.cpp import Classes
from distmem.reader.cpython.containers import MAX_LENGTH
from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.objects import Objects, reference_count
from distmem.reader.cpython.types import Kind
from distmem.reader.heap.catalogue import Catalogue
from distmem.reader.heap.edges import Edges
from distmem.reader.heap.labels import Labels
from distmem.reader.memory import Unreadable
from distmem.reader.pages import Pages, Words

MAX_BYTES = 2**40  # More is a torn read.
_MAX_CAUGHT, _TRIES = 2000, 3
_TWIN = 2**47  # Added to an address, it gives one that no process uses.


class Headers(NamedTuple):
    numbers: Words  # Of their types.
    references: Words
    bytes: Words  # As sys.getsizeof gives them, but for the tables that a Batch finds.
    lengths: Words  # Rough, to tell how much work each will be.


class Heap:
    """What every reading of one heap shares."""

    def __init__(self, objects: Objects, is_large: bool = False) -> None:
        self.objects, self.layout = objects, objects.layout
        self.pages, self.labels = Pages(objects.memory, is_large), Labels(objects)
        self.catalogue = Catalogue(objects, self.pages, self.labels)
        self.classes, self.frames = Classes(objects.memory), Frames(objects)
        self.caught: dict[int, tuple[int, Array]] = {}  # By address, with the number of its type.

    def catch_arrays(self, found: Edges) -> None:
        """A loop rebinds arrays faster than a walk gets to them, so each is read with its name."""
        at = np.flatnonzero((found.slots != 0) & (found.weights == 1))
        numbers = self.catalogue.numbers(self.pages[found.targets[at] + self.layout.type])
        at = at[np.isin(numbers, [0, *self.catalogue.libraries])][:_MAX_CAUGHT]
        for place, slot in zip(at.tolist(), found.slots[at].tolist()):
            for _ in range(_TRIES):
                with contextlib.suppress(Unreadable):
                    found.targets[place] = self._catch(slot) or found.targets[place]
                    break

    def _catch(self, slot: int) -> int:
        memory = self.objects.memory
        address = memory.word(slot) & ~3
        number = self.catalogue.number(self.objects.type_of(address).address)
        if number not in self.catalogue.libraries:
            return 0
        array = self.catalogue.libraries[number].read(self.objects, self.classes, address)
        if memory.word(slot) & ~3 != address:
            raise Unreadable
        while self.caught.setdefault(address, (number, array))[1] != array:
            address += _TWIN  # It took the place of one that was caught earlier.
        return address

    def headers(self, addresses: Words) -> Headers:
        """A freed object keeps its type, but not its reference count."""
        layout, catalogue = self.layout, self.catalogue
        *header, count, _, state = self.pages.rows(addresses, *range(0, layout.body + 24, 8))
        references = reference_count(layout, header[0], header[1], header[-2])
        numbers = catalogue.numbers(np.where(references > 0, header[-1], 0))
        for at in np.flatnonzero(np.isin(addresses, list(self.caught))) if self.caught else ():
            numbers[at], references[at] = self.caught[int(addresses[at])][0], 1
        kinds = catalogue["kind"][numbers]
        if layout.minor >= 12:
            count = np.where(kinds == Kind.INT, count >> 3, count)
        sizes = catalogue["fixed_bytes"][numbers] + np.abs(count) * catalogue["item_bytes"][numbers]
        at = np.flatnonzero(kinds == Kind.STR)
        state = state[at] >> layout.str_kind_shift
        start = np.where(state & 16, layout.str_ascii_text, layout.str_wide_text)
        sizes[at] = start + (count[at] + 1) * (state & 7)
        sizes[(sizes < 0) | (sizes > MAX_BYTES)] = 0
        lengths = checked_lengths(count) * ((kinds >= Kind.DICT) & (kinds <= Kind.DEQUE))
        return Headers(numbers, references, sizes, lengths)


def checked_lengths(lengths: Words) -> Words:
    return np.where((lengths > 0) & (lengths < MAX_LENGTH), lengths, 0)
