"""Single objects, each known by its address. Methods raise Unreadable on the wrong kind."""

from __future__ import annotations

import itertools
import struct
from typing import Any, NamedTuple

from distmem.reader.cpython.layout import Layout
from distmem.reader.cpython.types import INLINE_VALUES, MANAGED_DICT, NAMESPACE, Kind, Type, Types
from distmem.reader.memory import Memory, Unreadable

MAX_ITEMS = 100_000
_MAX_TEXT = 1000
_MAX_REMEMBERED = 50_000
_FIRST_ENTRIES = 16  # Names such as `__file__` come first, so a lookup tries these alone.
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class Slot(NamedTuple):
    name: str
    value: int
    address: int = 0  # Where the reference is, if it can be read again.


def keys_shape(layout: Layout, second_word: Any) -> tuple[Any, Any, Any]:
    """A keys table's slots, its index's bytes and an entry's words. Takes a number or an array."""
    if layout.minor >= 11:
        is_general = second_word >> 16 & 0xFF == 0
        return 1 << (second_word & 31), 1 << (second_word >> 8 & 63), 2 + is_general
    slots = second_word & 2**32 - 1
    return slots, slots * (1 + (slots > 0xFF) + 2 * (slots > 0xFFFF)), 3 + 0 * slots


def reference_count(layout: Layout, first: Any, second: Any, third: Any) -> Any:
    """From an object's first three words, as numbers or as arrays."""
    if layout.is_free_threaded:
        return (second >> 32 & 2**32 - 1) + (third >> 2)
    return first & 2**32 - 1


class Objects:
    def __init__(self, memory: Memory, layout: Layout, interpreter_path: str, none: int) -> None:
        self.memory, self.layout, self.none = memory, layout, none
        self.types = Types(memory, layout, interpreter_path)
        self._names: dict[int, str] = {}

    def type_of(self, address: int) -> Type:
        return self.types.at(self.memory.word(address + self.layout.type))

    def expect(self, address: int, *kinds: Kind) -> None:
        if self.type_of(address).kind not in kinds:
            raise Unreadable

    def references_to(self, address: int) -> int:
        return reference_count(self.layout, *self.memory.words(address, 3))

    def length(self, address: int) -> int:
        return self.memory.word(address + self.layout.body)

    def text(self, address: int) -> str:
        """A str, or nothing for any other object. Interned ones last, and are remembered."""
        if address in self._names:
            return self._names[address]
        layout = self.layout
        kind, length, _, state = self.memory.words(address + layout.type, 4)
        width, is_compact, is_ascii = (
            state >> layout.str_kind_shift + at & mask for at, mask in ((0, 7), (3, 1), (4, 1))
        )
        if self.types.at(kind).kind != Kind.STR or not is_compact or width not in _ENCODINGS:
            return ""
        start = address + (layout.str_ascii_text if is_ascii else layout.str_wide_text)
        data = self.memory.read(start, min(length, _MAX_TEXT) * width)
        text = data.decode(_ENCODINGS[width], "replace").encode(errors="replace").decode()
        if state & 3 and len(self._names) < _MAX_REMEMBERED:
            self._names[address] = text
        return text

    def literal(self, address: int) -> str:
        """The compiler interns name-like literals. Other keys are data, and give nothing."""
        text = self.text(address)
        is_name = 1 < len(text) <= 40 and text.isidentifier()
        return text if is_name and self.memory.word(address + self.layout.str_state) & 3 else ""

    def binary(self, address: int) -> bytes:
        if self.type_of(address).names[0] != "bytes":
            raise Unreadable
        return self.memory.read(address + self.layout.bytes_text, self.length(address))

    def integer(self, address: int) -> int:
        self.expect(address, Kind.INT)
        size = self.length(address)
        count, sign = (size >> 3, 1 - (size & 3)) if self.layout.minor >= 12 else (abs(size), size)
        if not 0 <= count <= 4:
            raise Unreadable
        data = self.memory.read(address + self.layout.body + 8, 4 * count)
        value = sum(digit << 30 * at for at, digit in enumerate(struct.unpack(f"{count}I", data)))
        return -value if sign < 0 else value

    def plain(self, address: int, depth: int = 3) -> Any:
        """Numbers and text, alone or in tuples, lists and dicts. Anything else is None."""
        kind = self.type_of(address)
        if kind.kind == Kind.INT:
            return self.integer(address)
        if kind.kind == Kind.STR:
            return self.text(address)
        if "float" in kind.names:
            return struct.unpack("d", self.memory.read(address + self.layout.body, 8))[0]
        if depth and kind.kind in (Kind.TUPLE, Kind.LIST):
            return [self.plain(item, depth - 1) for item in self.sequence(address, 64)]
        if depth and kind.kind == Kind.DICT:
            return {self.text(k): self.plain(v, depth - 1) for k, v in self.entries(address, 64)}
        return None

    def sequence(self, address: int, most: int = MAX_ITEMS) -> tuple[int, ...]:
        """A tuple's or a list's first items."""
        return self.memory.words(self.first_item(address), min(self.length(address), most))

    def first_item(self, address: int) -> int:
        if self.type_of(address).kind == Kind.TUPLE:
            return address + self.layout.tuple_items
        self.expect(address, Kind.LIST)
        return self.memory.word(address + self.layout.body + 8)

    def entries(self, address: int, most: int = MAX_ITEMS) -> list[tuple[int, int]]:
        """A dict's first keys and values."""
        return [(key, value) for key, value, _ in self._entries(address, most)]

    def slots(self, address: int) -> list[Slot]:
        """A dict's, by key."""
        return [Slot(self.text(key), *rest) for key, *rest in self._entries(address, MAX_ITEMS)]

    def items(self, address: int, most: int) -> list[Slot]:
        """The first of a dict's values, or of a tuple's or a list's items. Only a name is kept."""
        if self.type_of(address).kind == Kind.DICT:
            return [Slot(self.literal(key), *rest) for key, *rest in self._entries(address, most)]
        places = itertools.count(self.first_item(address), 8)
        return [Slot("", *item) for item in zip(self.sequence(address, most), places)]

    def get(self, dictionary: int, name: str) -> int:
        """The value, or 0."""
        for most in (_FIRST_ENTRIES, MAX_ITEMS):
            for key, value in self.entries(dictionary, most):
                if self.text(key) == name:
                    return value
        return 0

    def namespace(self, address: int) -> int:
        """An object's `__dict__`, or 0 if it has none as a dict."""
        kind, layout = self.type_of(address), self.layout
        if kind.kind == Kind.CLASS:
            return self.memory.word(address + layout.body + NAMESPACE)
        is_managed = layout.minor >= 11 and kind.flags & MANAGED_DICT
        offset = layout.managed_dict if is_managed else max(kind.dict_offset, 0)
        found = self.memory.word(address + offset) if offset else 0
        return 0 if found & 1 else found

    def attribute(self, address: int, *names: str) -> int:
        """Follows names that objects hold themselves, in whatever way. 0 if one is missing."""
        for name in names:
            address = address and self._attribute(address, name)
        return address

    def inherited(self, kind: Type, name: str) -> int:
        """A class's attribute, or that of the first of its bases that has it."""
        found = (self._attribute(address, name) for address in kind.lineage[:-1])
        return next(filter(None, found), 0)

    def attributes(self, address: int) -> list[Slot]:
        """All that an object holds by name."""
        kind = self.type_of(address)
        found = [
            Slot(n, self.memory.word(address + at), address + at) for n, at in kind.fields if n
        ]
        return [slot for slot in found if slot.value] + self._named(address, kind)

    def _attribute(self, address: int, name: str) -> int:
        kind = self.type_of(address)
        for field, offset in kind.fields:
            if field == name:
                return self.memory.word(address + offset)
        if kind.kind != Kind.TUPLE and (space := self.namespace(address)):
            return self.get(space, name)
        return next((slot.value for slot in self._named(address, kind) if slot.name == name), 0)

    def _named(self, address: int, kind: Type) -> list[Slot]:
        layout, memory = self.layout, self.memory
        if kind.kind == Kind.TUPLE and (fields := self.inherited(kind, "_fields")):
            names, places = self.sequence(fields), itertools.count(self.first_item(address), 8)
            return list(map(Slot, map(self.text, names), self.sequence(address), places))
        if space := self.namespace(address):
            return self.slots(space)
        if layout.minor < 11 or not kind.flags & MANAGED_DICT:
            return []
        if layout.minor >= 13:
            values = address + kind.basic_bytes if kind.flags & INLINE_VALUES else 0
        else:
            values = memory.word(address - (32 if layout.minor == 11 else 24)) + 1 & ~1
        keys = memory.word(kind.address + layout.type_shared_keys)
        entries = self._table(keys, values, MAX_ITEMS) if values else ()
        return [Slot(self.text(key), *rest) for key, *rest in entries]

    def _entries(self, address: int, most: int) -> list[tuple[int, int, int]]:
        self.expect(address, Kind.DICT)
        keys, values = self.memory.words(address + self.layout.dict_keys, 2)
        return self._table(keys, values, most)

    def _table(self, keys: int, values: int, most: int) -> list[tuple[int, int, int]]:
        """Each key, its value, and where that value is held."""
        layout = self.layout
        header = self.memory.words(keys, layout.keys_indices // 8)
        _, index_bytes, width = keys_shape(layout, header[1])
        count = min(header[layout.keys_entry_count // 8], most)
        start = keys + layout.keys_indices + index_bytes
        words = self.memory.words(start, width * count)
        held, places = words[width - 1 :: width], itertools.count(start + 8 * width - 8, 8 * width)
        if values:
            start = values + layout.values_items
            held, places = self.memory.words(start, count), itertools.count(start, 8)
        return [entry for entry in zip(words[width - 2 :: width], held, places) if all(entry)]
