"""What a batch of objects weighs, and what each of them refers to. Long containers are sampled."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from distmem.reader.arrays.base import Array
from distmem.reader.cpython import containers, types
from distmem.reader.cpython.containers import MAX_LENGTH, Run
from distmem.reader.cpython.objects import keys_shape
from distmem.reader.cpython.types import Kind
from distmem.reader.heap import labels as label
from distmem.reader.heap.edges import Edges, edges, joined, sample
from distmem.reader.heap.view import Heap, checked_lengths
from distmem.reader.memory import Unreadable, is_pointer
from distmem.reader.pages import Mask, Words, are_pointers, spread

_MAX_NAMED_KEYS = 64
_MAX_ATTRIBUTES = 20_000
_MAX_CELLS = 256
_CLOSURE_BYTES, _CELL_BYTES = 40, 48


class Batch:
    def __init__(
        self, heap: Heap, addresses: Words, numbers: Words, quotas: Words, is_namespace: Mask
    ) -> None:
        """`quotas` are the most items to take from each. A namespace's keys are attributes."""
        self._heap, self._pages, self._layout = heap, heap.pages, heap.layout
        self._addresses, self._numbers, self._quotas = addresses, numbers, quotas
        self._is_namespace = is_namespace
        self.table_bytes = np.zeros(len(addresses))
        self.lengths = np.full(len(addresses), -1.0)
        self.capacities = np.zeros(len(addresses))
        self.arrays: dict[int, Array] = {}
        self.unreadable_arrays: list[int] = []
        self.closures, self.cells = joined([]), addresses[:0]
        self._parts: list[Edges] = []
        self._single: list[tuple[int, int, int]] = []
        self._runs: list[tuple[int, int, int, float]] = []
        catalogue = heap.catalogue
        kinds = catalogue["kind"][numbers]
        for read, chosen in (
            (self._attributes, catalogue["dict_offset"][numbers]),
            (self._fields, catalogue["fields"][numbers]),
            (self._dicts, kinds == Kind.DICT),
            (self._lists, kinds == Kind.LIST),
            (self._tuples, kinds == Kind.TUPLE),
            (self._sets, kinds == Kind.SET),
            (self._functions, kinds == Kind.FUNCTION),
            (self._special, catalogue["is_special"][numbers]),
        ):
            if len(at := np.flatnonzero(chosen)):
                read(at)
        if self._runs:
            owners, starts, counts, weights = map(np.array, zip(*self._runs))
            self._items(owners, starts, counts, weights)
        if self._single:
            self._parts.append(edges(*zip(*self._single)))
        found = joined(self._parts)
        self.edges = found.where(are_pointers(found.targets))
        self._parts.clear()

    def _word(self, at: Words, offset: int | Words) -> Words:
        return self._pages[self._addresses[at] + offset]

    def _attributes(self, at: Words) -> None:
        layout, catalogue, numbers = self._layout, self._heap.catalogue, self._numbers[at]
        offsets = catalogue["dict_offset"][numbers]
        spaces = self._word(at, offsets)
        self._parts.append(edges(at, label.NAMESPACE, spaces))
        is_inline = (offsets < 0) & ~are_pointers(spaces)
        at, numbers = at[is_inline], numbers[is_inline]
        if not len(at):
            return
        if layout.minor >= 13:
            values = self._addresses[at] + catalogue["basic_bytes"][numbers]
            is_valid = self._pages[values] >> 24 & 0xFF == 1
            values *= is_valid & (catalogue["flags"][numbers] & types.INLINE_VALUES != 0)
        else:
            values = self._word(at, -32) if layout.minor == 11 else spaces[is_inline] + 1 & ~1
        self._tables(at, catalogue["shared_keys"][numbers] * (values != 0), values, values != 0)

    def _fields(self, at: Words) -> None:
        catalogue = self._heap.catalogue
        owners, places = spread(catalogue["fields"][self._numbers[at]])
        at = at[owners]
        offsets, labels = catalogue.fields[catalogue["first_field"][self._numbers[at]] + places].T
        slots = self._addresses[at] + offsets
        self._parts.append(edges(at, labels, self._pages[slots], 1, slots))

    def _dicts(self, at: Words) -> None:
        layout = self._layout
        offsets = layout.body, layout.dict_keys, layout.dict_values
        lengths, keys, values = self._pages.rows(self._addresses[at], *offsets)
        self.lengths[at] = checked_lengths(lengths)
        self._tables(at, keys, values, self._is_namespace[at])

    def _tables(self, at: Words, keys: Words, values: Words, is_namespace: Mask) -> None:
        """`values` is 0 where they lie beside their keys."""
        layout, pages = self._layout, self._pages
        shape, counts = pages.rows(keys, 8, layout.keys_entry_count)
        slots, index_bytes, width = keys_shape(layout, shape)
        counts = np.where(
            (index_bytes <= 8 * slots) & (counts <= slots), checked_lengths(counts), 0
        )
        own_bytes = layout.keys_indices + index_bytes + slots * 2 // 3 * width * 8
        self.table_bytes[at] += np.where(values, 8 * counts + 16, own_bytes * (counts > 0))
        is_named = is_namespace | (self.lengths[at] <= _MAX_NAMED_KEYS)
        named_quotas = np.where(is_namespace, _MAX_ATTRIBUTES, 4 * _MAX_NAMED_KEYS)
        quotas = np.maximum(self._quotas[at], named_quotas * is_named)
        owners, places, weights = sample(counts, quotas)
        entries = (keys + layout.keys_indices + index_bytes + 8 * (width - 2))[owners]
        entries += places * 8 * width[owners]
        apart = values[owners] + layout.values_items + 8 * places
        slots = np.where(values[owners], apart, entries + 8)
        key, value = pages[np.concatenate([entries, slots])].reshape(2, -1)
        labels = np.full(len(key), label.ITEM)
        is_attribute = is_namespace[owners] & are_pointers(key)
        labels[is_attribute] = key[is_attribute] + label.ATTRIBUTE
        maybe = np.flatnonzero(is_named[owners] & ~is_attribute & are_pointers(key))
        kinds, states = pages.rows(key[maybe], layout.type, layout.str_state)
        catalogue = self._heap.catalogue
        maybe = maybe[(catalogue["kind"][catalogue.numbers(kinds)] == Kind.STR) & (states & 3 != 0)]
        labels[maybe] = key[maybe] + label.KEY
        self._parts.append(edges(at[owners], labels, value, weights, slots * (labels > 0)))
        data = (labels == label.ITEM) & (value != 0)
        self._parts.append(edges(at[owners][data], label.ITEM, key[data], weights[data]))

    def _lists(self, at: Words) -> None:
        body = self._layout.body
        lengths, starts, room = self._pages.rows(self._addresses[at], body, body + 8, body + 16)
        lengths, room = checked_lengths(lengths), checked_lengths(room)
        self.table_bytes[at] += 8 * room
        self.lengths[at] = lengths
        may_be_ring = np.flatnonzero(lengths >= containers.MIN_RING)
        ends = starts[may_be_ring] + 8 * lengths[may_be_ring]
        last, before_last = self._pages.rows(ends, -16, -8)
        for place in may_be_ring[last == before_last].tolist():
            with contextlib.suppress(Unreadable):
                self._slots(int(at[place]), int(starts[place]), int(lengths[place]))
            lengths[place] = 0
        self._items(at, starts, lengths)

    def _slots(self, place: int, start: int, count: int) -> None:
        """Blanks must not stand for items, nor be part of what an item weighs."""
        filled, capacity, _ = containers.of_slots(self._heap.objects, start, count)
        self.lengths[place], self.capacities[place] = filled, capacity
        self.table_bytes[place] -= 8 * (count - filled)
        self._runs.append((place, start, filled, 1.0))

    def _tuples(self, at: Words) -> None:
        self.lengths[at] = lengths = checked_lengths(self._word(at, self._layout.body))
        self._items(at, self._addresses[at] + self._layout.tuple_items, lengths)

    def _sets(self, at: Words) -> None:
        table = self._layout.set_table
        lengths, masks, starts = self._pages.rows(self._addresses[at], table - 16, table - 8, table)
        slots = checked_lengths(masks + 1)
        self.lengths[at] = checked_lengths(lengths)
        self.table_bytes[at] += 16 * slots * (slots > 8)
        self._items(at, starts, slots, stride=16)

    def _items(
        self, at: Words, starts: Words, counts: Words, shares: Any = None, stride: int = 8
    ) -> None:
        owners, places, weights = sample(counts, self._quotas[at])
        targets = self._pages[starts[owners] + stride * places]
        weights *= 1 if shares is None else shares[owners]
        self._parts.append(edges(at[owners], label.ITEM, targets, weights))

    def _functions(self, at: Words) -> None:
        """A closure's variables are named directly, past its tuple of cells."""
        layout, pages = self._layout, self._pages
        offsets = layout.function_code, layout.function_defaults, layout.function_closure
        codes, defaults, closures = pages.rows(self._addresses[at], *offsets)
        self._parts.append(edges(at, self._heap.labels.of(".__defaults__"), defaults))
        counts = np.clip(pages[closures + layout.body], 0, _MAX_CELLS)
        owners, places = spread(counts)
        cells = pages[closures[owners] + layout.tuple_items + 8 * places]
        labels = label.of_closure(codes[owners], counts[owners] - places)
        self._parts.append(edges(at[owners], labels, pages[cells + layout.body]))
        self.closures, self.cells = edges(at, label.PART, closures), cells
        self.table_bytes[at] += (counts > 0) * _CLOSURE_BYTES + counts * _CELL_BYTES

    def _special(self, at: Words) -> None:
        columns = at, self._addresses[at], self._numbers[at]
        for place, address, number in zip(*(column.tolist() for column in columns)):
            try:
                self._read_special(place, address, number)
            except Unreadable:
                if number in self._heap.catalogue.libraries:
                    self.unreadable_arrays.append(place)

    def _read_special(self, place: int, address: int, number: int) -> None:
        heap, objects = self._heap, self._heap.objects
        kind = heap.catalogue.types[number].kind
        if library := heap.catalogue.libraries.get(number):
            array = heap.caught.get(address, (0, None))[1] or library.read(
                objects, heap.classes, address
            )
            self.arrays[place] = array
            self._single.append((place, label.PART, array.base))
            if array.objects and is_pointer(array.objects[0]):
                self._slots(place, *array.objects)
        elif kind == Kind.ARRAY:
            _, _, room, descriptor = objects.memory.words(address + self._layout.body, 4)
            size = objects.memory.int32(descriptor + 4)
            self.table_bytes[place] += min(max(room, 0), MAX_LENGTH) * (
                size if 0 < size <= 16 else 1
            )
        elif kind in (Kind.GENERATOR, Kind.FRAME):
            if frame := heap.frames.of(address):
                prefix = f".<{frame.code.name}>."
                slots = heap.frames.slots(frame)
                self._single += [(place, heap.labels.of(prefix + name), v) for name, v, _ in slots]
        else:
            self._read_container(place, address, kind)

    def _read_container(self, place: int, address: int, kind: Kind) -> None:
        objects = self._heap.objects
        self.lengths[place], self.capacities[place], _ = containers.contents(objects, address)
        if kind == Kind.CACHE:
            self._single.append((place, label.PART, containers.store(objects, address)))
        elif kind == Kind.SIMPLE_QUEUE and self._layout.minor < 13:
            items = objects.memory.word(address + self._layout.body + 16)
            self._single.append((place, label.UNNAMED, items))
        elif kind in (Kind.DEQUE, Kind.SIMPLE_QUEUE):
            self.table_bytes[place] += 8.25 * self.lengths[place] + 528
            runs: list[Run] = containers.runs(objects, address, int(self._quotas[place]))
            self._runs += [(place, *run) for run in runs if is_pointer(run.address)]
