"""Where paths start: things that a user can find by name. The most lasting come first."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Collection
from typing import NamedTuple

from distmem.reader.cpython.frames import ITERATOR, Frame, Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.objects import Slot
from distmem.reader.memory import Unreadable

OWN_MODULES = ("_distmem_probe", "distmem.")
_MAX_GROUPS = 100


class Call(NamedTuple):
    node: str  # Such as `learner/0: `, where several Launchpad nodes share the process.
    frame: Frame

    @property
    def name(self) -> str:
        return f"{self.node}{self.frame.code.name}()"


class Roots:
    def __init__(self, interpreter: Interpreter, frames: Frames, threads: list[int]) -> None:
        self._interpreter, self._objects, self._frames = interpreter, interpreter.objects, frames
        self._threads = threads

    @functools.cached_property
    def stacks(self) -> dict[int, list[Frame]]:
        return {thread: self._frames.stack(thread) for thread in self._threads}

    @functools.cached_property
    def modules(self) -> dict[str, int]:
        return self._interpreter.modules()

    @functools.cached_property
    def users_modules(self) -> dict[str, int]:
        found, libraries = {}, set()
        for name, module in sorted(self.modules.items()):  # Each package before its modules.
            if name.rpartition(".")[0] in libraries:
                libraries.add(name)
            elif self._interpreter.is_users(file := self._interpreter.file_of(module)):
                found[name] = module
            elif file:
                libraries.add(name)
        return {"__main__": self.modules.get("__main__", 0), **found}

    @functools.cached_property
    def calls(self) -> list[Call]:
        """Outermost first. Launchpad's main thread holds every node, so it comes last."""
        nodes = {thread: self._node_of(stack) for thread, stack in self.stacks.items()}
        is_shared = len(set(nodes.values()) - {""}) > 1
        return [
            Call(f"{nodes[thread]}: " if is_shared and nodes[thread] else "", frame)
            for thread in sorted(nodes, key=lambda thread: not nodes[thread])
            for frame in reversed(self.stacks[thread])
        ]

    @functools.cached_property
    def users_namespaces(self) -> dict[int, str]:
        """Each with the prefix of its names. A pickled function brings globals of its own."""
        spaces = self._running_namespaces
        for module in self.users_modules.values():
            with contextlib.suppress(Unreadable):
                spaces.append(self._objects.namespace(module))
        return self._prefixes(spaces)

    @property
    def _running_namespaces(self) -> list[int]:
        return [
            c.frame.globals for c in self.calls if self._interpreter.is_users(c.frame.code.file)
        ]

    def _prefixes(self, spaces: list[int]) -> dict[int, str]:
        found = {}
        for space in dict.fromkeys(spaces):
            with contextlib.suppress(Unreadable):
                found[space] = self.prefix_of(space)
        return found

    def prefix_of(self, space: int) -> str:
        name = self._objects.get(space, "__name__")
        text = self._objects.text(name) if name else ""
        return "" if text in ("", "__main__", "__mp_main__") else f"{text}."

    def is_users_class(self, address: int) -> bool:
        with contextlib.suppress(Unreadable):
            return (
                self._objects.text(self._objects.attribute(address, "__module__"))
                in self.users_modules
            )
        return False

    def of_the_job(self) -> list[list[Slot]]:
        """Groups of roots. A path from an earlier group is preferred, even if it is longer."""
        groups = [self.instances()]
        by_name: dict[str, list[Call]] = collections.defaultdict(list)  # Over all threads.
        for call in sorted(
            self.calls, key=lambda c: not self._interpreter.is_users(c.frame.code.file)
        ):
            by_name[call.name if call.name in by_name or len(by_name) < _MAX_GROUPS else ""].append(
                call
            )
        groups += map(self.variables, by_name.values())  # At once, before those calls return.
        groups.insert(
            1, [r for pair in self.users_namespaces.items() for r in self._globals(*pair)]
        )
        loops = [slot for group in groups for slot in group if slot.name.endswith(ITERATOR)]
        return [*([s for s in group if not s.name.endswith(ITERATOR)] for group in groups), loops]

    def of_the_user(self, is_thorough: bool = True) -> list[Slot]:
        """The most lasting first. Unless thorough, only the globals of code that is running."""
        calls = [call for call in self.calls if self._interpreter.is_users(call.frame.code.file)]
        spaces = self.users_namespaces if is_thorough else self._prefixes(self._running_namespaces)
        named = [slot for pair in spaces.items() for slot in self._globals(*pair)]
        return [*self.instances(is_thorough), *named, *self.variables(calls)]

    def of_libraries(self) -> list[Slot]:
        """Modules."""
        return [Slot(*e) for e in self.modules.items() if e[0] and not e[0].startswith(OWN_MODULES)]

    def variables(self, calls: Collection[Call]) -> list[Slot]:
        found = []
        for call in calls:
            with contextlib.suppress(Unreadable):
                held = self._frames.variables(call.frame)
                found += [slot._replace(name=f"{call.name}.{slot.name}") for slot in held]
        return found

    def instances(self, is_thorough: bool = True) -> list[Slot]:
        """A Launchpad node's and a Ray actor's."""
        found = []
        for call in self.calls:
            code = call.frame.code
            if code.name == "run" and "/launchpad/nodes/" in code.file:
                held = (slot for slot in self.variables([call]) if slot.name.endswith(".instance"))
                found += [Slot(call.node + "self", slot.value) for slot in held]
        if not is_thorough and not any("/ray/" in call.frame.code.file for call in self.calls[:2]):
            return found
        with contextlib.suppress(Unreadable):
            worker = self.modules.get("ray._private.worker", 0)
            if actors := self._objects.attribute(worker, "global_worker", "actors"):
                found += [Slot("self", actor) for _, actor in self._objects.entries(actors)]
        return found

    def _globals(self, space: int, prefix: str) -> list[Slot]:
        with contextlib.suppress(Unreadable):
            named = (slot for slot in self._objects.slots(space) if slot.name[:2] not in ("", "__"))
            return [slot._replace(name=prefix + slot.name) for slot in named]
        return []

    def _node_of(self, stack: list[Frame]) -> str:
        """From the wrapper that add_monitor puts around a node's function."""
        for frame in stack:
            if frame.code.name == "__call__" and frame.code.file.endswith("distmem/launchpad.py"):
                with contextlib.suppress(Unreadable):
                    wrapper = self._frames.values(frame).get("self", 0)
                    return self._objects.text(self._objects.attribute(wrapper, "name"))
        return ""
