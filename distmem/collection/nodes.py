"""A job and its nodes, as collected. Times are seconds since the job's monitor started."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from distmem.reader.records import Rise
from distmem.settings import Settings

# A job frees memory as it exits, for up to Launchpad's 10 s. That is no reprieve and no cure.
TEARDOWN_SECONDS = 12.0
OOM_KILLED = "killed by the kernel's OOM killer"
DENIED = "distmem may not read its memory"


class Record(Struct, omit_defaults=True):
    pass


class Actor(Record):
    """Ray's. A restart keeps the id."""

    id: str
    kind: str
    name: Optional[str] = None


class Facts(Record):
    """What a Python process says of itself that seldom changes."""

    allocator: Optional[str] = None
    role: Optional[str] = None
    actor: Optional[Actor] = None
    rank: Optional[int] = None
    rendezvous: Optional[int] = None
    parameter_count: Optional[int] = None
    parameter_bytes: Optional[int] = None
    parameter_source: Optional[str] = None
    empty_hint: Optional[str] = None  # The class of what track_parameters found no arrays in.
    hinted_events: list[str] = []
    buffer_words: dict[str, list[str]] = {}  # The names in each hinted buffer's size function.


class Gauge(Record):
    """A container whose length is in every reading."""

    name: str
    capacity: int = 0  # 0: it shows none.
    item_bytes: Optional[float] = None  # None: a snapshot cannot see its items.
    labels: list[str] = []  # Its path, if a snapshot found it.
    others: list[list[str]] = []  # The paths of more containers that are counted with it.

    @property
    def paths(self) -> list[list[str]]:
        return [self.labels, *self.others] if self.labels else []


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
    is_fork: bool = False  # Of another node, whose pages it began with.
    has_probe: bool = False
    facts: Optional[Facts] = None  # None: its memory has not been read.
    unread: Optional[str] = None  # Why not, if it is a Python process.
    events: list[str] = []  # Names for the event columns.
    gauges: list[Gauge] = []  # Names for the gauge columns.
    table_items: dict[str, tuple[float, float]] = {}  # By gauge, as Table.item_bytes.
    ceilings: dict[str, float] = {}  # Per kind of page, its level once every mapping is touched.
    descriptor_limit: Optional[int] = None
    was_stopped: bool = False  # It did not return, but only since the program was stopping.
    peak_bytes: float = 0.0
    peak_seconds: Optional[float] = None  # None: before it was watched.
    highest: Optional[Rise] = None
    last_rise: Optional[Rise] = None


class Job(Record):
    tag: str  # Recordings that share it are parts of one job.
    part: str  # Which part this is: a later recording of the same part replaces it.
    host: str
    started_unix_seconds: float
    settings: Settings
    source: str  # launchpad, run, watch, inspect, ray or trace.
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
    library_bytes: float = 0.0  # In the next two, once, and not in used_bytes.
    total_bytes: Optional[float] = None
    peak_bytes: Optional[float] = None
    peak_seconds: Optional[float] = None
    kernel_limit_bytes: Optional[float] = None  # The one that kills, whatever limit_mb says.
    kernel_limit_source: Optional[str] = None
    kernel_room_bytes: Optional[float] = None  # At the last look.
    monitor: Optional[str] = None  # Its process, as procfs.identity gives it.
    stopping_seconds: Optional[float] = None  # When Launchpad began to stop it.
    notes: list[str] = []
    forgotten_nodes: int = 0

    @property
    def is_stopping(self) -> bool:
        return self.stopping_seconds is not None
