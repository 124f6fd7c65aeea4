"""GPU memory from outside, through NVML, which makes no CUDA context."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any

from distmem.collection.processes.process import Process

_READ_SECONDS = 2.0  # NVML's calls take milliseconds, and pools change in large steps.
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # A constant of the kernel.


class Gpus:
    def __init__(self) -> None:
        self._cards: list[Any] = []
        self._read_at = -math.inf
        if not os.path.exists("/proc/driver/nvidia"):
            return
        import pynvml

        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._cards = [
                pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())
            ]
        except pynvml.NVMLError:
            return

    def read(self, processes: Iterable[Process], seconds: float) -> list[Process]:
        """Updates the processes that use a card, and returns them."""
        if not self._cards or seconds - self._read_at < _READ_SECONDS:
            return []
        self._read_at = seconds
        used: dict[int, float] = {}
        room: dict[int, float] = {}
        for card in self._cards:
            try:
                free = self._nvml.nvmlDeviceGetMemoryInfo(card).free
                users = self._nvml.nvmlDeviceGetComputeRunningProcesses(card)
            except self._nvml.NVMLError:
                continue
            for user in users:
                used[user.pid] = used.get(user.pid, 0) + (user.usedGpuMemory or 0)
                room[user.pid] = min(room.get(user.pid, math.inf), free)
        changed = [p for p in processes if (p.pid in used and _uses_a_card(p.pid)) or p.gpu > 0]
        for process in changed:
            process.gpu, process.gpu_room = (
                used.get(process.pid, 0),
                room.get(process.pid, math.nan),
            )
        return changed


def _uses_a_card(pid: int) -> bool:
    """In a container NVML may give the host's pids, and one of ours can match by chance."""
    try:
        if os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE:
            return True
        with os.scandir(f"/proc/{pid}/fd") as entries:
            return any(os.readlink(entry.path).startswith("/dev/nvidia") for entry in entries)
    except OSError:
        return False
