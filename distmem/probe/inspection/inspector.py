"""Carries out the monitor's commands: look, gauge and trace."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from time import monotonic
from typing import Any

from .. import hints
from . import garbage, native, paths, roots
from .census import Census
from .objects import Layouts
from .origins import is_users
from .pace import Pace
from .suspects import Suspects
from .trace import Tracer


class Inspector:
    def __init__(self, between_slices: Callable[[], None]) -> None:
        self._between_slices = between_slices
        self._gauges: dict[str, list[list[str]]] = {}
        self._tracer, self._suspects = Tracer(), Suspects()

    def obey(self, command: dict[str, Any]) -> dict[str, Any] | None:
        pace = Pace(self._between_slices)
        if command["type"] == "Gauge":
            self._gauges = command["paths"]
            return None
        if command["type"] == "Trace":
            started = monotonic()
            site = self._tracer.site(command["labels"], command["seconds"], pace)
            has_capture = bool(command["capture"]) and native.capture(command["capture"], pace)
            return {
                "type": "Site",
                "site": site,
                "seconds": monotonic() - started,
                "has_capture": has_capture,
            }
        return _look(command["deep"], self._suspects, pace)

    def amend(self, reading: dict[str, Any]) -> None:
        """Adds the length and capacity of each container that the monitor follows."""
        if not self._gauges:
            return
        layouts = Layouts()
        names = [name for name, members in self._gauges.items() for _ in members]
        wanted = [labels for members in self._gauges.values() for labels in members]
        counted: set[int] = set()  # A loop's variable is a second path to one of the containers.
        lengths: defaultdict[str, float] = defaultdict(float)
        capacities: defaultdict[str, float] = defaultdict(float)
        try:
            for name, found in zip(names, paths.follow(wanted, layouts)):
                for value, weight in found:
                    if id(value) not in counted:
                        counted.add(id(value))
                        length, capacity = layouts.of(value).fill(value)
                        lengths[name] += max(length, 0) * weight
                        capacities[name] += capacity * weight
        except Exception:  # A container changed as we read it.
            return
        for name, total in lengths.items():
            reading["gauges"][name] = round(total), round(capacities[name])

    def abandon(self) -> None:
        """In a forked child, where our thread no longer exists to end a trace."""
        self._tracer.stop()


def _look(deep: bool, suspects: Suspects, pace: Pace) -> dict[str, Any]:
    look: dict[str, Any] = {"type": "Look", "clock": monotonic(), "deep": deep}
    census = Census(pace)
    before = hints.sizes()
    try:
        suspects.count_instances(pace)
        for group in roots.of_the_job():
            census.walk(group)
        census.in_libraries = deep
        for group in roots.of_libraries() if deep else ():
            census.walk(group)
    except Exception:  # Out of budget, or the job changed something as we read it.
        look.update(partial=True, ran_out=not census.in_libraries)
    if deep:
        pace.extend()
        unreached = garbage.Unreached(census, pace)
        with contextlib.suppress(Exception):
            look["cycles"] = unreached.count(suspects)
        if "cycles" not in look:
            look.update(partial=True, ran_out=True)
        elif not unreached.is_whole:
            look["partial"] = True
    after = hints.sizes()
    look["hinted"] = {name: sorted([before[name], after[name]]) for name in before if name in after}
    look.update(paths=census.report(), cpu_seconds=pace.cpu_seconds, thread_site=_thread_site())
    return look


def _thread_site() -> str | None:
    """Where most threads are, in the user's code if they are in it."""
    sites: Counter[str] = Counter()
    for top in roots.other_threads().values():
        frame: Any = top
        while frame and not is_users(frame.f_code.co_filename):
            frame = frame.f_back
        frame = frame or top
        sites[f"{frame.f_code.co_filename}:{frame.f_lineno}"] += 1
    site, threads = max(sites.items(), key=lambda entry: entry[1], default=("", 0))
    return site if threads > 2 else None
