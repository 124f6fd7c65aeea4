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


class NodeReport(Struct):
    name: str
    pid: Optional[int]
    host: Optional[str]
    verdict: str
    ignored: bool = False
    resident_bytes: float = 0
    peak_bytes: float = 0
    resource: Optional[str] = None
    onset_seconds: Optional[float] = None
    bytes_per_second: Optional[float] = None
    bytes_per_second_interval: Optional[tuple[float, float]] = None
    seconds_to_limit: Optional[float] = None
    ceiling_bytes: Optional[float] = None
    buffer: Optional[str] = None
    buffer_items: Optional[int] = None
    buffer_capacity: Optional[int] = None
    slack_bytes: Optional[float] = None
    slack_parameter_copies: Optional[float] = None
    slack_fix: Optional[str] = None
    parameter_count: Optional[int] = None
    parameter_bytes: Optional[int] = None
    event: Optional[str] = None
    events_per_second: Optional[float] = None
    bytes_per_event: Optional[float] = None
    bytes_per_event_interval: Optional[tuple[float, float]] = None
    parameter_copies_per_event: Optional[float] = None
    fits_parameters: Optional[bool] = None
    mechanism: Optional[str] = None
    holder: Optional[str] = None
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


class Report(Struct):
    job: str
    summary: str
    seconds: float
    seconds_to_limit: Optional[float]
    nodes: list[NodeReport]  # Worst first.
    alarms: list[Alarm]
    hosts: list[HostReport]
    notes: list[str]

    @property
    def leaks(self) -> list[NodeReport]:
        """Those that `ignore` does not name."""
        return [node for node in self.nodes if node.verdict == "leak" and not node.ignored]

    def node(self, name: str) -> NodeReport:
        return {node.name: node for node in self.nodes}[name]
