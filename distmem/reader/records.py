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
    # Of `bytes`, and only in a census:
    model_bytes: int = 0  # What Model.parts has too.
    device_bytes: int = 0
    untouched_bytes: int = 0  # Allocated, and not resident.
    mapped_bytes: int = 0  # Resident as pages of a file or of shared memory.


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
    item_bytes: Optional[tuple[float, float]] = None  # With half of a 95% interval. In a census.

    @property
    def title(self) -> str:
        return f"table {self.name}"


class Recompiled(Struct):
    function: str
    site: Optional[str] = None
    changing: list[str] = []


class Tensors(Struct):
    name: str
    kind: str  # parameters, gradients or optimizer.
    bytes: int = 0
    device_bytes: int = 0


class Counter(Struct):
    """A number in the job that rises by one with each training step."""

    name: str
    address: int
    form: str  # One of those in models/steps.py.
    mark: int = 0  # What stands just before it, for as long as it lasts.


class Model(Struct):
    count: int  # Of all that is trained, once.
    bytes: int
    source: str
    parts: list[Tensors]
    counter: Optional[Counter] = None
    steps_per_second: Optional[float] = None  # As seen in a moment's watch of the parameters.


class Regions(Struct):
    """Resident bytes, by what is mapped."""

    anonymous: int = 0
    library_data: int = 0  # Of `anonymous`, as is the next.
    stacks: int = 0
    files: dict[str, int] = {}  # Those that are no libraries.


class Rise(Struct):
    """What a process was doing as its memory rose."""

    seconds: float
    resident_bytes: float
    base_bytes: float  # Where the rise began.
    stack: list[str] = []  # `function (file:line)`, innermost first.
    function: Optional[str] = None  # The innermost of those in the user's own code.
    holder: Optional[str] = None
    holder_bytes: float = 0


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
    regions: Optional[Regions] = None  # A census has these five.
    model: Optional[Model] = None
    small_object_bytes: int = 0  # Of those that the job's variables reach.
    modules: int = 0
    libraries: list[str] = []  # The paths that start at a library's module.
    is_partial: bool = False
    ran_out: bool = False  # Before the job's own variables, or the unreached objects, were done.


class Request(Struct):
    is_deep: bool = False
    with_blocks: bool = False  # malloc's.
    holders: list[list[str]] = []  # The labels of paths whose sites are wanted.
    starter: Optional[str] = None  # `threads`, `processes` or `compiles`: so is what starts them.
    is_census: bool = False  # It accounts for all resident bytes, and finds the model.
    wants_steps: bool = False
    patience_seconds: float = 0.2  # How long the stacks may be sampled for each.
