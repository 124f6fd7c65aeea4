"""The types that a walk has met, as columns, so that objects of many types are read together."""

from __future__ import annotations

import numpy as np

from distmem.reader import arrays
from distmem.reader.arrays import torch
from distmem.reader.arrays.base import Library
from distmem.reader.cpython import containers, types
from distmem.reader.cpython.objects import Objects
from distmem.reader.cpython.types import Kind, Type
from distmem.reader.heap.labels import Labels
from distmem.reader.memory import Unreadable
from distmem.reader.pages import Pages, Words, are_pointers

_COLUMNS = (
    *("kind", "flags", "basic_bytes", "item_bytes", "fixed_bytes", "dict_offset", "shared_keys"),
    *("first_field", "fields", "is_special", "is_leaf", "is_opaque", "is_graph_node"),
)
_SPECIAL = (Kind.DEQUE, Kind.SIMPLE_QUEUE, Kind.CACHE, Kind.GENERATOR, Kind.FRAME, Kind.ARRAY)
_LEAVES = (Kind.LEAF, Kind.STR, Kind.INT, Kind.BYTEARRAY)
_MAX_TYPES = 2**16
_RECENT = 65_521  # Places in a table of addresses and numbers, which saves sorting.


class Catalogue:
    """Type 0 stands for whatever is no object."""

    def __init__(self, objects: Objects, pages: Pages, labels: Labels) -> None:
        self._objects, self._pages, self._labels = objects, pages, labels
        self.types: dict[int, Type] = {}
        self.libraries: dict[int, Library] = {}
        self._numbers: dict[int, int] = {}
        self._table = np.zeros((len(_COLUMNS), _MAX_TYPES), np.int64)
        self._recent = np.zeros((2, _RECENT), np.int64)
        self._fields: list[tuple[int, int]] = []
        self._field_table = np.zeros((0, 2), np.int64)

    def __getitem__(self, column: str) -> Words:
        return self._table[_COLUMNS.index(column)]

    @property
    def fields(self) -> Words:
        """Rows of an offset and a label."""
        if len(self._field_table) < len(self._fields):
            new = np.array(self._fields[len(self._field_table) :], np.int64)
            self._field_table = np.concatenate([self._field_table, new])
        return self._field_table

    def numbers(self, types_at: Words) -> Words:
        slots = (types_at >> 4) % _RECENT
        found = self._recent[1, slots]
        if len(at := np.flatnonzero(self._recent[0, slots] != types_at)):
            found[at] = self._look_up(types_at[at])
            self._recent[:, slots[at]] = types_at[at], found[at]
        return found

    def number(self, type_at: int) -> int:
        return self._numbers.get(type_at) or int(self.numbers(np.array([type_at]))[0])

    def _look_up(self, types_at: Words) -> Words:
        unique, groups = np.unique(types_at, return_inverse=True)
        numbers = np.array([self._numbers.get(a, -1) for a in unique.tolist()], np.int64)
        if len(new := np.flatnonzero(numbers < 0)):
            layout, numbers[new] = self._objects.layout, 0
            new = new[are_pointers(unique[new])]
            metatypes = self._pages[unique[new] + layout.type]
            flags = self._pages[metatypes + layout.body + types.FLAGS]
            for place in new[flags & types.IS_METATYPE != 0].tolist():
                address = int(unique[place])
                numbers[place] = self._numbers[address] = self._add(address)
        return numbers[groups]

    def _named_items(self, kind: Type) -> list[tuple[str, int]]:
        """A namedtuple's."""
        objects = self._objects
        names = kind.is_instance and kind.kind == Kind.TUPLE and objects.inherited(kind, "_fields")
        if not names or objects.type_of(names).kind != Kind.TUPLE:
            return []
        texts = map(objects.text, objects.sequence(names, 256))
        return [(name, objects.layout.tuple_items + 8 * at) for at, name in enumerate(texts)]

    def _add(self, address: int) -> int:
        layout, number = self._objects.layout, len(self.types) + 1
        try:
            kind = self._objects.types.at(address)
            named_items = self._named_items(kind)
            is_managed = layout.minor >= 11 and bool(kind.flags & types.MANAGED_DICT)
            keys = self._objects.memory.word(address + layout.type_shared_keys) * is_managed
        except Unreadable:
            return 0
        if number >= _MAX_TYPES:
            return 0
        self.types[number] = kind
        if library := arrays.library_of(kind):
            self.libraries[number] = library
        fields = named_items + [field for field in kind.fields if field[0] or not library]
        has_links = bool(kind.flags & types.HAS_GC) and not layout.is_free_threaded
        item_bytes = kind.item_bytes * (kind.kind not in (Kind.CLASS, Kind.GENERATOR, Kind.FRAME))
        self._table[:, number] = (
            Kind.OTHER if named_items else kind.kind,
            *(kind.flags, kind.basic_bytes, item_bytes or kind.kind == Kind.BYTEARRAY),
            library.header_bytes if library else kind.basic_bytes + 16 * (has_links + is_managed),
            layout.managed_dict if is_managed else max(kind.dict_offset, 0),
            *(keys, len(self._fields), len(fields)),
            bool(library) or kind.kind in _SPECIAL or containers.is_queue(kind.names),
            kind.kind in _LEAVES and not kind.has_attributes,
            kind.is_foreign and not library,
            torch.CONTEXT in kind.names,
        )
        self._fields += [(offset, self._labels.of(name and f".{name}")) for name, offset in fields]
        return number
