"""Ray: which actor a worker runs. Its name is in Ray's core, and only the worker can ask."""

from __future__ import annotations

import sys

from .. import told

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(module: str) -> None:
    worker = sys.modules[module].global_worker

    class Actors(dict):  # type: ignore[type-arg]
        def __setitem__(self, actor_id: Any, instance: object) -> None:
            super().__setitem__(actor_id, instance)
            kind = type(instance).__name__
            try:
                if instance is not None and kind != "TemporaryActor":
                    told.tell(actor={"id": actor_id.hex(), "kind": kind, "name": worker.actor_name})
            except Exception:
                return

    if type(worker.actors) is dict:
        worker.actors = Actors(worker.actors)
