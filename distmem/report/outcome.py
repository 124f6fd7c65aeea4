"""How the job ended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from distmem.collection.nodes import OOM_KILLED, Node
from distmem.recording.contents import Recording

_ASKED_TO_STOP = (
    *("killed by SIGTERM", "killed by SIGINT", "killed by SIGHUP", "raised KeyboardInterrupt"),
    *("exit status 143", "exit status 130"),  # As a shell passes those on.
)
_KILLED = ("killed by SIGKILL", "exit status 137")
# Of the limit. A rise is saved at each 4%, and a fast one may go on for a few more before the kill.
_BRINK_SHARE = 0.8
_ORDER = ("running", "oom-killed", "failed", "stopped", "unknown", "finished")


class Ending(NamedTuple):
    outcome: str
    recording: Recording
    node: Node | None = None  # The one that died.
    limit_bytes: float | None = None  # That it was killed at.
    is_inferred: bool = False  # From the last seconds, with no word from the kernel.

    @property
    def seconds(self) -> float:
        ended = self.node.ended_seconds if self.node else None
        return self.recording.job.seconds if ended is None else ended


def of(recordings: Sequence[Recording], statuses: Sequence[str]) -> Ending:
    """The most telling of its hosts'. One that is still running may have had a kill already."""
    endings = list(map(_of_one, recordings, statuses))
    killed = min(endings, key=lambda ending: not ending.limit_bytes)
    first = min(endings, key=lambda ending: _ORDER.index(ending.outcome))
    return killed._replace(outcome=first.outcome) if killed.limit_bytes else first


def _of_one(recording: Recording, status: str) -> Ending:
    job, nodes = recording.job, recording.nodes.values()
    dead = sorted((n for n in nodes if n.fate), key=lambda n: n.ended_seconds or job.seconds)
    if victims := [node for node in dead if node.fate == OOM_KILLED]:
        outcome = "running" if status == "running" else "oom-killed"
        return Ending(outcome, recording, victims[0], job.kernel_limit_bytes or job.limit_bytes)
    if status == "running" or job.source == "inspect":
        return Ending("running", recording)
    heads = [node for node in dead if node.members or (job.source == "run" and node.id == 1)]
    if job.stop_note or (heads and heads[0].fate in _ASKED_TO_STOP):
        return Ending("stopped", recording)
    is_killed = heads[0].fate in _KILLED if heads else status == "lost"
    if is_killed and (limit := _limit_at_hand(recording)):
        return Ending("oom-killed", recording, None, limit, is_inferred=True)
    if heads:  # A shell's status says less than what its Python raised.
        raised = [node for node in dead if "raised " in (node.fate or "")]
        is_status = (heads[0].fate or "").startswith("exit status")
        return Ending("failed", recording, raised[-1] if is_status and raised else heads[0])
    if status == "lost" or job.source in ("watch", "trace"):
        return Ending("unknown", recording)
    return Ending("stopped" if any(node.was_stopped for node in nodes) else "finished", recording)


def _limit_at_hand(recording: Recording) -> float | None:
    """The one that the job was about to reach when it was last seen."""
    job = recording.job
    if not job.kernel_limit_bytes or job.kernel_room_bytes is None:
        return None
    if job.kernel_room_bytes < (1 - _BRINK_SHARE) * job.kernel_limit_bytes:
        is_ours = (job.total_bytes or 0) > job.kernel_limit_bytes / 4
        return job.kernel_limit_bytes if job.kernel_limit_source == "cgroup" or is_ours else None
    is_near = max(job.total_bytes or 0, job.used_bytes or 0) > _BRINK_SHARE * (job.limit_bytes or 0)
    return job.limit_bytes if job.limit_source == "limit_mb" and is_near else None
