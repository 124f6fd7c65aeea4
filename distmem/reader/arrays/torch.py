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
_AUTOGRAD_WORDS = 18
_FLAGS = ~0xFF00FF00  # Of the word that starts with requires_grad: less retains_grad and padding.


def read(objects: Objects, classes: Classes, address: int) -> Array:
    memory, words = objects.memory, _words(objects, classes, address)
    blocks, device = _storage(classes, words[2])
    depth, gradient, is_trainable = 0, None, False
    if "AutogradMeta" in classes.of(words[3]):
        fields = memory.words(words[3] + 8, _AUTOGRAD_WORDS)
        is_trainable = any(field & _FLAGS == 1 for field in fields[4:])  # Past its name.
        for field in fields[:7]:
            if "TensorImpl" in (name := classes.of(field)):
                gradient = next(iter(_storage(classes, memory.word(field + 16))[0]), None)
            elif _IN_GRAPH.search(name) and "Accumulate" not in name and "_Sp_" not in name:
                depth = _depth(memory, field)
                break
    shape, dtype = _shape(memory, words)
    return Array(
        f"Tensor {f'{dtype}{list(shape)}' if dtype else 'of unknown shape'} on {device}",
        [*blocks, gradient] if gradient else blocks,
        graph_nodes=depth,
        shape=shape,
        dtype=dtype,
        element_bytes=int(re.sub(r"\D", "", dtype) or 8) // 8,
        is_on_device=device != "cpu",
        is_trainable=is_trainable,
        gradient=gradient,
    )


def version_at(objects: Objects, classes: Classes, address: int) -> int:
    """Where the tensor counts its changes in place."""
    words = _words(objects, classes, address)
    for word in words[4 : _SHAPE_PLACES[-1]]:
        if "VersionCounter" in classes.of(word):
            return word + 16
    raise Unreadable


def _words(objects: Objects, classes: Classes, address: int) -> tuple[int, ...]:
    for _, tensor in classes.fields(address + objects.layout.body, 2, "TensorImpl"):
        return objects.memory.words(tensor, 28)
    raise Unreadable


def _storage(classes: Classes, storage: int) -> tuple[list[Block], str]:
    if "StorageImpl" not in classes.of(storage):
        return [], "no device"
    _, counts, data, _, _, device, size = classes.memory.words(storage, 7)
    name = _DEVICES.get(device & 0xFF, "a device")
    name += f":{device >> 8 & 0xFF}" * (name not in ("cpu", "meta"))
    return [Block(storage, size, counts & 2**31 - 1, data * (name == "cpu"))] if data else [], name


def _shape(memory: Memory, words: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
    """The shape is where the lengths multiply to the count of elements that follows them."""
    for place in _SHAPE_PLACES:
        rank, count, dtype = words[place], words[place + 12], words[place + 13] & 0xFFFF
        if 0 <= rank <= MAX_DIMENSIONS and dtype < len(_DTYPES):
            is_inline = rank <= _INLINE_DIMENSIONS
            shape = words[place + 1 :][:rank] if is_inline else memory.words(words[place + 1], rank)
            if math.prod(shape) == count and (rank or not words[place + 1] & 2**32 - 1 or dtype):
                return shape, _DTYPES[dtype]
    return (), ""


def _depth(memory: Memory, node: int) -> int:
    """Each node knows its longest way to a leaf. In older versions it first points to itself."""
    words = memory.words(node, 5)
    depth = words[4 if words[1] == node else 3]
    return depth if 0 <= depth < _MAX_DEPTH else 0


LIBRARY = Library(frozenset({"torch._C.TensorBase", "torch._C._TensorBase"}), 480, read)
