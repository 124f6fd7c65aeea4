"""JAX: compiles, array sizes, and device memory in use inside the preallocated pool."""

from __future__ import annotations

import math
import os
import sys

from .base import Framework, module_of, name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# Initialising a model compiles each primitive once for every layer's shape.
FIRST_COMPILES = 24
_FADING, _FADED = 0.7, 0.1  # At each reading: one compile is forgotten after seven.
_MAX_FUNCTIONS = 2000
_COMPILING = {  # JAX's own functions, from 0.2 on.
    *("backend_compile", "backend_compile_and_load", "compile_or_get_cached"),
    *("jaxpr_subcomp", "trace_to_jaxpr_dynamic", "trace_to_jaxpr_final"),
}
_ARRAYS = ("ArrayImpl", "DeviceArray", "_DeviceArray", "ShardedDeviceArray", "_ShardedDeviceArray")


class Jax(Framework):
    module = "jax"
    header_bytes = 2000

    def __init__(self) -> None:
        self._directory = os.path.dirname(sys.modules["jax"].__file__ or "") + os.sep
        self._compiles: dict[tuple[str, str], int] = {}  # By function and calling line.
        self._first = self._repeated = 0.0
        self._has_compiled = False
        self._repeats = 0
        self._busiest: tuple[str, str] | None = None
        self._changing: list[str] = []
        self._arguments: dict[str, int] = {}
        monitoring = sys.modules.get("jax._src.monitoring")
        if monitoring:
            monitoring.register_event_duration_secs_listener(self._on_duration)

    def read(self, reading: dict[str, Any], facts: dict[str, Any]) -> None:
        if self._busiest:
            reading["events"]["compile"] = self._repeats
            function, site = self._busiest
            facts["recompiled"] = {"function": function, "site": site, "changing": self._changing}
        # jax.devices() would start a backend, so ask only those that already run.
        bridge = sys.modules.get("jax._src.xla_bridge")
        for platform, backend in list(getattr(bridge, "_backends", {}).items()):
            for device in backend.local_devices() if platform != "cpu" else ():
                stats = device.memory_stats() or {}
                reading["device"] = reading.get("device", 0) + stats.get("bytes_in_use", 0)
                if stats.get("bytes_limit"):
                    room = stats["bytes_limit"] - stats["bytes_in_use"]
                    reading["device_room"] = min(room, reading.get("device_room", room))

    def is_warming_up(self) -> bool:
        """Whenever JAX compiles, unless of late it has mostly compiled the same thing again."""
        has_compiled, self._has_compiled = self._has_compiled, False
        self._first *= _FADING
        self._repeated *= _FADING
        if self._repeated > max(self._first, _FADED):
            return False
        return has_compiled or any(map(self._is_compiling, sys._current_frames().values()))

    def is_array(self, kind: type) -> bool:
        return name_of(kind) in _ARRAYS and (module_of(kind) or "jax").startswith("jax")

    def storage(self, array: Any) -> tuple[int, int]:
        deleted = hasattr(array, "is_deleted") and array.is_deleted()
        return 0, 0 if deleted else math.prod(array.shape) * array.dtype.itemsize

    def describe(self, array: Any) -> str:
        return f"jax.Array {array.dtype}{list(array.shape)}"

    def _is_compiling(self, frame: FrameType | None) -> bool:
        while frame:
            code = frame.f_code
            if code.co_name in _COMPILING and code.co_filename.startswith(self._directory):
                return True
            frame = frame.f_back
        return False

    def _on_duration(self, event: str, seconds: float, **details: Any) -> None:
        try:
            if event.endswith("backend_compile_duration"):
                self._on_compile(sys._getframe(1), details.get("fun_name"))
        except Exception:  # This runs in the job's own thread.
            return

    def _on_compile(self, frame: FrameType, function: str | None) -> None:
        entry = frame  # The outermost of JAX's frames, which has the call's arguments.
        while frame.f_back and (
            frame.f_code.co_filename.startswith(self._directory)
            or frame.f_code.co_filename.endswith("contextlib.py")
        ):
            if function is None and "fun_name" in frame.f_code.co_varnames:
                function = frame.f_locals.get("fun_name")
            if frame.f_code.co_name == "cache_miss":
                entry = frame
            frame = frame.f_back
        key = str(function or "a function"), f"{frame.f_code.co_filename}:{frame.f_lineno}"
        if key not in self._compiles and len(self._compiles) >= _MAX_FUNCTIONS:
            key = "many functions", key[1] if self._busiest is None else self._busiest[1]
        self._compiles[key] = times = self._compiles.get(key, 0) + 1
        self._has_compiled = True
        if times <= FIRST_COMPILES:
            self._first += 1
            return
        self._repeated += 1
        self._repeats += 1
        if self._busiest is None or times >= self._compiles[self._busiest]:
            self._busiest = key
            self._compare_arguments(entry.f_locals)

    def _compare_arguments(self, call: Any) -> None:
        """Keeps digests only: of each array's shape, and of each plain value."""
        code = getattr(call.get("fun"), "__code__", None)
        if code is None:
            return
        given = {**dict(zip(code.co_varnames, call["args"][: code.co_argcount])), **call["kwargs"]}
        info = call.get("jit_info")
        static = call.get("static_argnames") or getattr(info, "static_argnames", None) or ()
        digests = {}
        for name, value in given.items():
            kind = type(value)
            if self.is_array(kind) or name_of(kind) == "ndarray":
                digests[f"the shape of {name}"] = hash(value.shape)
            elif name in static:
                plain = kind in (int, float, str, bool)
                digests[f"static argument {name}"] = hash(value) if plain else id(value)
        last, self._arguments = self._arguments, digests
        self._changing = [
            name for name in digests if last.get(name, digests[name]) != digests[name]
        ]
