"""When a host's nodes, growing together, reach its limit."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from distmem.analysis import resources
from distmem.recording.contents import Recording
from distmem.recording.findings import Assessment, Filling

# A look-alike with no known ceiling, such as slack, mostly levels off. So it is carried only this
# many times as far into the future as it has been seen to grow.
_HORIZON = 60

Demand = tuple[float, float]  # Bytes a second, and bytes still to come.


def demands(assessment: Assessment, with_shared: bool = True) -> list[Demand]:
    """File pages make none: the kernel drops them when memory runs short."""
    found = [
        (filling.bytes_per_second, _room_bytes(assessment, filling))
        for filling in assessment.fillings
        if filling.mechanism != "file-pages"
        and filling.room_bytes != 0
        and (with_shared or not filling.is_shared)
    ]
    if assessment.leak and assessment.signal not in resources.DEVICE_BYTES:
        found.append((assessment.leak.per_second + assessment.stranded_per_second, math.inf))
    return [(rate, room) for rate, room in found if rate > 0]


def _room_bytes(assessment: Assessment, filling: Filling) -> float:
    if filling.room_bytes is not None:
        return filling.room_bytes
    names = [
        name for name in assessment.growths if resources.ALL[name].mechanism == filling.mechanism
    ]
    onset = min(assessment.growths[name].onset_seconds for name in names)
    return filling.bytes_per_second * (assessment.seconds - onset) * _HORIZON


def seconds_to_limit(headroom_bytes: float, all_demands: Iterable[Demand]) -> float | None:
    """None if the job fits."""
    pending = sorted(all_demands, key=lambda demand: demand[1] / demand[0])
    total_rate = sum(rate for rate, _ in pending)
    for rate, room in pending:
        seconds = max(headroom_bytes, 0) / total_rate
        if seconds <= room / rate:
            return seconds
        headroom_bytes -= room
        total_rate -= rate
    return None


def share_out(
    headroom_bytes: float, assessments: Sequence[Assessment], at_most: float | None = None
) -> tuple[float | None, list[float | None]]:
    """The job's time left, and each node's: the same if it takes part, or less by its own limit."""
    # Shared pages, such as Ray's object store, count once: for the node that fills them fastest.
    shared = [
        (filling.bytes_per_second, place)
        for place, each in enumerate(assessments)
        for filling in each.fillings
        if filling.is_shared
    ]
    fastest = max(shared, default=(0, None))[1]
    pending = [d for place, each in enumerate(assessments) for d in demands(each, place == fastest)]
    left = _soonest(seconds_to_limit(headroom_bytes, pending), at_most)
    return left, [
        _soonest(left if demands(a) else None, a.seconds_to_own_limit) for a in assessments
    ]


def under_one_limit(
    recordings: Sequence[Recording], headroom_bytes: float, at_most: float | None = None
) -> list[Recording]:
    """Copies with the time left that follows from all their nodes together."""
    copies = [dataclasses.replace(each, findings=dict(each.findings)) for each in recordings]
    growing = [(r, n) for r in copies for n in r.nodes.values() if r.counts_towards_limit(n)]
    assessments = [recording.finding(node).assessment for recording, node in growing]
    left, each_left = share_out(headroom_bytes, assessments, at_most)
    for (recording, node), seconds in zip(growing, each_left):
        recording.findings[node.id] = replace(recording.finding(node), seconds_to_limit=seconds)
    return [dataclasses.replace(r, job=replace(r.job, seconds_to_limit=left)) for r in copies]


def _soonest(*times: float | None) -> float | None:
    return min((seconds for seconds in times if seconds is not None), default=None)
