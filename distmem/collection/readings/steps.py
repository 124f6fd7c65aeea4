"""Training steps so far, from a number in the job that may start again or go away."""

from __future__ import annotations

from distmem.collection.readings.rows import Reading
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable
from distmem.reader.models import steps
from distmem.reader.records import Counter, Model

EVENT = "step"
_STILL_SECONDS = 10.0  # A count that stands for so long may belong to a call that has returned.
_MAX_PER_SECOND = 1e6  # A larger jump is of another number that has taken its place.
_MIN_READINGS_PER_ROUND = 4  # With fewer, whole epochs could pass between two readings.


class Steps:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._counter: Counter | None = None
        self._value: int | None = None
        self._per_second = 0.0  # As last seen. It stands in where the count starts again.
        self._total = self._read_at = self._moved_at = 0.0
        self._readings = self._rounds = 0
        self._is_known = self._has_own = False

    def is_wanted(self, seconds: float) -> bool:
        """Whether a census should look for the count."""
        is_counting = self._counter and seconds - self._moved_at < _STILL_SECONDS
        return not self._has_own and not (is_counting and self._is_trusted)

    def learn(self, model: Model) -> None:
        if model.counter and model.counter != self._counter:
            self._counter, self._value, self._readings, self._rounds = model.counter, None, 0, 0
        self._per_second = model.steps_per_second or self._per_second * bool(model.counter)

    def add_to(self, reading: Reading, seconds: float) -> None:
        """Unless a hint or a hook counts the steps."""
        self._has_own = any(event.endswith(EVENT) for event in reading.events)
        waited, self._read_at = seconds - self._read_at, seconds
        if self._has_own:
            return
        gain = self._gain(waited) if self._counter else self._per_second * waited
        self._total += gain * self._is_known
        self._is_known |= gain > 0
        self._moved_at = seconds if gain else self._moved_at
        if self._is_known:
            reading.events[EVENT] = self._total

    @property
    def _is_trusted(self) -> bool:
        return self._rounds < 2 or self._readings >= _MIN_READINGS_PER_ROUND * self._rounds

    def _gain(self, waited: float) -> float:
        assert self._counter
        before = self._value
        try:
            self._value = steps.read(self._objects, self._counter)
        except Unreadable:
            self._value = None
        if before is None or self._value is None or self._value == before:
            return 0
        gain, self._readings = self._value - before, self._readings + 1
        self._rounds += gain < 0
        if not 0 < gain < _MAX_PER_SECOND * waited or not self._is_trusted:
            return self._per_second * waited
        if not self._rounds or not self._per_second or gain > self._per_second * waited / 2:
            self._per_second += (gain / waited - self._per_second) / (4 if self._per_second else 1)
        return gain
