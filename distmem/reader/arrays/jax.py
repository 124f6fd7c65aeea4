"""JAX's arrays. Each points to a plain Python object with its shape and dtype."""

from __future__ import annotations

import contextlib
import math
import re

from distmem.reader.arrays import numpy
from distmem.reader.arrays.base import MAX_DIMENSIONS, Array, Block, Library
from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable, is_pointer

_MODULES = ("jaxlib.xla_extension.", "jaxlib._jax.", "jax.jaxlib._jax.", "")
_TYPES = ("ArrayImpl", "DeviceArray", "_DeviceArray", "ShardedDeviceArray", "_ShardedDeviceArray")
_MAX_WORDS = 32
_ACCELERATORS = re.compile("CApi|StreamExecutor|Gpu|Tpu")  # In the class of a buffer.


def read(objects: Objects, classes: Classes, address: int) -> Array:
    kind, words = objects.type_of(address), _words(objects, address)
    abstract = _field(objects, words, ("ShapedArray", "ConcreteArray")) or objects.attribute(
        address, "aval"
    )
    lengths = objects.sequence(objects.attribute(abstract, "shape"), MAX_DIMENSIONS)
    shape = list(map(objects.integer, lengths))
    name, size = numpy.element(objects, objects.attribute(abstract, "dtype"))
    array = Array(f"jax.Array {name}{shape}", shape=tuple(shape), dtype=name, element_bytes=size)
    if kind.name != "ArrayImpl":
        return array._replace(blocks=[Block(address, math.prod(shape) * size)])
    # The runtime's own array goes when this one is deleted.
    held = next((word for word in reversed(words) if _is_runtimes(classes.of(word))), 0)
    if not held:
        return array
    buffer = next((b for _, b in classes.fields(held, _MAX_WORDS, "Buffer")), 0)
    return array._replace(
        blocks=[Block(held, math.prod(shape) * size)],
        is_on_device=bool(_ACCELERATORS.search(classes.of(buffer))),
    )


def is_replicated(objects: Objects, address: int) -> bool:
    """Whether its first axis counts the devices of a pmap, each with the same copy."""
    kind = objects.type_of(address)
    return "ShardedDeviceArray" in kind.name or bool(
        kind.name == "ArrayImpl" and _field(objects, _words(objects, address), ("PmapSharding",))
    )


def _words(objects: Objects, address: int) -> list[int]:
    body = objects.layout.body
    count = min(max(objects.type_of(address).basic_bytes - body, 0) // 8, _MAX_WORDS)
    return list(filter(is_pointer, objects.memory.words(address + body, count)))


def _field(objects: Objects, words: list[int], classes: tuple[str, ...]) -> int:
    for word in words:
        with contextlib.suppress(Unreadable):
            if objects.type_of(word).name in classes:
                return word
    return 0


def _is_runtimes(name: str) -> bool:
    return "ifrt" in name and "Array" in name


LIBRARY = Library(frozenset(m + name for m in _MODULES for name in _TYPES), 2000, read)
