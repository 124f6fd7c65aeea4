"""What a Python process calls itself: its role and its rank."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable

_RANK_VARIABLES = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_RENDEZVOUS_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")
_RUN_VARIABLE = "TORCHELASTIC_RUN_ID"
_WANTED = {name.encode() for name in (*_RANK_VARIABLES, *_RENDEZVOUS_VARIABLES, _RUN_VARIABLE)}
_RAY_WORKER_MODE = 1


def rank(environment: Mapping[str, str]) -> int | None:
    values = (environment.get(name, "") for name in _RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)


def rendezvous(environment: Mapping[str, str]) -> int | None:
    """A digest that all ranks of one torch.distributed job share, whatever their host."""
    parts = [environment.get(name) for name in _RENDEZVOUS_VARIABLES]
    if None in parts or "RANK" not in environment:
        return None
    text = repr([*parts, environment.get(_RUN_VARIABLE)])
    return int.from_bytes(text.encode(), "big") % (2**31 - 1)


class Environment:
    """The few variables that name a rank, from os.environ, since a job may set them itself."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._entries: list[tuple[int, int]] = []
        self._values: dict[str, str] = {}

    def read(self, modules: Mapping[str, int]) -> dict[str, str]:
        objects = self._objects
        data = objects.attribute(modules.get("os", 0), "environ", "_data")  # One read may be torn.
        entries = objects.entries(data) if data else []
        if entries != self._entries:
            named = ((objects.binary(key), value) for key, value in entries)
            self._values = {
                name.decode(): objects.binary(value).decode(errors="replace")
                for name, value in named
                if name in _WANTED
            }
            self._entries = entries
        return self._values


def role(objects: Objects, modules: Mapping[str, int]) -> str | None:
    """What a library calls this process. None leaves it its script's name."""

    def find(module: str, *names: str) -> object:
        with contextlib.suppress(Unreadable):
            found = objects.attribute(modules.get(module, 0), *names)
            return objects.plain(found) if found else None
        return None

    if find("ray._private.worker", "global_worker", "mode") == _RAY_WORKER_MODE:
        return "ray-worker"
    if (worker := find("torch.utils.data._utils.worker", "_worker_info", "id")) is not None:
        return f"DataLoader-worker/{worker}"
    if find("multiprocessing.process", "_parent_process", "_pid") is not None:
        name = find("multiprocessing.process", "_current_process", "_name")
        return name if isinstance(name, str) else None
    return None
