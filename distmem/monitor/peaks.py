"""The job's own total and peak, from glances that come the more often the nearer the limit is."""

from __future__ import annotations

import collections

import numpy as np

from distmem.collection.nodes import TEARDOWN_SECONDS
from distmem.collection.processes import procfs
from distmem.collection.processes.limits import Limit
from distmem.collection.processes.process import Process
from distmem.collection.processes.sampler import Sample, Sampler
from distmem.collection.rises import Rises
from distmem.recording.contents import Recording
from distmem.units import MIB

# A peak of half a second is then seen twice. At the limit, the fastest rise is seen once more.
_CALM_SECONDS, _CLOSE_SECONDS = 0.24, 0.02
_FASTEST_BYTES_PER_SECOND = 4096 * MIB
_SECONDS_PER_PROCESS = 0.001  # Keeps glances at a large job under 0.2% of a core.
_TIGHT_BYTES = 1024 * MIB
_MANY_PROCESSES, _STILL_BYTES = 12, 24 * MIB
_STILL_SECONDS = 0.4  # While nothing moves on a host of many, such a peak is seen once.
_LAST_TICKS = 3  # The very last may be mid-exit.


class Peaks:
    def __init__(self, recording: Recording, sampler: Sampler, rises: Rises, limit: Limit) -> None:
        """`limit` is the kernel's."""
        self._recording, self._job, self._sampler = recording, recording.job, sampler
        self._rises, self._limit = rises, limit
        self._totals: collections.deque[float] = collections.deque([0], _LAST_TICKS)
        self._before_exits: collections.deque[tuple[float, float]] = collections.deque()
        self._at_tick: dict[Process, tuple[int, int]] = {}  # Anonymous and shared bytes.
        self._gains: dict[Process, tuple[int, int]] = {}  # Of those, since.
        self._room_at_tick = self.room_bytes = limit.bytes
        self._high = self._host_bytes = 0.0
        self._was_still = False

    @property
    def is_tight(self) -> bool:
        return self.room_bytes < _TIGHT_BYTES

    @property
    def pause_seconds(self) -> float:
        """Until the next glance."""
        pause = self.room_bytes / _FASTEST_BYTES_PER_SECOND * (not self._rises.is_following)
        least = max(_CLOSE_SECONDS, len(self._at_tick) * _SECONDS_PER_PROCESS)
        return max(min(pause, _STILL_SECONDS if self._was_still else _CALM_SECONDS), least)

    def glance(self, seconds: float) -> list[Process]:
        """Returns the processes with a new rise on record."""
        self._was_still = self._is_host_still()
        if self._was_still:
            return []
        changed = self._sampler.glance(seconds)
        for process in changed:
            anonymous, shared = self._at_tick.get(
                process, (process.anonymous, process.shared_memory)
            )
            self._gains[process] = process.anonymous - anonymous, process.shared_memory - shared
        if changed:
            own, shared_by_each = zip(*self._gains.values())
            gain = sum(own) + max(shared_by_each)  # They may all be touching the same pages.
            self._job.kernel_room_bytes = self.room_bytes = self._room_at_tick - gain
            self._note(self._totals[-1] + gain, seconds)
        return self._rises.follow(changed, seconds, self.is_tight)

    def tick(self, sample: Sample, seconds: float) -> float:
        """Returns how far above the sample the job has been since the last one."""
        total, before = sample.footprint_bytes, self._totals[-1]
        largest = max((process.library_bytes for process in sample.changed), default=0)
        libraries = self._job.library_bytes = max(self._job.library_bytes, largest)
        self._note(total, seconds)
        for process in sample.changed:
            if process.excess:  # Its own high-water mark, with the others at their lowest.
                own = self._at_tick.get(process, (0, 0))[0]
                others = min(total - process.anonymous, before - own)
                self._note(others + process.anonymous + process.excess, seconds)
            self._at_tick[process] = process.anonymous, process.shared_memory
        high, self._high = self._high, 0
        self._gains.clear()
        if len(sample.rows):
            self._totals.append(total)
            self._job.total_bytes = self._settled_total(seconds) + libraries
            self._room_at_tick = self._limit.bytes - self._limit.used_bytes(total)
            self._job.kernel_room_bytes = self.room_bytes = self._room_at_tick
            row = np.array([[0, seconds, high + libraries, total + libraries]], np.float32)
            self._recording.histories["total"].append(row)
        return high - total

    def note_last(self, process: Process, seconds: float) -> None:
        """Of one that has ended. Its farewell or its exit may have told of a last peak."""
        self._at_tick.pop(process, None)
        self._before_exits.append((seconds, max(self._totals)))
        if process.high > process.node.peak_bytes:
            process.note_peak(seconds)
            others = self._totals[-1] - process.footprint if self._at_tick else 0
            self._note(
                max(others, 0) + process.private_bytes + process.high - process.resident, seconds
            )

    def _is_host_still(self) -> bool:
        """One read that stands for those of many processes."""
        if len(self._at_tick) < _MANY_PROCESSES or self.is_tight or self._rises.is_following:
            return False
        size = procfs.host_anonymous_bytes()
        if abs(size - self._host_bytes) < _STILL_BYTES:
            return True
        self._host_bytes = size
        return False

    def _settled_total(self, seconds: float) -> float:
        """Processes that end one after another may be the job's end, which is not its size."""
        exits, since = (
            self._before_exits,
            (self._job.stopping_seconds or seconds) - TEARDOWN_SECONDS,
        )
        while exits and exits[0][0] < since:
            exits.popleft()
        return max([*self._totals, *(total for _, total in exits)])

    def _note(self, total: float, seconds: float) -> None:
        self._high, total = max(self._high, total), total + self._job.library_bytes
        if total > (self._job.peak_bytes or 0):
            self._job.peak_bytes, self._job.peak_seconds = total, seconds
