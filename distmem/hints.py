"""Optional hints from inside a watched process. Cheap, and harmless when no monitor runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from distmem.errors import DistmemError


def probe_module(name: str) -> Any:
    """From the probe that `distmem run` has loaded into this process, if it has."""
    package = "_distmem_probe" if "_distmem_probe" in sys.modules else "distmem.probe"
    return importlib.import_module(f"{package}.{name}")


_told = probe_module("told")


def track_parameters(params: object) -> None:
    """Notes the size of a pytree of arrays, or of a module's parameters. Keeps no reference."""
    try:
        size = probe_module("parameters").measure(params)
    except Exception:  # A module that is not built yet may raise when asked for its variables.
        size = [0, 0]
    if size[0]:
        _told.tell(**{"parameters of hint": size})
    else:
        _told.tell(empty_hint=type(params).__name__)


def count(event: str, times: int = 1) -> None:
    """Counts an event to relate growth to, such as "step"."""
    _told.numbers[_told.place(_told.COUNT, event)] += float(times)


def track_buffer(name: str, size: Callable[[], int], capacity: int) -> None:
    """Declares a buffer that holds `size()` items now, and `capacity` items at most.

    Under a monitor this starts a thread, which calls `size` twice a second and keeps it until
    `name` is used again.
    """
    if not callable(size):
        raise DistmemError("track_buffer's size must be a function, such as lambda: len(buffer)")
    if not capacity > 0:
        raise DistmemError(f"track_buffer's capacity must be above 0, not {capacity!r}")
    probe_module("buffers").track(str(name), size, int(capacity))
