"""The report. docs/reports.md describes each field; None means unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct


class HolderReport(Struct):
    path: str
    contents: str
    share: Optional[float]


class NativeType(Struct):
    name: str
    bytes: int


class PartReport(Struct):
    name: str
    kind: str
    bytes: float
    parameter_copies: Optional[float] = None
    items: Optional[int] = None  # A buffer's.
    capacity: Optional[int] = None
    item_bytes: Optional[float] = None


class PeakReport(Struct):
    """A rise that was caught in the act."""

    seconds: float
    bytes: float  # The node's resident size then.
    rise_bytes: float
    stack: list[str]  # `function (file:line)`, innermost first.
    function: Optional[str] = None  # The innermost of those in the user's own code.
    holder: Optional[str] = None
    holder_bytes: Optional[float] = None
    parameter_copies: Optional[float] = None  # Of the rise.


class NodeReport(Struct):
    name: str
    pid: Optional[int]
    host: Optional[str]
    verdict: str
    ignored: bool = False
    resident_bytes: float = 0
    own_bytes: float = 0
    private_bytes: float = 0
    parts: list[PartReport] = []
    device_parts: list[PartReport] = []
    peak_bytes: float = 0
    peak_seconds: Optional[float] = None
    peak_stack: list[str] = []
    peak: Optional[PeakReport] = None
    last_rise: Optional[PeakReport] = None
    recurring_peak_bytes: Optional[float] = None
    recurring_peak_period_seconds: Optional[float] = None
    resource: Optional[str] = None
    onset_seconds: Optional[float] = None
    bytes_per_second: Optional[float] = None
    bytes_per_second_interval: Optional[tuple[float, float]] = None
    seconds_to_limit: Optional[float] = None
    ceiling_bytes: Optional[float] = None
    ceiling_bytes_interval: Optional[tuple[float, float]] = None
    fits: Optional[bool] = None
    buffer: Optional[str] = None
    buffer_items: Optional[int] = None
    buffer_capacity: Optional[int] = None
    bytes_per_item: Optional[float] = None
    largest_capacity: Optional[int] = None
    slack_bytes: Optional[float] = None
    slack_parameter_copies: Optional[float] = None
    slack_fix: Optional[str] = None
    parameter_count: Optional[int] = None
    parameter_bytes: Optional[int] = None
    parameter_source: Optional[str] = None
    event: Optional[str] = None
    events_per_second: Optional[float] = None
    bytes_per_event: Optional[float] = None
    bytes_per_event_interval: Optional[tuple[float, float]] = None
    parameter_copies_per_event: Optional[float] = None
    fits_parameters: Optional[bool] = None
    mechanism: Optional[str] = None
    holder: Optional[str] = None
    holder_bytes: Optional[float] = None
    holders: list[HolderReport] = []
    site: Optional[str] = None
    native_stack: list[str] = []
    native_types: list[NativeType] = []
    explanation: Optional[str] = None
    fix: Optional[str] = None
    partial: bool = False
    siblings: Optional[str] = None
    evidence: list[str] = []
    members: list[str] = []
    process: Optional[str] = None
    children: list[NodeReport] = []
    restart_of: Optional[str] = None
    status: str = "running"
    fate: Optional[str] = None
    ended_seconds: Optional[float] = None
    watched_seconds: float = 0


class Alarm(Struct):
    node: str
    seconds: float


class HostReport(Struct):
    name: str
    status: str
    seconds: float
    limit_bytes: Optional[float]
    limit_source: Optional[str]
    used_bytes: Optional[float]
    seconds_to_limit: Optional[float]


class Alike(Struct):
    """A part of which several nodes each have their own copy."""

    name: str
    bytes: float  # In each.
    nodes: list[str]


class Report(Struct):
    job: str
    summary: str
    seconds: float
    seconds_to_limit: Optional[float]
    nodes: list[NodeReport]  # Worst first.
    alarms: list[Alarm]
    hosts: list[HostReport]
    notes: list[str]
    outcome: str = "unknown"
    fits: Optional[bool] = None
    total_bytes: Optional[float] = None
    peak_bytes: Optional[float] = None
    peak_seconds: Optional[float] = None
    request_bytes: Optional[float] = None
    alike: list[Alike] = []

    @property
    def leaks(self) -> list[NodeReport]:
        """Those that `ignore` does not name."""
        return [node for node in self.nodes if node.verdict == "leak" and not node.ignored]

    def node(self, name: str) -> NodeReport:
        return {node.name: node for node in self.nodes}[name]
