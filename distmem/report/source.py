"""What the user points at, be it a run directory, a recording or a trace, as recordings."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from distmem import settings as settings_module
from distmem.analysis import forecast
from distmem.collection.nodes import Node
from distmem.errors import DistmemError
from distmem.recording import jobs, store, traces
from distmem.recording.contents import Recording, RowsByNode
from distmem.recording.directory import SUFFIX
from distmem.recording.findings import Finding
from distmem.recording.history import Series
from distmem.units import MIB

_THRESHOLDS = {"min_growth_mb", "min_rate_mb_per_hour"}
_SQLITE_MAGIC = b"SQLite format 3"


def read(run: Path, settings: Mapping[str, Any], with_histories: bool) -> list[Recording]:
    given = settings_module.checked(settings)
    run = run.expanduser()
    try:
        if not run.is_dir() and not _is_recording(run):
            recording, rows = traces.read(run)
            return [_rejudged(recording, given, rows)]
        paths = jobs.files_of(run, given.get("job"))
    except OSError as error:
        raise DistmemError(f"cannot read {run}: {error.strerror}") from None
    rejudges = bool(_THRESHOLDS & given.keys())
    recordings = [store.read(path, with_histories or rejudges) for path in paths]
    return [
        _rejudged(recording, given, recording.rows_by_node() if rejudges else None)
        for recording in recordings
    ]


def _is_recording(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise DistmemError(f"{path} is neither a file nor a directory")
    with open(path, "rb") as file:
        return path.suffix == SUFFIX or file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def _rejudged(recording: Recording, given: dict[str, Any], rows: RowsByNode | None) -> Recording:
    job = replace(recording.job, settings=dataclasses.replace(recording.job.settings, **given))
    if "limit_mb" in given:
        limit = given["limit_mb"] * MIB
        job = replace(
            job, limit_bytes=limit, limit_source="limit_mb", used_bytes=job.footprint_bytes
        )
    result = dataclasses.replace(recording, job=job, findings=dict(recording.findings))
    for key, node in result.nodes.items():
        if rows is not None and len(rows[key][0]):
            result.findings[key] = _finding(result, node, rows)
        if (rows is not None or "ignore" in given) and result.is_ignored(node):
            result.findings[key] = replace(result.finding(node), alarm_seconds=[])
    if job.limit_bytes and job.used_bytes is not None and (rows is not None or "limit_mb" in given):
        return forecast.under_one_limit([result], job.limit_bytes - job.used_bytes)[0]
    return result


def _finding(recording: Recording, node: Node, rows: RowsByNode) -> Finding:
    from distmem.analysis import holders, makeup, replay, verdict
    from distmem.analysis.signals import Evidence

    recorded = recording.finding(node)
    try:
        snapshots = recording.snapshots.of(node.id)
        found = replay.judge(
            node, *rows[node.id], recording.job.settings, snapshots, recording.job.source == "trace"
        )
    except Exception as error:
        return replace(recorded, assessment=verdict.failed(recorded.assessment, error))
    # The monitor may have had evidence that is not kept: memray's, or format 1's inspections.
    old, new = recorded.cause, found.cause
    is_same = old and new and (not new.is_explained or new.mechanism == old.mechanism)
    cause = old if is_same and old and old.is_explained else new
    found = replace(found, cause=cause)
    series = (Series(stream, each) for stream, each in zip(("samples", "readings"), rows[node.id]))
    evidence = Evidence(node, next(series), next(series), recording.job.settings, found.assessment)
    makeup.describe(
        found, evidence, holders.trees(recording.censuses.of(node.id), node), recording.job
    )
    return found
