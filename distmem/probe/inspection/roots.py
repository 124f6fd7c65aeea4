"""Where paths start: things that a user can find by name. The most lasting come first."""

from __future__ import annotations

import _thread
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from types import FrameType

from .. import frameworks, hints
from . import frames
from .origins import is_users, namespace

Root = tuple[str, object]
_MAX_ALIKE_THREADS = 256  # Reading a call's variables takes a look at every thread.


def of_the_job(labels: Collection[str] = ()) -> Iterator[Iterator[Root]]:
    """Groups of roots. A path from an earlier group is preferred, even if it is longer.

    With `labels`, calls that can have none of them are left out.
    """
    calls = _calls()
    yield _node_instances(calls)
    yield (root for framework in frameworks.active() for root in framework.roots())
    yield _users_globals(calls)
    # runpy and exec hold these very dicts, and a variable bound since must keep its plain name.
    spaces = {id(call.globals) for call in calls}
    wanted = _owners(labels)
    by_name: dict[str, list[_Call]] = {}  # One function's calls, in whichever thread.
    for call in sorted(calls, key=lambda call: not is_users(call.code.co_filename)):
        if not wanted or call.name in wanted:
            by_name.setdefault(call.name, []).append(call)
    for alike in by_name.values():
        yield (
            (f"{call.name}.{name}", value)
            for call in alike
            for name, value in call.variables()
            if id(value) not in spaces
        )


def of_libraries(labels: Collection[str] | None = None) -> Iterator[Iterator[Root]]:
    """With `labels`, modules that can have none of them are left out."""
    modules = sys.modules.copy()
    for name in modules if labels is None else _owners(labels) & modules.keys():
        if type(name) is str and not name.startswith(("_distmem_probe", "distmem.")):
            yield _globals(name + ".", namespace(modules[name]))


def _owners(labels: Collection[str]) -> set[str]:
    return {label.rpartition(".")[0] for label in labels}


def other_threads() -> dict[int, FrameType]:
    """Their innermost frames. Our own would make a cycle, and so outlive the look."""
    tops = sys._current_frames()
    del tops[_thread.get_ident()]
    return tops


class _Call:
    """Where a frame is. Holding the frame itself would keep its variables after it returns."""

    __slots__ = ("_depth", "_thread", "code", "globals", "node")

    def __init__(self, node: str, thread: int, depth: int, frame: FrameType) -> None:
        self.node, self._thread, self._depth = node, thread, depth
        self.code, self.globals = frame.f_code, frame.f_globals

    @property
    def name(self) -> str:
        return f"{self.node}{self.code.co_name}()"

    def variables(self) -> Iterator[Root]:
        """Yields nothing if the call has ended."""
        found = _stack(other_threads().get(self._thread))[self._depth : self._depth + 1]
        if found and found[0].f_code is self.code:
            yield from frames.variables(found[0])


def _stack(frame: FrameType | None) -> list[FrameType]:
    """Outermost first."""
    stack = []
    while frame:
        stack.append(frame)
        frame = frame.f_back
    return stack[::-1]


def _calls() -> list[_Call]:
    """Every other thread's, each with its node if nodes share us."""
    found = []
    nodes = hints.nodes.copy()
    alike: Counter[int] = Counter()
    for thread, top in sorted(other_threads().items()):
        stack = _stack(top)
        kind = hash(tuple([id(frame.f_code) for frame in stack]))
        alike[kind] += 1
        if alike[kind] > _MAX_ALIKE_THREADS and thread not in nodes:
            continue
        node = f"{nodes[thread]}: " if len(nodes) > 1 and thread in nodes else ""
        found += [_Call(node, thread, depth, frame) for depth, frame in enumerate(stack)]
    # Launchpad's own main thread holds every node, so let the nodes' threads name things first.
    return sorted(found, key=lambda call: not call.node)


def _node_instances(calls: list[_Call]) -> Iterator[Root]:
    for call in calls:
        if call.code.co_name == "run" and "/launchpad/nodes/" in call.code.co_filename:
            for name, value in call.variables():
                if name == "instance":
                    yield call.node + "self", value


def _users_globals(calls: list[_Call]) -> Iterator[Root]:
    # A pickled function brings its own copy of its module's globals.
    spaces = [call.globals for call in calls if is_users(call.code.co_filename)]
    modules = map(namespace, list(sys.modules.values()))
    spaces += [space for space in modules if is_users(space.get("__file__"))]
    for space in {id(space): space for space in spaces}.values():
        name = space.get("__name__")
        is_main = type(name) is not str or name in ("__main__", "__mp_main__")
        yield from _globals("" if is_main else f"{name}.", space)


def _globals(prefix: str, space: dict[str, object]) -> Iterator[Root]:
    for name, value in dict.copy(space).items():
        if type(name) is str and not name.startswith("__"):
            yield prefix + name, value
