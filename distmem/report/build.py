"""Recordings, from one host or many, as one report."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distmem.collection.nodes import TEARDOWN_SECONDS, Node
from distmem.recording import actors
from distmem.recording.contents import Recording
from distmem.report import (
    capacity,
    gaps,
    headline,
    hosts,
    makeup,
    nodes,
    outcome,
    phrases,
    siblings,
    totals,
)
from distmem.report.model import Alarm, NodeReport, Report


def load(run: str | os.PathLike[str], **settings: Any) -> Report:
    """The report of a run directory, a recording or a trace, during the run or after it.

    Give `job` for another job than the latest, and other settings to judge it afresh.
    """
    from distmem.report import source

    return report(source.read(Path(run), settings, with_histories=False))


def report(recordings: Sequence[Recording]) -> Report:
    return with_origins(recordings)[0]


def with_origins(
    recordings: Sequence[Recording],
) -> tuple[Report, dict[str, tuple[Recording, Node]]]:
    """Also says, by name, which recorded node each verdict is about."""
    recordings = hosts.with_shared_limits(actors.named(recordings))
    statuses = hosts.statuses(recordings)
    host_reports = hosts.describe(recordings, statuses)
    described = [
        (recording, status, *entry)
        for recording, status in zip(recordings, statuses)
        for entry in _describe_all(recording)
    ]
    repeats = collections.Counter(entry[2].name for entry in described)
    origins: dict[str, tuple[Recording, Node]] = {}
    alarms = []
    for recording, status, node, subject, alarm_seconds in described:
        if repeats[node.name] > 1:
            node.name += f"@{recording.job.part}"
            node.name += f"#{node.pid}" * (node.name in origins)
        if status == "lost" and node.status == "running":
            node.status = "lost"
        origins[node.name] = recording, subject
        alarms += [Alarm(node.name, seconds) for seconds in alarm_seconds]
    reports = [entry[2] for entry in described]
    siblings.compare(reports)
    reports.sort(key=lambda node: (nodes.severity(node), siblings.natural_order(node.name)))
    times = [host.seconds_to_limit for host in host_reports if host.seconds_to_limit is not None]
    result = Report(
        job=recordings[0].job.tag,
        summary="",
        seconds=max(recording.job.seconds for recording in recordings),
        seconds_to_limit=min(times, default=None),
        nodes=reports,
        alarms=sorted(alarms, key=lambda alarm: alarm.seconds),
        hosts=host_reports,
        notes=list(
            dict.fromkeys(
                note
                for recording in recordings
                for note in (*recording.job.notes, recording.job.stop_note)
                if note
            )
        ),
    )
    members = [(each, [entry[2] for entry in described if entry[0] is each]) for each in recordings]
    _conclude(result, members, statuses)
    for recording in recordings:
        missing = gaps.of(recording, recording.nodes.values())
        result.notes += [gaps.sentence(*entry) for entry in missing.items()]
    return result, origins


def _conclude(result: Report, members: totals.Members, statuses: Sequence[str]) -> None:
    recordings = [recording for recording, _ in members]
    for host, places in zip(result.hosts, hosts.pools(recordings)):
        sharing = [
            node
            for recording, reports in map(members.__getitem__, places)
            for node in reports
            if recording.job.seconds - (node.ended_seconds or math.inf) <= TEARDOWN_SECONDS
        ]
        capacity.add_to_nodes(sharing, host, max(recordings[p].job.library_bytes for p in places))
    ending = outcome.of(recordings, statuses)
    passed = [each.job.limit_bytes for each in recordings if capacity.passed_limit(each)]
    result.outcome = ending.outcome
    result.fits = capacity.fits(result, bool(passed or ending.limit_bytes))
    totals.add(result, members)
    result.alike = makeup.alike(makeup.processes(result.nodes))
    result.summary = headline.of(result, ending, passed[0] if passed else None)
    result.notes += map(phrases.alike, result.alike)


def _describe_all(recording: Recording) -> list[tuple[NodeReport, Node, list[float]]]:
    families = collections.defaultdict(list)
    resident = recording.histories["samples"].latest("resident")
    for node in recording.nodes.values():
        families[node.owner if node.owner in recording.nodes else node.id].append(node)
    described = []
    for head, family in families.items():
        reports = {  # A quiet one is seldom assessed.
            n.id: nodes.describe(
                n, recording, resident.get(n.id) if n.ended_seconds is None else None
            )
            for n in family
        }
        own = reports.pop(head or 0)
        merged = nodes.with_children(own, list(reports.values())) if reports else own
        subject = next(n for n in family if merged.process in (f"{n.name} (pid {n.pid})", None))
        alarms = [seconds for node in family for seconds in recording.finding(node).alarm_seconds]
        described.append((merged, subject, alarms))
    return described
