"""Takes readings of one Python process: its allocators' books, its counters and its buffers."""

from __future__ import annotations

import contextlib
import math
import re
from typing import Any

import msgspec

from distmem.collection.nodes import Facts, Gauge
from distmem.collection.readings import told as told_module
from distmem.collection.readings.compiling import Compiling
from distmem.collection.readings.rows import Reading
from distmem.collection.readings.segments import Segments
from distmem.collection.readings.steps import Steps
from distmem.collection.readings.told import Told
from distmem.probe import told
from distmem.reader.cpp import Classes
from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.heap.follow import Follower
from distmem.reader.libraries import names, reverb, reverb_items, shared_memory
from distmem.reader.malloc.glibc import Glibc
from distmem.reader.malloc.pymalloc import Arenas
from distmem.reader.memory import PAGE_BYTES, Memory, Unreadable
from distmem.reader.models import training
from distmem.reader.records import Model, Snapshot, Table

_OTHER_ALLOCATORS = re.compile(r"/lib(tcmalloc|jemalloc|mimalloc)")
_THOROUGH_READINGS = 16
_EARLY_READINGS = 90


class Meter:
    def __init__(self, memory: Memory) -> None:
        """Raises Unreadable, and then leaves `memory` open."""
        self.memory, self.interpreter = memory, Interpreter(memory)
        self._objects = self.interpreter.objects
        self._arenas, self._malloc = Arenas(self.interpreter), None  # type: Arenas, Glibc | None
        others = (_OTHER_ALLOCATORS.search(mapping.path) for mapping in memory.mappings)
        self._allocator = next((match[1] for match in others if match), None)
        if not self._allocator and not self.interpreter.layout.is_free_threaded:
            with contextlib.suppress(Unreadable):
                self._malloc, self._allocator = Glibc(memory), "glibc"
        self._environment = names.Environment(self._objects)
        self._modules: dict[str, int] = {}
        self.module_count = self._readings = self.small_object_bytes = 0
        self._told: Told | None = None
        self._compiling: Compiling | None = None
        self._tables: dict[str, tuple[Table, reverb.Fields]] = {}
        self._arrays: list[tuple[int, int]] = []
        self._hinted_events: list[str] = []
        self._read_at: float | None = None
        self._warmup_seconds = 0.0
        self._tracked: set[int] = set()
        self._model: Model | None = None
        self.steps = Steps(self._objects)
        self.segments = Segments()
        self.has_new_facts = True
        self.used_tables: set[str] = set()

    def learn(self, snapshot: Snapshot) -> None:
        """What only a walk can find, and each reading can then follow."""
        self._arrays, classes = snapshot.arrays, Classes(self.memory)
        if snapshot.model:
            self._model, self.has_new_facts = snapshot.model, True
            self.steps.learn(snapshot.model)
        for table in snapshot.tables:
            name = table.title
            with contextlib.suppress(Unreadable):
                if name not in self._tables or self._tables[name][0].address != table.address:
                    self._tables[name] = table, reverb.locate(classes, table)

    def read(
        self, seconds: float, gauges: list[Gauge], is_growing: bool, is_suspect: bool
    ) -> Reading:
        """Lacks `anonymous` and `writable`, and `live` too if the allocator's books are closed."""
        self._readings += 1
        self.memory.refresh(is_thorough=not self._readings % _THOROUGH_READINGS)
        reading = Reading({}, {}, {})
        is_warming = self._notice_imports() or (is_growing and self._is_loading_a_library())
        if self._compiling:
            is_warming |= self._compiling.is_warming_up(is_growing)
            if self._compiling.repeats:
                reading.events["compile"] = self._compiling.repeats
        if is_warming and self._read_at is not None:
            self._warmup_seconds += seconds - self._read_at
        self._read_at, reading.figures["warmup_seconds"] = seconds, self._warmup_seconds
        self._follow(gauges, reading)
        self._read_tables(reading)
        if self._told:
            self._read_told(self._told, reading)
        self.steps.add_to(reading, seconds)
        reading.figures.update(self.segments.figures())
        small, spare = self._arenas.used_and_kept()
        reading.figures["small_objects"] = self.small_object_bytes = small
        if self._malloc:
            used, kept = self._malloc.used_and_kept(is_urgent=is_suspect)
            reading.figures.update(live=used + small, kept=kept + spare)
        return reading

    @property
    def may_train(self) -> bool:
        return any(name in self._modules for name in training.LIBRARIES)

    def hinted_items(self) -> dict[str, int]:
        sizes = self._told.read().get(told.ITEMS, {}) if self._told else {}
        return {name: int(items) for name, items in sizes.items() if items >= 0}

    def newly_tracked(self) -> list[str]:
        """In multiprocessing's tracker: the segments that it has been told of since last time."""
        before, self._tracked = self._tracked, shared_memory.tracked(self.interpreter)
        return list(map(self._objects.text, self._tracked - before))

    def has_made(self, segments: list[str]) -> bool:
        return shared_memory.USER in self._modules and shared_memory.remembers(
            self.memory, self._arenas.spans(), segments
        )

    def untouched_bytes(self) -> int:
        """Of the largest arrays: allocated, and yet to be resident."""
        return sum(self.memory.residency(*array).count(0) for array in self._arrays) * PAGE_BYTES

    def facts(self) -> Facts:
        self.has_new_facts = False
        environment = self._environment.read(self._modules)
        given = self._told.facts if self._told else {}
        model = self._model
        sizes: dict[str, Any] = {  # Most telling first.
            "distmem.track_parameters": given.get("parameters of hint"),
            model.source if model else "": model and (model.count, model.bytes),
            "Acme's get_variables": given.get("parameters of get_variables"),
        }
        source = next((name for name in sizes if sizes[name]), None)
        count, size = sizes[source] if source else (None, None)
        facts: dict[str, object] = {
            **{
                name: given[name]
                for name in ("actor", "buffer_words", "empty_hint")
                if name in given
            },
            "allocator": self._allocator,
            "role": names.role(self._objects, self._modules),
            "rank": names.rank(environment),
            "rendezvous": names.rendezvous(environment),
            "parameter_count": count,
            "parameter_bytes": size,
            "parameter_source": source,
            "hinted_events": self._hinted_events,
        }
        try:
            return msgspec.convert(facts, Facts)
        except msgspec.ValidationError:
            raise Unreadable from None

    def _notice_imports(self) -> bool:
        before, count = self.module_count, self._objects.length(self.interpreter.module_table)
        if count != before:
            self._modules, self.module_count = self.interpreter.modules(), count
            if "jax" in self._modules:
                self._compiling = self._compiling or Compiling(self.interpreter)
                self._compiling.find_class(self._modules)
        module = self._modules.get(told_module.MODULES[0]) or self._modules.get(
            told_module.MODULES[1]
        )
        if module and not self._told:
            with contextlib.suppress(Unreadable):
                self._told = Told(self._objects, module)
        return count > before > 0

    def _is_loading_a_library(self) -> bool:
        """On a slow disk one extension can take half a minute, with no new module meanwhile."""
        with contextlib.suppress(Unreadable):
            for thread in self.interpreter.threads()[: self._readings < _EARLY_READINGS]:
                innermost = Frames(self._objects).stack(thread)[:1]
                return any("importlib._bootstrap" in frame.code.file for frame in innermost)
        return False

    def _follow(self, gauges: list[Gauge], reading: Reading) -> None:
        if not any(gauge.labels for gauge in gauges):
            return
        follower = Follower(self.interpreter, Frames(self._objects))
        counted: set[int] = set()  # A loop's variable is a second path to one of the containers.
        for gauge in gauges:
            with contextlib.suppress(Unreadable):
                fills = []
                for labels in gauge.paths:
                    found = follower.find(labels)
                    fills += [(follower.fill(a), w) for a, w in found.items() if a not in counted]
                    counted.update(found)
                if fills := [(fill, weight) for fill, weight in fills if fill.length >= 0]:
                    reading.gauges[gauge.name] = (
                        round(sum(fill.length * weight for fill, weight in fills)),
                        round(sum(fill.capacity * weight for fill, weight in fills)),
                    )

    def _read_tables(self, reading: Reading) -> None:
        for name, (table, fields) in self._tables.items():
            with contextlib.suppress(Unreadable):
                items, capacity, inserts = reverb.read(self.memory, table, fields)
                reading.gauges[name] = items, capacity
                self.used_tables.update([name] * (items >= reverb_items.MIN_ITEMS))
                reading.events["insert"] = reading.events.get("insert", 0) + inserts

    def _read_told(self, source: Told, reading: Reading) -> None:
        facts, numbers = source.facts, source.read()
        self.has_new_facts |= source.facts is not facts
        events = dict(numbers.get(told.COUNT, {}))
        self._hinted_events = list(events)
        for key, calls in numbers.get(told.CALLS, {}).items():
            event = key.partition(" ")[0]  # Each class that passes a call on counts it.
            if event not in self._hinted_events:
                events[event] = max(events.get(event, 0), calls)
        reading.events = {**events, **reading.events, **events}
        for name, items in numbers.get(told.ITEMS, {}).items():
            capacity = numbers.get(told.CAPACITY, {}).get(name, 0)
            reading.gauges.setdefault(name, (items if items >= 0 else math.nan, capacity))
        reading.figures.update(numbers.get(told.DEVICE, {}))
        self.segments.add(source.new_segments())
