"""JAX's arrays. Each points to a plain Python object with its shape and dtype."""

from __future__ import annotations

import contextlib
import math

from distmem.reader.arrays import numpy
from distmem.reader.arrays.base import MAX_DIMENSIONS, Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable, is_pointer

_MODULES = ("jaxlib.xla_extension.", "jaxlib._jax.", "jax.jaxlib._jax.", "")
_TYPES = ("ArrayImpl", "DeviceArray", "_DeviceArray", "ShardedDeviceArray", "_ShardedDeviceArray")
_MAX_WORDS = 32


def read(objects: Objects, classes: Classes, address: int) -> Array:
    kind, body = objects.type_of(address), objects.layout.body
    count = min(max(kind.basic_bytes - body, 0) // 8, _MAX_WORDS)
    words = list(filter(is_pointer, objects.memory.words(address + body, count)))
    abstract = _abstract_value(objects, words) or objects.attribute(address, "aval")
    lengths = objects.sequence(objects.attribute(abstract, "shape"), MAX_DIMENSIONS)
    shape = list(map(objects.integer, lengths))
    name, size = numpy.element(objects, objects.attribute(abstract, "dtype"))
    text = f"jax.Array {name}{shape}"
    if kind.name != "ArrayImpl":
        return Array(text, [Block(address, math.prod(shape) * size)])
    # The runtime's own array goes when this one is deleted.
    held = next((word for word in reversed(words) if _is_runtimes(classes.of(word))), 0)
    return Array(text, [Block(held, math.prod(shape) * size)] if held else [])


def _abstract_value(objects: Objects, words: list[int]) -> int:
    for word in words:
        with contextlib.suppress(Unreadable):
            if objects.type_of(word).name in ("ShapedArray", "ConcreteArray"):
                return word
    return 0


def _is_runtimes(name: str) -> bool:
    return "ifrt" in name and "Array" in name


LIBRARY = Library(frozenset(m + name for m in _MODULES for name in _TYPES), 2000, read)
