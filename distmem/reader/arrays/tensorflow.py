"""TensorFlow's eager tensors: a handle, in which the shape comes just before the buffer."""

from __future__ import annotations

import math
import struct

from distmem.reader.arrays.base import Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable

_DTYPES = {
    **{1: ("float32", 4), 2: ("float64", 8), 3: ("int32", 4), 4: ("uint8", 1), 5: ("int16", 2)},
    **{6: ("int8", 1), 8: ("complex64", 8), 9: ("int64", 8), 10: ("bool", 1), 14: ("bfloat16", 2)},
    **{17: ("uint16", 2), 18: ("complex128", 16), 19: ("float16", 2), 22: ("uint32", 4)},
    23: ("uint64", 8),
}
_SHAPE = struct.Struct("<12sxBBBq")  # Lengths, the dtype, the rank, the lengths' form, the count.
_LENGTHS = {0: "<6H", 1: "<3I"}
_OBJECT_WORDS, _HANDLE_WORDS = 10, 64


def read(objects: Objects, classes: Classes, address: int) -> Array:
    for _, handle in classes.fields(address + objects.layout.body, _OBJECT_WORDS, "TensorHandle"):
        for offset, buffer in classes.fields(handle, _HANDLE_WORDS, "Buffer"):
            data = objects.memory.read(handle + offset - _SHAPE.size, _SHAPE.size)
            lengths, dtype, rank, form, count = _SHAPE.unpack(data)
            shape = struct.unpack(_LENGTHS[form], lengths)[:rank] if form in _LENGTHS else [count]
            if dtype in _DTYPES and math.prod(shape) == count:
                name, size = _DTYPES[dtype]
                references = objects.memory.int32(buffer + 8)
                return Array(
                    f"tf.Tensor {name}{list(shape)}", [Block(buffer, count * size, references)]
                )
    raise Unreadable  # Strings and resources too, whose bytes cannot be seen.


_TYPES = frozenset({"EagerTensor", "tensorflow.python.framework.ops.EagerTensor"})
LIBRARY = Library(_TYPES, 700, read)
