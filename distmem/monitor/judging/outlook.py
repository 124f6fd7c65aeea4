"""How long the job has left, all nodes together, and when it is time to stop it."""

from __future__ import annotations

import collections

import numpy as np

from distmem import units
from distmem.analysis import forecast, recurrence
from distmem.collection.nodes import TEARDOWN_SECONDS, Node
from distmem.collection.processes.limits import Limit
from distmem.recording.contents import Recording

STOP_SECONDS = 30.0  # Launchpad gives nodes 10 s to checkpoint, and a checkpoint needs memory too.
# Growth too young to judge counts only at the brink, since every start-up looks like it.
_BRINK_SHARE, _BRINK_SECONDS = 0.75, 5.0
_SURGE_TICKS = 4


class Outlook:
    def __init__(self, recording: Recording, limit: Limit) -> None:
        self._recording, self._job, self._limit = recording, recording.job, limit
        self._recent: collections.deque[tuple[float, float, float]] = collections.deque()
        self.growing: dict[int, Node] = {}
        self._peaking: dict[int, Node] = {}

    def note(self, node: Node) -> None:
        """After each assessment."""
        finding = self._recording.finding(node)
        self._peaking.pop(node.id, None)
        if finding.recurrence:
            self._peaking[node.id] = node
        if finding.assessment.growths:
            self.growing[node.id] = node
        elif self.growing.pop(node.id, None):
            finding.seconds_to_limit = None

    def update(self, footprint_bytes: float, excess_bytes: float) -> None:
        """`excess_bytes` are those of a peak that has passed since the last call."""
        job, recent = self._job, self._recent
        counts = self._recording.counts_towards_limit
        self.growing = {key: node for key, node in self.growing.items() if counts(node)}
        self._peaking = {key: node for key, node in self._peaking.items() if counts(node)}
        used = self._limit.used_bytes(footprint_bytes)
        self._recording.histories["job"].append(
            np.array([[0, job.seconds, used + excess_bytes, used]], np.float32)
        )
        recent.append((job.seconds, used, footprint_bytes))
        while recent[0][0] < job.seconds - TEARDOWN_SECONDS:  # Peaks are what kill.
            recent.popleft()
        _, peak, job.footprint_bytes = map(max, zip(*recent))
        is_at_brink = peak > _BRINK_SHARE * self._limit.bytes
        surge = self._surge_seconds(self._limit.bytes - peak) if is_at_brink else None
        if self._peaking:  # The next one stands on the base as it is by then.
            height = recurrence.together(map(self._recording.finding, self._peaking.values()))
            _, base, own_base = map(min, zip(*recent))
            peak, job.footprint_bytes = (
                max(peak, base + height),
                max(job.footprint_bytes, own_base + height),
            )
        job.used_bytes, headroom = peak, self._limit.bytes - peak
        findings = list(map(self._recording.finding, self.growing.values()))
        assessments = [finding.assessment for finding in findings]
        job.seconds_to_limit, each_left = forecast.share_out(headroom, assessments, surge)
        for finding, seconds in zip(findings, each_left):
            finding.seconds_to_limit = seconds

    def reason_to_stop(self) -> str | None:
        job, left = self._job, self._job.seconds_to_limit
        if left is None or left > STOP_SECONDS or job.used_bytes is None:
            return None
        growing = [node for node in self.growing.values() if node.ended_seconds is None]
        if not growing and self._limit.source == "host" and not self._is_ours():
            return None
        finding = self._recording.finding
        worst = min(growing, key=lambda n: finding(n).assessment.verdict != "leak", default=None)
        return (
            f"Stopping the job (on_limit=stop): {units.size(job.used_bytes)} of its "
            f"{units.size(self._limit.bytes)} limit is taken, with {units.duration(left)} left"
        ) + (f"; {worst.name} is growing." if worst else ".")

    def _is_ours(self) -> bool:
        """Whether it is this job that fills the host, and not a neighbour."""
        (_, used_before, own_before), (_, used, own) = self._recent[0], self._recent[-1]
        return own - own_before >= (used - used_before) / 2

    def _surge_seconds(self, headroom: float) -> float | None:
        if headroom <= 0:
            return 0.0
        last = list(self._recent)[-_SURGE_TICKS:]
        rates = [(b - a) / (t - s) for (s, a, _), (t, b, _) in zip(last, last[1:]) if t > s]
        if len(rates) < 2 or min(rates) <= 0 or headroom > min(rates) * _BRINK_SECONDS:
            return None
        return headroom / min(rates)
