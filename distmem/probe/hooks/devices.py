"""Bytes in use inside a framework's pool on an accelerator, which the driver cannot see.

Asking takes the probe's thread. That starts only once the job has started such a backend itself.
"""

from __future__ import annotations

import os
import sys

from .. import errands, told

_CONTAINERS = 100  # That one round of statistics allocates, at the most.
_owner_pid = 0  # A fork must not touch its parent's backend.


def install(module: str) -> None:
    if module == "torch":
        sys.modules["torch"].cuda._lazy_call(_start)
    elif monitoring := sys.modules.get("jax._src.monitoring"):
        monitoring.register_event_duration_secs_listener(_on_jax_event)


def _start() -> None:
    global _owner_pid
    _owner_pid = os.getpid()
    errands.add(_measure)


def _on_jax_event(*_: object, **__: object) -> None:
    if not _owner_pid and set(_jax_backends()) - {"cpu", "interpreter"}:
        _start()


def _jax_backends() -> dict[str, object]:
    """jax.devices() would start a backend, so only those that already run are asked."""
    return dict(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", ()))


def _measure() -> bool:
    if os.getpid() != _owner_pid:
        return True
    if errands.may_allocate(_CONTAINERS):
        for name, value in figures().items():
            told.numbers[told.place(told.DEVICE, name)] = value
    return False


def figures() -> dict[str, float]:
    used, kept, rooms = [], [], []
    for platform, backend in _jax_backends().items():
        for device in backend.local_devices() if platform != "cpu" else ():  # type: ignore[attr-defined]
            if stats := device.memory_stats():
                used.append(stats["bytes_in_use"])
                rooms += [stats["bytes_limit"] - used[-1]] if stats.get("bytes_limit") else []
    cuda = sys.modules.get("torch.cuda")
    for index in range(cuda.device_count()) if cuda and cuda.is_initialized() else ():
        # The allocator's own books: reading them makes no context on the device.
        stats = cuda and cuda.memory_stats_as_nested_dict(index)
        if stats and stats["allocated_bytes"]["all"]["current"]:
            used.append(stats["allocated_bytes"]["all"]["current"])
            kept.append(stats["reserved_bytes"]["all"]["current"] - used[-1])
    parts = ("device", sum, used), ("device_kept", sum, kept), ("device_room", min, rooms)
    return {name: combine(values) for name, combine, values in parts if values}  # type: ignore[operator]
