"""A snapshot, and the request for one. They hold names, types, shapes and sizes, never values."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

ITEM = "[*]"  # All of a container's items, or keys that are data.
DEAD, HIDDEN = "unreachable ", "natively held "  # Paths that start at no variable.


class Path(Struct, array_like=True):
    """The objects that one chain of names leads to, with all that only they reach."""

    parent: Optional[int]  # Its place in the list, which has parents first.
    label: str
    kind: str
    bytes: float
    length: int  # -1 where it is no container.
    capacity: int
    graph_nodes: int
    opaque: int = 0  # Objects whose bytes cannot be seen.


class Stack(Struct):
    threads: int  # How many are at this place.
    frames: list[str]  # `function (file:line)`, innermost first.


class Native(Struct):
    """malloc's blocks."""

    used_bytes: int
    free_bytes: int
    types: dict[str, int]  # Bytes by C++ class, else by size.


class Table(Struct):
    """Reverb's."""

    name: str
    address: int


class Recompiled(Struct):
    function: str
    site: Optional[str] = None
    changing: list[str] = []


class Snapshot(Struct, omit_defaults=True):
    seconds: float
    is_deep: bool  # It also covers libraries' variables, and what no variable reaches.
    cpu_seconds: float = 0
    paths: list[Path] = []
    stacks: list[Stack] = []
    cycles: dict[str, str] = {}  # By the label of each dead path.
    native: Optional[Native] = None
    sites: dict[str, Optional[str]] = {}  # For each holder or starter that was asked about.
    recompiled: Optional[Recompiled] = None
    hinted: dict[str, tuple[int, int]] = {}  # Each hinted buffer's least and most items meanwhile.
    tables: list[Table] = []
    arrays: list[tuple[int, int]] = []  # The address and bytes of the largest.
    is_partial: bool = False
    ran_out: bool = False  # Before the job's own variables, or the unreached objects, were done.


class Request(Struct):
    is_deep: bool = False
    with_blocks: bool = False  # malloc's.
    holders: list[list[str]] = []  # The labels of paths whose sites are wanted.
    starter: Optional[str] = None  # `threads`, `processes` or `compiles`: so is what starts them.
    patience_seconds: float = 0.2  # How long the stacks may be sampled for each.
