"""Each host's limit, time left and state. No clock of one host is compared with another's."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from distmem.analysis import forecast
from distmem.collection.nodes import Job
from distmem.recording.contents import Recording
from distmem.report.model import HostReport

LOST_SECONDS = 20.0  # A monitor saves every 3 s.


def statuses(recordings: Sequence[Recording]) -> list[str]:
    """A recording that is neither finished nor being written has lost its monitor, or its host."""
    return [
        "finished"
        if recording.job.is_finished
        else "lost"
        if recording.job.is_lost
        or recording.has_lost_monitor
        or recording.silent_seconds > LOST_SECONDS + 2 * recording.job.settings.interval_secs
        else "running"
        for recording in recordings
    ]


def with_shared_limits(recordings: Sequence[Recording]) -> list[Recording]:
    """Tasks on one host share its limit, which brings their nodes' time left forward."""
    result = list(recordings)
    for places in pools(recordings):
        members = [recordings[place] for place in places]
        job = _fullest(members)
        if len(members) > 1 and job.limit_bytes and job.used_bytes:
            headroom = job.limit_bytes - job.used_bytes
            for place, copy in zip(
                places, forecast.under_one_limit(members, headroom, job.seconds_to_limit)
            ):
                result[place] = copy
    return result


def describe(recordings: Sequence[Recording], states: Sequence[str]) -> list[HostReport]:
    reports = []
    for (name, _), places in _by_limit(recordings).items():
        job = _fullest([recordings[place] for place in places])
        status = min((states[place] for place in places), key=("lost", "running", "finished").index)
        limit = job.limit_bytes, job.limit_source, job.used_bytes, job.seconds_to_limit
        reports.append(HostReport(name, status, job.seconds, *limit))
    return reports


def pools(recordings: Sequence[Recording]) -> list[list[int]]:
    """The places of the recordings that share each host's limit."""
    return list(_by_limit(recordings).values())


def _by_limit(recordings: Sequence[Recording]) -> dict[tuple[str, str | None], list[int]]:
    found = collections.defaultdict(list)
    for place, job in enumerate(recording.job for recording in recordings):
        found[job.part if job.limit_source == "limit_mb" else job.host, job.limit_scope].append(
            place
        )
    return found


def _fullest(recordings: Sequence[Recording]) -> Job:
    return max((recording.job for recording in recordings), key=lambda job: job.used_bytes or 0)
