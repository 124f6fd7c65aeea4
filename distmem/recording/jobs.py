"""Picks one job's recordings out of a run directory."""

from __future__ import annotations

from pathlib import Path

from distmem.collection.nodes import Job
from distmem.errors import DistmemError
from distmem.recording import store
from distmem.recording.directory import SUFFIX


def files_of(run: Path, job: str | None = None) -> list[Path]:
    """The recordings of the latest job, unless one is named."""
    if run.is_file():
        return [run]
    headers = _headers(run)
    matching = [path for path, header in headers.items() if job in (None, header.tag)]
    if not matching:
        tags = dict.fromkeys(header.tag for header in headers.values())
        raise DistmemError(f"{run} holds no job {job!r}; it holds {', '.join(tags)}")
    latest = matching[-1]
    chosen: dict[str, list[Path]] = {}
    for path in reversed(headers):
        if _is_same_job(latest, path, headers):
            # A part that was run again counts once, but tasks that ran side by side all count.
            later = chosen.setdefault(headers[path].part, [])
            if not later or _overlap(headers[later[0]], headers[path]):
                later.append(path)
    return [path for part in sorted(chosen) for path in chosen[part]]


def _headers(run: Path) -> dict[Path, Job]:
    """Oldest first. Recordings copied together from several hosts may each come in a folder."""
    headers, problem = {}, DistmemError(f"{run} holds no distmem recording")
    for path in [*run.glob(f"*{SUFFIX}"), *run.glob(f"*/*{SUFFIX}")]:
        try:
            headers[path] = store.read_job(path)
        except store.ForeignFile as error:
            problem = error
    if not headers:
        raise problem
    return dict(sorted(headers.items(), key=lambda entry: entry[1].started_unix_seconds))


def _is_same_job(first: Path, second: Path, headers: dict[Path, Job]) -> bool:
    """By name or, with none, by running at the same time on another host."""
    one, other = headers[first], headers[second]
    if one.is_named or other.is_named or one.host == other.host:
        return one.tag == other.tag
    # The file system has one clock for all hosts, however far apart their own are.
    apart = abs(first.stat().st_mtime - second.stat().st_mtime)
    return _overlap(one, other) or apart < min(one.seconds, other.seconds)


def _overlap(one: Job, other: Job) -> bool:
    start = max(job.started_unix_seconds for job in (one, other))
    end = min(job.started_unix_seconds + job.seconds for job in (one, other))
    return end > start
