"""All that one monitor recorded: the evidence, and what was found in it."""

from __future__ import annotations

import dataclasses

from distmem.collection.nodes import TEARDOWN_SECONDS, Job, Node
from distmem.collection.table import Rows
from distmem.recording.findings import Finding
from distmem.recording.history import COLUMNS, History
from distmem.recording.shelf import MAX_CENSUSES, Shelf

RowsByNode = dict[int, tuple[Rows, Rows]]  # Samples and readings.


@dataclasses.dataclass
class Recording:
    job: Job
    nodes: dict[int, Node] = dataclasses.field(default_factory=dict)
    findings: dict[int, Finding] = dataclasses.field(default_factory=dict)
    snapshots: Shelf = dataclasses.field(default_factory=Shelf)
    censuses: Shelf = dataclasses.field(default_factory=lambda: Shelf(most=MAX_CENSUSES))
    histories: dict[str, History] = dataclasses.field(
        default_factory=lambda: {stream: History(stream) for stream in COLUMNS}
    )
    silent_seconds: float = 0.0  # Since its file was last written.
    has_lost_monitor: bool = False  # Its process is known to have ended.

    def finding(self, node: Node) -> Finding:
        return self.findings.get(node.id) or Finding()

    @property
    def shelves(self) -> dict[str, Shelf]:
        return {"snapshot": self.snapshots, "census": self.censuses}

    def forget_snapshots(self, node: int) -> None:
        for shelf in self.shelves.values():
            shelf.forget(node)

    def counts_towards_limit(self, node: Node) -> bool:
        return (
            node.ended_seconds is None or self.job.seconds - node.ended_seconds <= TEARDOWN_SECONDS
        )

    def rows_by_node(self) -> RowsByNode:
        samples, readings = self.histories["samples"], self.histories["readings"]
        return {
            key: (samples.rows(key, node.started_seconds), readings.rows(key, node.started_seconds))
            for key, node in self.nodes.items()
        }

    def is_ignored(self, node: Node) -> bool:
        settings = self.job.settings
        if not settings.ignore:
            return False
        owner = self.nodes.get(node.owner or 0)
        if any(
            settings.ignores_node(n.name.partition("#")[0]) or settings.ignores_node(n.name)
            for n in (node, owner)
            if n
        ):
            return True
        cause = self.finding(node).cause
        holders = cause.holders if cause and cause.is_explained else []
        return bool(holders) and all(settings.ignores_holder(holder.path) for holder in holders)
