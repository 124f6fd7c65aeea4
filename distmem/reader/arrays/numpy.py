"""NumPy's arrays, from its public structure. A view keeps all of its base."""

from __future__ import annotations

import math

from distmem.reader.arrays.base import MAX_DIMENSIONS, Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable

_CONTIGUOUS = 3
_WEIGHED_BASES = {
    "numpy.ndarray",
    "bytes",
    "bytearray",
    "torch._C.TensorBase",
    "torch._C._TensorBase",
}
_NAMES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


def element(objects: Objects, dtype: int) -> tuple[str, int]:
    """A dtype's name and bytes."""
    kind = objects.type_of(dtype)
    if "numpy.dtype" not in kind.names:
        raise Unreadable
    scalar, codes, old_size, new_size = objects.memory.words(dtype + objects.layout.body, 4)
    # NumPy 2 moved the size into a word of its own, and so lengthened the structure.
    is_new = not old_size & 2**32 - 1 or not 0 < old_size >> 32 <= 64
    size, letter = new_size if is_new else old_size & 2**31 - 1, chr(codes & 0xFF)
    name = f"{_NAMES[letter]}{8 * size}" if letter in _NAMES else objects.types.at(scalar).name
    return name.rstrip("_"), size if 0 <= size < 2**31 else 0


def read(objects: Objects, classes: Classes | None, address: int) -> Array:
    memory, body = objects.memory, objects.layout.body
    data, rank, lengths, _, base, dtype, flags = memory.words(address + body, 7)
    if not 0 <= (rank := rank & 2**32 - 1) <= MAX_DIMENSIONS:
        raise Unreadable
    shape, (name, size) = list(memory.words(lengths, rank)), element(objects, dtype)
    text, count = f"ndarray {name}{shape}", math.prod(shape)
    items = (data, count) if name == "object" and flags & _CONTIGUOUS else None
    names = objects.type_of(base).names if base else ()
    if "numpy.ndarray" in names:
        _, rank, lengths = memory.words(base + body, 3)
        whole = list(memory.words(lengths, min(rank & 2**32 - 1, MAX_DIMENSIONS)))
        text += f", a view of {whole}" * (math.prod(whole) > count)
    array = Array(text, objects=items, shape=tuple(shape), dtype=name, element_bytes=size)
    if not _WEIGHED_BASES.isdisjoint(names) or "mmap.mmap" in names:  # Those count elsewhere.
        return array._replace(base=base)
    return array._replace(blocks=[Block(data, count * size, 1, data)])


LIBRARY = Library(frozenset({"numpy.ndarray"}), 128, read)
