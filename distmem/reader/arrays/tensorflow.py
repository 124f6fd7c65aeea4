"""TensorFlow's variables and eager tensors. In a tensor's handle, the shape precedes the buffer."""

from __future__ import annotations

import math
import struct

from distmem.reader.arrays.base import MAX_DIMENSIONS, Array, Block, Library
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
_OBJECT_WORDS, _HANDLE_WORDS, _DEVICE_WORDS = 10, 64, 5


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
                    f"tf.Tensor {name}{list(shape)}",
                    [Block(buffer, count * size, references)],
                    is_on_device=_is_on_device(objects, classes, address),
                )
    raise Unreadable  # Strings and resources too, whose bytes cannot be seen.


def read_variable(objects: Objects, classes: Classes, address: int) -> Array:
    """From what the Python object says of itself."""
    held = {name: value for name, value, _ in objects.attributes(address)}
    lengths = objects.sequence(objects.attribute(held.get("_shape", 0), "_dims"), MAX_DIMENSIONS)
    shape = tuple(objects.integer(objects.attribute(n, "_value") or n) for n in lengths)
    dtype = objects.memory.int32(objects.memory.word(held.get("_dtype", 0) + objects.layout.body))
    if dtype not in _DTYPES:
        raise Unreadable
    name, size = _DTYPES[dtype]
    return Array(
        f"tf.Variable {name}{list(shape)}",
        [Block(held.get("_handle", address), math.prod(shape) * size)],
        shape=shape,
        dtype=name,
        element_bytes=size,
        is_on_device=_is_on_device(objects, classes, held.get("_handle", 0)),
        is_trainable=bool(objects.plain(held.get("_trainable", 0))),
    )


def _is_on_device(objects: Objects, classes: Classes, tensor: int) -> bool:
    handles = classes.fields(tensor + objects.layout.body, _OBJECT_WORDS, "TensorHandle")
    return any(any(classes.fields(handle, _DEVICE_WORDS, "GPUDevice")) for _, handle in handles)


_TYPES = frozenset({"EagerTensor", "tensorflow.python.framework.ops.EagerTensor"})
LIBRARY = Library(_TYPES, 700, read)
VARIABLES = Library(frozenset({"BaseResourceVariable"}), 700, read_variable)
