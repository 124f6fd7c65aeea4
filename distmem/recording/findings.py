"""What the analysis made of each node, kept so that a report need not judge the run again."""

from __future__ import annotations

from typing import Optional

from msgspec import field

from distmem.collection.nodes import Record


class Growth(Record):
    """A signal that is rising, in the signal's own unit."""

    onset_seconds: float
    window_seconds: float  # How long it took to show.
    per_second: float = 0.0
    low_per_second: float = 0.0  # A 95% interval.
    high_per_second: float = 0.0
    first_per_second: float = 0.0  # When it showed.


class Bound(Record):
    """How far a signal rose before it proved bounded, and how long that took."""

    level: float
    seconds: float


class EventFit(Record):
    event: str
    bytes_per_event: float
    low_bytes_per_event: float
    high_bytes_per_event: float
    events_per_second: float


class Filling(Record):
    """Growth that is not a leak."""

    mechanism: str
    bytes_per_second: float
    interval: tuple[float, float]
    resident_bytes: float
    room_bytes: Optional[float] = None  # Still to come.
    is_shared: bool = False  # Other nodes fill the same pages.
    buffer: Optional[str] = None
    items: Optional[int] = None
    capacity: Optional[int] = None
    item_bytes: Optional[float] = None
    room_interval: Optional[tuple[float, float]] = None


class Assessment(Record):
    """The analysis of one node, which is also the state that the next one starts from."""

    verdict: str = "undecided"
    seconds: float = 0.0
    signal: Optional[str] = None  # The one behind the verdict.
    growths: dict[str, Growth] = {}
    bounds: dict[str, Bound] = {}
    is_suspect: bool = False
    leak: Optional[Growth] = None  # In bytes.
    stranded_per_second: float = 0.0  # Slack that the leak causes, on top of it.
    fillings: list[Filling] = []
    event_fit: Optional[EventFit] = None
    resident_bytes: float = 0.0
    peak_bytes: float = 0.0
    slack_bytes: Optional[float] = None
    seconds_to_own_limit: Optional[float] = None  # Of descriptors or of device memory.
    error: Optional[str] = None  # What judging it raised.


class Holder(Record):
    path: str
    contents: str
    share: Optional[float] = None  # Of the measured rate. None where its bytes cannot be seen.
    labels: list[str] = []
    bytes: Optional[float] = None  # These three are as of the same moment.
    length: int = -1
    seconds: float = 0.0


class Cause(Record):
    mechanism: Optional[str] = None
    evidence: str = ""
    holders: list[Holder] = []
    site: Optional[str] = None
    native_stack: list[str] = []
    native_types: list[tuple[str, int]] = []  # The blocks that grow, each with its bytes.
    starter: Optional[str] = None  # What its site starts, where that adds to no holder.
    is_explained: bool = False
    is_partial: bool = False


class Part(Record):
    name: str
    kind: str
    bytes: float
    items: Optional[int] = None  # A buffer's.
    capacity: Optional[int] = None
    item_bytes: Optional[float] = None


class Pace(Record):
    event: str
    per_second: float


class Recurrence(Record):
    """A peak that keeps coming back."""

    height_bytes: float  # Above the base.
    period_seconds: float
    last_seconds: float


class Finding(Record):
    assessment: Assessment = field(default_factory=Assessment)
    cause: Optional[Cause] = None
    alarm_seconds: list[float] = []
    seconds_to_limit: Optional[float] = None
    parts: list[Part] = []
    device_parts: list[Part] = []
    own_bytes: Optional[float] = None  # With its share of shared pages, and no file's.
    private_bytes: float = 0.0  # What one more like it would add.
    pace: Optional[Pace] = None
    recurrence: Optional[Recurrence] = None
