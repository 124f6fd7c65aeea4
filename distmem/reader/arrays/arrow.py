"""Arrow's tables, batches and arrays: the buffers below each. A slice keeps all of its parent."""

from __future__ import annotations

from collections.abc import Iterator

from distmem.reader.arrays.base import Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable, is_pointer

_WRAPPER_WORDS = 6
_BUFFERS, _CHILDREN, _DICTIONARY = 40, 64, 88  # In ArrayData.
_MAX_NESTING, _MAX_ARRAYS = 8, 20_000


def read(objects: Objects, classes: Classes, address: int) -> Array:
    kind, memory = objects.type_of(address), objects.memory
    words = memory.words(address + objects.layout.body, _WRAPPER_WORDS)
    # The wrapper has a shared pointer, and a plain one to the same object.
    held = next((w for w in words if is_pointer(w) and words.count(w) > 1), 0)
    if "pyarrow.lib.Buffer" in kind.names:
        held = next((w for w in words if "Buffer" in classes.of(w)), 0)
        return Array("Arrow Buffer", list(_blocks(classes, held)))
    if "pyarrow.lib.Array" in kind.names and "Array" in classes.of(held):
        arrays = [memory.word(held + 8)]
    elif "pyarrow.lib.ChunkedArray" in kind.names:
        arrays = _chunks(classes, held)
    elif "SimpleTable" in classes.of(held):
        arrays = [a for column in _columns(classes, held) for a in _chunks(classes, column)]
    elif "SimpleRecordBatch" in classes.of(held):
        arrays = list(_columns(classes, held))
    else:
        raise Unreadable
    return Array(f"Arrow {kind.name}", list(_buffers(classes, arrays)))


def _columns(classes: Classes, table: int) -> tuple[int, ...]:
    return classes.shared_pointers(table + 32)  # After its class, its schema and its length.


def _chunks(classes: Classes, column: int) -> list[int]:
    chunks = classes.shared_pointers(column)[:_MAX_ARRAYS]
    return [classes.memory.word(chunk + 8) for chunk in chunks if "Array" in classes.of(chunk)]


def _buffers(classes: Classes, arrays: list[int]) -> Iterator[Block]:
    for _ in range(_MAX_NESTING):
        below: list[int] = []
        for data in arrays[:_MAX_ARRAYS]:
            if "Type" not in classes.of(classes.memory.word(data)):
                raise Unreadable
            for buffer in classes.shared_pointers(data + _BUFFERS)[:_MAX_ARRAYS]:
                yield from _blocks(classes, buffer)
            below += classes.shared_pointers(data + _CHILDREN)[: max(_MAX_ARRAYS - len(below), 0)]
            below += filter(None, [classes.memory.word(data + _DICTIONARY)])
        arrays = below


def _blocks(classes: Classes, buffer: int) -> Iterator[Block]:
    for _ in range(_MAX_NESTING):
        name = classes.of(buffer)
        if "Buffer" not in name or "MemoryMap" in name:  # A file's pages count elsewhere.
            return
        _, _, data, size, capacity, *rest = classes.memory.words(buffer, 8)
        parent = next(
            (
                w
                for w in rest
                if any(n in classes.of(w) for n in ("Buffer", "MemoryMap"))
                and "_Sp_" not in classes.of(w)
            ),
            0,
        )
        if not parent:
            yield Block(data, max(size, capacity), 1, data)
            return
        buffer = parent


_TYPES = ("Table", "RecordBatch", "ChunkedArray", "Array", "Buffer")
LIBRARY = Library(frozenset(f"pyarrow.lib.{name}" for name in _TYPES), 500, read)
