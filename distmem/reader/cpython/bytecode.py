"""Code objects: their names, their lines, and which names each line uses."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterator
from typing import NamedTuple

from distmem.reader.cpython.objects import Objects
from distmem.reader.cpython.types import Kind
from distmem.reader.memory import Unreadable

_MAX_NAMES = 5000


class Step(NamedTuple):
    line: int
    action: str  # global, variable, attribute or constant; `store` and one of those; item; call.
    name: str


# By the letters in layouts.json: the actions, and the table that their argument indexes.
_ACTIONS = {
    "g": ("global", "names"),
    "G": ("store global", "names"),
    "a": ("attribute", "names"),
    "A": ("store attribute", "names"),
    "v": ("variable", "variables"),
    "V": ("store variable", "variables"),
    "d": ("variable", "cells"),
    "D": ("store variable", "cells"),
    "c": ("constant", "literals"),
    "s": ("item", ""),
    "f": ("call", ""),
}
_PAIRS = {"p": "vv", "P": "Vv"}  # Two arguments of four bits each.


class Code:
    def __init__(self, objects: Objects, address: int) -> None:
        if objects.type_of(address).names[0] != "code":
            raise Unreadable
        self._objects, self._layout, self.address = objects, objects.layout, address
        self.name = objects.text(self._field(self._layout.code_name))
        self.file = objects.text(self._field(self._layout.code_file))

    @functools.cached_property
    def names(self) -> list[str]:
        return self._texts(self._layout.code_names)

    @functools.cached_property
    def variables(self) -> list[str]:
        """In the order of a frame's slots."""
        found = self._texts(self._layout.code_variables)
        return found + self.cells if self._layout.minor < 11 else found

    @functools.cached_property
    def cells(self) -> list[str]:
        if self._layout.minor >= 11:
            return self.variables
        free = self._layout.code_variables + 8
        return self._texts(free + 8) + self._texts(free)

    @functools.cached_property
    def literals(self) -> list[str]:
        return list(map(self._objects.literal, self._constants()))

    @functools.cached_property
    def stack_size(self) -> int:
        return min(
            max(self._objects.memory.int32(self.address + self._layout.code_stack_size), 0), 64
        )

    def nested(self) -> list[int]:
        return [c for c in self._constants() if self._objects.type_of(c).names[0] == "code"]

    def line_at(self, offset: int) -> int:
        starts, lines = self._lines
        return lines[max(bisect.bisect(starts, offset) - 1, 0)]

    def steps(self) -> Iterator[Step]:
        layout, data = self._layout, self._instructions()
        offset = extended = 0
        while offset + 1 < len(data):
            role, argument = layout.opcode_roles[data[offset]], data[offset + 1] | extended
            caches = int(layout.opcode_caches[data[offset]], 16)
            if (role == "g" and caches) or (role == "a" and layout.minor >= 12):
                argument >>= 1  # The lowest bit is a flag.
            parts = (
                zip(_PAIRS[role], divmod(argument, 16)) if role in _PAIRS else [(role, argument)]
            )
            for letter, index in parts:
                if letter in _ACTIONS:
                    action, table = _ACTIONS[letter]
                    names = getattr(self, table)[index : index + 1] if table else []
                    yield Step(self.line_at(offset), action, "".join(names))
            extended = (argument << 8) % 2**32 if role == "x" else 0
            offset += 2 + 2 * caches

    def _instructions(self) -> bytes:
        objects, offset = self._objects, self._layout.code_instructions
        if self._layout.minor < 11:
            return objects.binary(self._field(offset))
        return objects.memory.read(self.address + offset, 2 * objects.length(self.address))

    @functools.cached_property
    def _lines(self) -> tuple[list[int], list[int]]:
        """The offsets at which the line changes, and the line from each on."""
        line = self._objects.memory.int32(self.address + self._layout.code_first_line)
        table = self._objects.binary(self._field(self._layout.code_lines))
        starts, lines, offset = [0], [line], 0
        for size, change in _locations(table) if self._layout.minor >= 11 else _pairs(table):
            line += change
            starts.append(offset + size * (self._layout.minor == 9))
            lines.append(line)
            offset += size
        return starts, lines

    def _constants(self) -> tuple[int, ...]:
        return self._objects.sequence(self._field(self._layout.code_constants), _MAX_NAMES)

    def _texts(self, offset: int) -> list[str]:
        self._objects.expect(self._field(offset), Kind.TUPLE)
        names = self._objects.sequence(self._field(offset), _MAX_NAMES)
        return list(map(self._objects.text, names))

    def _field(self, offset: int) -> int:
        return self._objects.memory.word(self.address + offset)


def _pairs(table: bytes) -> Iterator[tuple[int, int]]:
    """Bytes of code, and the change of line. In 3.10, -128 stands for no line."""
    for size, change in zip(table[::2], table[1::2]):
        yield size, 0 if change == 128 else change - 256 * (change > 128)


def _locations(table: bytes) -> Iterator[tuple[int, int]]:
    """The same from 3.11 on, where only an entry's first byte has its top bit set."""
    for place, byte in enumerate(table):
        if byte & 128:
            form, change = byte >> 3 & 15, 0
            if form in (13, 14):
                for shift, part in enumerate(table[place + 1 : place + 6]):
                    change |= (part & 63) << 6 * shift
                    if not part & 64:
                        break
                change = -(change >> 1) if change & 1 else change >> 1
            yield 2 * (byte & 7) + 2, form - 10 if form in (11, 12) else change
