"""What a probe may say to the monitor. Anything else on the socket is dropped."""

from __future__ import annotations

from typing import Annotated, Optional, Union

import msgspec

from distmem.recording.records import Facts

_Amount = Annotated[float, msgspec.Meta(ge=-(2.0**62), le=2.0**62)]
_Count = Annotated[int, msgspec.Meta(ge=-1, le=2**62)]


class Message(msgspec.Struct, tag=True):
    pass


class Hello(Message):
    token: str
    nodes: list[str] = []


class Goodbye(Message):
    node: Optional[str] = None
    error: Optional[str] = None


class Reading(Message):
    clock: _Amount  # The host's monotonic clock.
    live: _Amount
    kept: _Amount
    small_objects: _Amount
    anonymous: _Amount
    writable: _Amount
    warmup_seconds: _Amount
    events: dict[str, _Amount]
    gauges: dict[str, tuple[_Amount, _Amount]]
    segments: Optional[_Amount] = None
    segment_bytes: Optional[_Amount] = None
    device: Optional[_Amount] = None
    device_kept: Optional[_Amount] = None
    device_room: Optional[_Amount] = None
    facts: Optional[Facts] = None


class Path(msgspec.Struct):
    parent: Optional[Annotated[int, msgspec.Meta(ge=0)]]
    label: str
    kind: str
    bytes: _Amount
    length: _Count  # -1 where it is no container.
    capacity: int
    graph_nodes: _Count
    opaque: _Count = 0  # Objects below it whose bytes cannot be seen.


class Look(Message):
    clock: _Amount
    deep: bool
    cpu_seconds: _Amount
    paths: Annotated[list[Path], msgspec.Meta(max_length=250)]
    hinted: dict[str, tuple[int, int]] = {}  # Each hinted buffer's least and most items meanwhile.
    cycles: dict[str, str] = {}
    thread_site: Optional[str] = None
    partial: bool = False
    ran_out: bool = False  # Before the job's own variables, or the unreached objects, were done.


class Site(Message):
    site: Optional[str]
    seconds: _Amount = 0
    has_capture: bool = False


AnyMessage = Union[Hello, Goodbye, Reading, Look, Site]
decode = msgspec.json.Decoder(AnyMessage).decode
