"""Calls in progress: a thread's, or a suspended generator's."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from distmem.reader.cpython.bytecode import Code
from distmem.reader.cpython.objects import Objects, Slot
from distmem.reader.cpython.types import Kind
from distmem.reader.memory import Unreadable, is_pointer

_MAX_DEPTH = 1000
_TAG = 3  # The low bits of a reference on a frame. With both set, it is a number and no object.
ITERATOR = "<iterator>"
_ITERATORS = re.compile("Iter|^itertools|^(enumerate|zip|map|filter)$")
_SHIM = "<interpreter trampoline>"


class Frame(NamedTuple):
    address: int
    code: Code
    offset: int  # Into the bytecode.
    globals: int

    @property
    def line(self) -> int:
        return self.code.line_at(self.offset)

    @property
    def site(self) -> str:
        return f"{self.code.file}:{self.line}"


class Frames:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._layout, self._memory = objects, objects.layout, objects.memory
        self._codes: dict[int, Code] = {}

    def code(self, address: int) -> Code:
        if address not in self._codes:
            self._codes[address] = Code(self._objects, address)
        return self._codes[address]

    def stack(self, thread: int) -> list[Frame]:
        """Innermost first. A call that returns as it is read cuts the stack short."""
        layout, found = self._layout, []
        with contextlib.suppress(Unreadable):
            address = self._memory.word(thread + layout.thread_frame)
            if layout.cframe_frame >= 0:
                address = self._memory.word(address + layout.cframe_frame)
            visited: set[int] = set()
            while address and address not in visited and len(visited) < _MAX_DEPTH:
                visited.add(address)
                words = self._header(address)
                with contextlib.suppress(Unreadable):  # Frames for calls from C have no code.
                    found.append(self._frame(address, words))
                address = words[layout.frame_back // 8]
        return found

    def of(self, address: int) -> Frame | None:
        """The frame of a generator or a frame object, unless it has finished or is a thread's."""
        layout, memory = self._layout, self._memory
        is_generator = self._objects.type_of(address).kind == Kind.GENERATOR
        if layout.minor < 11:
            frame = memory.word(address + layout.generator_frame) if is_generator else address
        elif is_generator:
            state = memory.read(address + layout.generator_state, 1)[0]
            frame = address + layout.generator_frame if state != layout.generator_finished else 0
        else:
            frame = memory.word(address + layout.body + 8)
            frame = frame if frame == address + layout.frame_object_data else 0
        return self._frame(frame, self._header(frame)) if frame else None

    def slots(self, frame: Frame) -> list[Slot]:
        """Its variables as it holds them, some in cells, and then the iterators that it runs.

        Those are on its stack, among stale pointers that are best not followed.
        """
        names, start = frame.code.variables, frame.address + self._layout.frame_variables
        words = self._memory.words(start, len(names) + frame.code.stack_size)
        if self._memory.word(frame.address + self._layout.frame_code) & ~_TAG != frame.code.address:
            raise Unreadable  # It has returned, and another call has its place.
        held = [
            Slot(names[at] if at < len(names) else ITERATOR, word & ~_TAG, start + 8 * at)
            for at, word in enumerate(words)
            if word & _TAG != _TAG and is_pointer(word & ~_TAG)
        ]
        return [slot for slot in held if slot.name != ITERATOR or self._is_iterator(slot.value)]

    def variables(self, frame: Frame) -> list[Slot]:
        found = []
        for slot in self.slots(frame):
            with contextlib.suppress(Unreadable):
                if self._objects.type_of(slot.value).names[0] == "cell":
                    address = slot.value + self._layout.body
                    slot = Slot(slot.name, self._memory.word(address), address)
            found += [slot] if slot.value else []
        return found

    def values(self, frame: Frame) -> dict[str, int]:
        return {name: value for name, value, _ in self.variables(frame)}

    def _is_iterator(self, address: int) -> bool:
        with contextlib.suppress(Unreadable):
            kind = self._objects.type_of(address)
            return kind.kind == Kind.GENERATOR or bool(_ITERATORS.search(kind.names[0]))
        return False

    def _header(self, address: int) -> tuple[int, ...]:
        return self._memory.words(address, max(self._layout.frame_place // 8 + 1, 10))

    def _frame(self, address: int, words: tuple[int, ...]) -> Frame:
        layout = self._layout
        code, place = (
            self.code(words[layout.frame_code // 8] & ~_TAG),
            words[layout.frame_place // 8],
        )
        if code.name == _SHIM:
            raise Unreadable
        if layout.minor < 11:
            offset = (place & 2**31 - 1) * (1 + (layout.minor == 10))
        elif layout.code_copies:
            copies = self._memory.word(code.address + layout.code_copies)
            offset = place - self._memory.word(
                copies + 8 + 8 * (words[layout.frame_copy // 8] % 2**32)
            )
        else:
            offset = place - code.address - layout.code_instructions
        return Frame(address, code, offset, words[layout.frame_globals // 8])
