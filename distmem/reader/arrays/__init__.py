"""Each library's arrays, in a module that knows their types, reads one and weighs its header."""

from __future__ import annotations

from distmem.reader.arrays import arrow, jax, numpy, tensorflow, torch
from distmem.reader.arrays.base import Library
from distmem.reader.cpython.types import Type

_LIBRARIES = (
    numpy.LIBRARY,
    torch.LIBRARY,
    jax.LIBRARY,
    tensorflow.LIBRARY,
    tensorflow.VARIABLES,
    arrow.LIBRARY,
)


def library_of(kind: Type) -> Library | None:
    return next((each for each in _LIBRARIES if not each.types.isdisjoint(kind.names)), None)
