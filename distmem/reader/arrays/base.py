"""What the walk asks of a library's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from distmem.reader.cpp import Classes
from distmem.reader.cpython.objects import Objects

MAX_DIMENSIONS = 64


class Block(NamedTuple):
    """Memory that several arrays may share."""

    address: int  # Its identity.
    bytes: int
    references: int = 1
    data: int = 0  # Where its bytes are, if that is known and they are on the host.


class Array(NamedTuple):
    text: str  # Such as `ndarray float32[256, 64]`.
    blocks: Sequence[Block] = ()
    base: int = 0  # A Python object that owns its memory.
    graph_nodes: int = 0
    objects: tuple[int, int] | None = None  # The address and count of items that are objects.
    shape: tuple[int, ...] = ()
    dtype: str = ""
    element_bytes: int = 0
    is_on_device: bool = False
    is_trainable: bool = False  # Its library computes a gradient for it.
    gradient: Block | None = None  # One of `blocks`.


class Library(NamedTuple):
    types: frozenset[str]  # As C names them.
    header_bytes: int  # What one takes apart from its elements, as measured.
    read: Callable[[Objects, Classes, int], Array]  # Raises Unreadable on a layout it cannot check.
