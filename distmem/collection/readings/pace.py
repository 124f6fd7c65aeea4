"""When a process is next worth a reading: each tick while it grows, and seldom while it is idle."""

from __future__ import annotations

import math

from distmem.units import MIB

# Shares of a core. A calm process earns its share by its size, since that is what is at stake.
_CALM_SHARE_PER_GIB, _MAX_CALM_SHARE = 0.002, 0.002
_GROWING_SHARE, _SUSPECT_SHARE = 0.005, 0.05
_MAX_PAUSE_SECONDS, _MAX_IDLE_SECONDS = 8.0, 32.0
_TICK_SLACK_SECONDS = 0.5  # Ticks are jittered, and one that is a little early should count.
_NEW_HIGH_BYTES = MIB
_GROWING_SECONDS = 6.0  # After a new high, it counts as growing for so long.
_HIGH_SECONDS = 20.0  # A high is forgotten after one or two of these, so that a peak hides nothing.
_FIRST_READINGS = 3  # What the analysis needs.


class Pace:
    def __init__(self) -> None:
        self.due_seconds = 0.0
        self._readings, self._size = 0, 0.0
        self._read_at = self._growing_until = self._suspect_until = -math.inf
        self._cost_seconds = self._pause_seconds = self._idle_seconds = 0.0
        self._high, self._recent_high, self._high_until = math.inf, 0.0, 0.0

    @property
    def is_new(self) -> bool:
        return self._readings < _FIRST_READINGS

    def is_growing(self, seconds: float) -> bool:
        return seconds < self._growing_until

    def is_suspect(self, seconds: float) -> bool:
        return seconds < self._suspect_until

    def hurry(
        self, seconds: float, for_seconds: float = _GROWING_SECONDS, is_suspect: bool = False
    ) -> None:
        self._growing_until = max(self._growing_until, seconds + for_seconds)
        if is_suspect:
            self._suspect_until = seconds + for_seconds
        self._bring_forward(self._cost_seconds / (_SUSPECT_SHARE if is_suspect else _GROWING_SHARE))

    def note_size(self, anonymous_bytes: float, seconds: float) -> None:
        if anonymous_bytes == self._size:
            return
        self._size = anonymous_bytes
        if anonymous_bytes >= self._high + _NEW_HIGH_BYTES:
            self._high = anonymous_bytes
            self.hurry(seconds)
        self._recent_high = max(self._recent_high, anonymous_bytes)
        if seconds >= self._high_until:
            self._high, self._recent_high = self._recent_high, anonymous_bytes
            self._high_until = seconds + _HIGH_SECONDS
        self._bring_forward(self._pause_seconds)

    def note_reading(self, seconds: float, cost_seconds: float, size: float, is_idle: bool) -> None:
        self._readings, self._read_at = self._readings + 1, seconds
        # What a round of imports costs is a one-off.
        self._cost_seconds = min(cost_seconds, (self._cost_seconds or cost_seconds) * 1.5)
        share = min(_CALM_SHARE_PER_GIB * max(size, MIB) / 2**30, _MAX_CALM_SHARE)
        if self.is_growing(seconds):
            share = _SUSPECT_SHARE if self.is_suspect(seconds) else _GROWING_SHARE
        pause = 0 if self.is_new else min(self._cost_seconds / share, _MAX_PAUSE_SECONDS)
        is_resting = is_idle and not self.is_new and not self.is_growing(seconds)
        self._idle_seconds = (
            min(4 * max(self._idle_seconds, pause / 2, 0.5), _MAX_IDLE_SECONDS) * is_resting
        )
        self._pause_seconds = pause
        self.due_seconds = seconds + max(pause, self._idle_seconds) - _TICK_SLACK_SECONDS

    def _bring_forward(self, pause_seconds: float) -> None:
        if self._readings:
            due = self._read_at + pause_seconds - _TICK_SLACK_SECONDS
            self.due_seconds = min(self.due_seconds, due)
