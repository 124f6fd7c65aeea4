"""Looks at the processes between two ticks, and catches a rise in the act."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

from distmem.collection.budget import Budget
from distmem.collection.processes.process import Process
from distmem.collection.readings.meters import Meters
from distmem.reader.glimpse import Glimpses
from distmem.reader.records import Rise
from distmem.units import MIB

_STEP_BYTES, _STEP_SHARE = 12 * MIB, 0.04  # A rise of both earns a glimpse.
_SETTLE_SECONDS = 2.0  # With no new step for so long, a rise has ended.
_PAUSE_SECONDS = 0.08  # Until the glimpse at the top: an array gets its name once it is filled.
# Shares of a core, and what may be saved up: for rises that may kill or set a record, and others.
_URGENT_BUDGET, _OTHER_BUDGET = (0.02, 3.0), (0.0005, 1.0)


@dataclasses.dataclass
class _Track:
    level: float  # Bytes at the last glimpse, or the lowest since.
    glimpses: Glimpses | None = None
    rise: Rise | None = None  # Until memory falls.
    moved_at: float = -math.inf


class Rises:
    def __init__(self, meters: Meters) -> None:
        self._meters = meters
        self._tracks: dict[Process, _Track] = {}
        self._unsettled: set[Process] = set()  # They are owed a glimpse where they come to rest.
        self._budgets = {True: Budget(*_URGENT_BUDGET), False: Budget(*_OTHER_BUDGET)}
        self.is_blind = False  # A process has risen that is yet to be read.

    @property
    def is_following(self) -> bool:
        return bool(self._unsettled)

    def forget(self, process: Process) -> None:
        self._tracks.pop(process, None)
        self._unsettled.discard(process)

    def follow(self, changed: Iterable[Process], seconds: float, is_tight: bool) -> list[Process]:
        """Returns those with a new rise on record. Near the limit, every rise is urgent."""
        self.is_blind = False
        return [p for p in {*changed, *self._unsettled} if self._follow(p, seconds, is_tight)]

    def _follow(self, process: Process, seconds: float, is_tight: bool) -> bool:
        size, node = process.anonymous + process.shared_memory, process.node
        if process not in self._tracks:
            self._tracks[process] = _Track(size if process.is_fork or process.is_old else 0)
        track, step = self._tracks[process], max(_STEP_BYTES, _STEP_SHARE * size)
        if size < track.level - step:
            if track.rise:  # What it has freed must not hide the next rise's gain.
                self._unsettled.add(process)
            track.level, track.rise, track.moved_at = size, None, seconds
            return False
        rise, waited = track.rise, seconds - track.moved_at
        if size >= track.level + step:
            record = node.highest.resident_bytes if node.highest else 0
            budget = self._budgets[is_tight or process.resident > record + step / 4]
            return self._glimpse(process, track, size - track.level, seconds, budget)
        if rise and waited < _SETTLE_SECONDS and process.resident > rise.resident_bytes + MIB:
            rise.seconds, rise.resident_bytes = seconds, process.resident
        if process in self._unsettled and waited >= _PAUSE_SECONDS:
            self._unsettled.discard(process)
            budget = self._budgets[is_tight or (rise or node.last_rise) is node.highest]
            return self._glimpse(process, track, 0, seconds, budget)
        return False

    def _glimpse(
        self, process: Process, track: _Track, risen_bytes: float, seconds: float, budget: Budget
    ) -> bool:
        node, meter = process.node, self._meters.of(process)
        self.is_blind |= not meter and node.is_python and not node.unread
        if not meter or not budget:
            return False
        if not track.glimpses or track.glimpses.interpreter is not meter.interpreter:
            parent = (
                self._tracks.get(process.parent) if process.parent and process.is_fork else None
            )
            track.glimpses = Glimpses(meter.interpreter, parent.glimpses if parent else None)
        earlier = rise = track.rise
        if risen_bytes:
            goes_on = earlier and seconds - track.moved_at < _SETTLE_SECONDS
            goes_on = goes_on and not track.glimpses.was_importing
            base = earlier.base_bytes if earlier and goes_on else process.resident - risen_bytes
            rise = Rise(seconds, process.resident, base)
            track.level, track.moved_at = track.level + risen_bytes, seconds
            if not goes_on:
                track.glimpses.start_afresh()
        try:
            with budget.spending():
                track.glimpses.take(rise or Rise(seconds, 0, 0), risen_bytes)
        except Exception:  # Its size is on record all the same.
            return False
        if not rise:
            return False
        if earlier and rise.holder and rise.holder == earlier.holder:  # A slow one goes on.
            rise.base_bytes = earlier.base_bytes
        if risen_bytes:
            self._unsettled.add(process)
        track.rise = node.last_rise = rise
        if not node.highest or rise.resident_bytes >= node.highest.resident_bytes:
            node.highest = rise
        return True
