"""PyTorch's tensors: their storage, their gradient, and the depth of the graph that they keep."""

from __future__ import annotations

import math
import re

from distmem.reader.arrays.base import MAX_DIMENSIONS, Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Memory, Unreadable

CONTEXT = "torch._C._FunctionBase"  # A custom autograd Function's node.
_DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128
    bool qint8 quint8 qint32 bfloat16""".split()
_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 8: "xla", 9: "xla", 12: "xpu", 13: "mps", 14: "meta"}
_INLINE_DIMENSIONS = 5
_SHAPE_PLACES = range(6, 11)  # In words: the fields before it differ between versions.
_IN_GRAPH = re.compile("autograd|Backward")
_MAX_DEPTH = 2**32


def read(objects: Objects, classes: Classes, address: int) -> Array:
    memory = objects.memory
    for _, tensor in classes.fields(address + objects.layout.body, 2, "TensorImpl"):
        words = memory.words(tensor, 28)
        blocks, device = _storage(classes, words[2])
        depth = 0
        if "AutogradMeta" in classes.of(words[3]):
            for field in memory.words(words[3] + 8, 7):
                if "TensorImpl" in (name := classes.of(field)):  # Its gradient.
                    blocks += _storage(classes, memory.word(field + 16))[0]
                elif _IN_GRAPH.search(name) and "Accumulate" not in name and "_Sp_" not in name:
                    depth = _depth(memory, field)
                    break
        return Array(f"Tensor {_shape(memory, words)} on {device}", blocks, graph_nodes=depth)
    raise Unreadable


def _storage(classes: Classes, storage: int) -> tuple[list[Block], str]:
    if "StorageImpl" not in classes.of(storage):
        return [], "no device"
    _, counts, data, _, _, device, size = classes.memory.words(storage, 7)
    name = _DEVICES.get(device & 0xFF, "a device")
    name += f":{device >> 8 & 0xFF}" * (name not in ("cpu", "meta"))
    return [Block(storage, size, counts & 2**31 - 1)] if data else [], name


def _shape(memory: Memory, words: tuple[int, ...]) -> str:
    """The shape is where the lengths multiply to the count of elements that follows them."""
    for place in _SHAPE_PLACES:
        rank, count, dtype = words[place], words[place + 12], words[place + 13] & 0xFFFF
        if 0 <= rank <= MAX_DIMENSIONS and dtype < len(_DTYPES):
            is_inline = rank <= _INLINE_DIMENSIONS
            shape = words[place + 1 :][:rank] if is_inline else memory.words(words[place + 1], rank)
            if math.prod(shape) == count and (rank or not words[place + 1] & 2**32 - 1 or dtype):
                return f"{_DTYPES[dtype]}{list(shape)}"
    return "of unknown shape"


def _depth(memory: Memory, node: int) -> int:
    """Each node knows its longest way to a leaf. In older versions it first points to itself."""
    words = memory.words(node, 5)
    depth = words[4 if words[1] == node else 3]
    return depth if 0 <= depth < _MAX_DEPTH else 0


LIBRARY = Library(frozenset({"torch._C.TensorBase", "torch._C._TensorBase"}), 480, read)
