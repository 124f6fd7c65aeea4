"""Whether the job fits its limit, how large its buffers may be, and what to request for it."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence

from distmem.recording.contents import Recording
from distmem.report import siblings
from distmem.report.model import HostReport, NodeReport, Report
from distmem.units import HOUR_SECONDS, MIB

# A leak reaches any limit in the end, so it is a "no" only where that will be soon.
_SOON_SECONDS = HOUR_SECONDS
SPARE_SHARE = 0.03  # Of the limit, left free beside the largest capacity.
_MARGIN, _MONITOR_BYTES = 1.1, 128 * MIB  # Two runs' peaks differ, and distmem needs its share.


def room_bytes(node: NodeReport) -> float:
    """What is still to come, of growth that has a known bound."""
    is_on_disk = node.mechanism == "file-pages"
    return max((node.ceiling_bytes or 0) - node.resident_bytes, 0) * (not is_on_disk)


def headroom_bytes(host: HostReport) -> float | None:
    if not host.limit_bytes or host.used_bytes is None:
        return None
    return host.limit_bytes - host.used_bytes


def add_to_nodes(nodes: Sequence[NodeReport], host: HostReport, library_bytes: float) -> None:
    """For all that share one limit. Siblings' buffers are given the same capacity."""
    headroom = headroom_bytes(host)
    if headroom is None:
        return
    to_come = sum(map(room_bytes, nodes))
    for node in nodes:  # Its time left may be due to another node's leak.
        if node.fits is None and node.verdict == "filling" and node.ceiling_bytes:
            node.fits = to_come <= headroom
    headroom -= SPARE_SHARE * (host.limit_bytes or 0) + library_bytes
    groups = collections.defaultdict(list)
    for node in nodes:
        if node.bytes_per_item and node.buffer_items is not None:
            groups[siblings.family(node.name), node.buffer].append(node)
    for group in groups.values():
        own = sum(map(room_bytes, group))
        share = max(headroom - (to_come - own), headroom * own / max(to_come, 1))
        held = sum((node.buffer_items or 0) * (node.bytes_per_item or 0) for node in group)
        largest = (share + held) / sum(node.bytes_per_item or 0 for node in group)
        for node in group:
            fitting = (node.buffer_capacity or 0) * (node.fits is True)
            node.largest_capacity = max(int(largest), fitting)


def passed_limit(recording: Recording) -> bool:
    """Only limit_mb can be passed. The kernel's kills."""
    job = recording.job
    peak = job.peak_bytes or job.footprint_bytes or 0
    return job.limit_source == "limit_mb" and peak > (job.limit_bytes or math.inf)


def fits(report: Report, has_passed: bool) -> bool | None:
    left = report.seconds_to_limit
    if has_passed or report.outcome == "oom-killed" or any(n.fits is False for n in report.nodes):
        return False
    if left is not None and left <= _SOON_SECONDS:
        return False
    headrooms = [headroom_bytes(host) for host in report.hosts]
    if None in headrooms or left is not None or report.leaks or report.outcome == "failed":
        return None
    lasting = [node for node in report.nodes if node.watched_seconds >= report.seconds / 2]
    if sum(map(unfilled_bytes, lasting)) > sum(filter(None, headrooms)):
        return None
    if report.outcome == "finished" and not any(node.verdict == "filling" for node in report.nodes):
        return True
    is_open = any(
        node.verdict == "undecided" or (node.verdict == "filling" and not node.ceiling_bytes)
        for node in lasting
    )
    return None if is_open or not lasting else True


def unfilled_bytes(node: NodeReport) -> float:
    """In its buffers, whether or not they are filling now."""
    return sum(max((p.capacity or 0) - (p.items or 0), 0) * (p.item_bytes or 0) for p in node.parts)


def request_bytes(need_bytes: float) -> float:
    """Rounded up, to a quarter of a GiB or to a whole one."""
    size = need_bytes * _MARGIN + _MONITOR_BYTES
    step = (256 if size < 4096 * MIB else 1024) * MIB
    return math.ceil(size / step) * step
