"""What a recording says about a job and its nodes. Times are seconds since its monitor started."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct, field

from distmem.settings import Settings

# A job frees memory as it exits, for up to Launchpad's 10 s. That is no reprieve and no cure.
TEARDOWN_SECONDS = 12.0
OOM_KILLED = "killed by the kernel's OOM killer"


class Record(Struct, omit_defaults=True):
    pass


class Recompiled(Record):
    function: str
    site: str
    changing: list[str] = []


class Actor(Record):
    """Ray's. A restart keeps the id."""

    id: str
    kind: str
    name: Optional[str] = None


class Facts(Record):
    """What a probe knows that seldom changes."""

    allocator: Optional[str] = None
    role: Optional[str] = None
    actor: Optional[Actor] = None
    rank: Optional[int] = None
    rendezvous: Optional[int] = None
    parameter_count: Optional[int] = None
    parameter_bytes: Optional[int] = None
    hinted_events: list[str] = []
    buffer_words: dict[str, list[str]] = {}  # The names in each hinted buffer's size function.
    recompiled: Optional[Recompiled] = None


class Gauge(Record):
    """A container whose length is in every reading."""

    name: str
    capacity: int = 0  # 0: it shows none.
    item_bytes: Optional[float] = None  # None: inspection cannot see its items.
    labels: list[str] = []  # Its path, if inspection found it.
    others: list[list[str]] = []  # The paths of more containers that are counted with it.

    @property
    def paths(self) -> list[list[str]]:
        return [self.labels, *self.others] if self.labels else []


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


class Holder(Record):
    path: str
    contents: str
    share: Optional[float] = None  # Of the measured rate. None where its bytes cannot be seen.
    labels: list[str] = []


class Cause(Record):
    mechanism: Optional[str] = None
    evidence: str = ""
    holders: list[Holder] = []
    site: Optional[str] = None
    native_stack: list[str] = []
    is_explained: bool = False
    is_partial: bool = False


class Node(Record):
    """One process."""

    id: int
    name: str
    pid: int
    started_seconds: float = 0.0  # Or when it last called exec.
    ended_seconds: Optional[float] = None
    fate: Optional[str] = None  # How it ended, if not by returning.
    owner: Optional[int] = None  # The Launchpad node whose child it is.
    members: list[str] = []  # The Launchpad nodes that it runs.
    restart_of: Optional[str] = None
    colocated: list[str] = []  # The nodes inside those.
    is_python: bool = False
    facts: Optional[Facts] = None  # None: it has no probe.
    events: list[str] = []  # Names for the event columns.
    gauges: list[Gauge] = []  # Names for the gauge columns.
    ceilings: dict[str, float] = {}  # Per kind of page, its level once every mapping is touched.
    descriptor_limit: Optional[int] = None
    assessment: Assessment = field(default_factory=Assessment)
    cause: Optional[Cause] = None
    alarm_seconds: list[float] = []
    seconds_to_limit: Optional[float] = None


class Job(Record):
    tag: str  # Recordings that share it are parts of one job.
    part: str  # Which part this is: a later recording of the same part replaces it.
    host: str
    started_unix_seconds: float
    settings: Settings
    source: str  # launchpad, run, watch, ray or trace.
    is_named: bool = False  # By the user, a scheduler or a rendezvous, and not by its file.
    main_script: Optional[str] = None
    seconds: float = 0.0
    is_finished: bool = False
    is_lost: bool = False
    stop_note: Optional[str] = None  # Why on_limit stopped it.
    limit_bytes: Optional[float] = None
    limit_source: Optional[str] = None
    limit_scope: Optional[str] = None
    footprint_bytes: Optional[float] = None  # The job's own, with shared pages counted once.
    used_bytes: Optional[float] = None
    seconds_to_limit: Optional[float] = None
    notes: list[str] = []
    forgotten_nodes: int = 0
