"""The size and the references of any object, found without running any of the job's code."""

from __future__ import annotations

import functools
import gc
import types
import weakref
from collections.abc import Iterator
from typing import Any

from .. import frameworks
from ..frameworks.base import Framework, module_of, mro_of, name_of, namespace_of
from . import containers, frames
from .containers import Edge
from .origins import has_foreign_fields, is_users

_LEAVES = (str, bytes, bytearray, int, float, complex, type(None), types.CodeType, weakref.ref)
# Where each kind of generator has its frame, and what it waits on.
_GENERATORS = {
    id(types.GeneratorType): ("gi_frame", "gi_yieldfrom"),
    id(types.CoroutineType): ("cr_frame", "cr_await"),
    id(types.AsyncGeneratorType): ("ag_frame", "ag_await"),
}
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_LRU_CACHE = type(functools.lru_cache(len))
_QUEUES = {"queue": "maxsize", "asyncio.queues": "_maxsize", "multiprocessing.queues": "_maxsize"}
_UNBOUNDED_QUEUE = 2**15 - 1  # What multiprocessing puts for "no bound", at the least.
_OVERHEAD_BYTES = 16  # The collector's header, or an allocator's rounding.
_MAX_REFERENTS = 1000
_MAX_LAYOUTS = 120  # Every 700 objects that we keep would set off a collection in the job.
_MIN_NAMED_ITEMS = 16
# Modules are roots of their own, and the rest hold nothing that grows.
_FOREIGN = (
    types.ModuleType,
    property,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    *_DESCRIPTORS,
)
_PACKAGE = __name__.removesuffix("inspection.objects")


class Layout:
    """How to read the instances of one type."""

    def __init__(self, kind: type, as_list: Any = None) -> None:
        self.kind = kind
        self.name: str = name_of(kind)
        arrays = (each for each in frameworks.active() if not as_list and each.is_array(kind))
        self.array: Framework | None = next(arrays, None)
        self.base: Any = next((b for b in containers.BASES if issubclass(kind, b)), as_list)
        self._is_foreign = issubclass(kind, _FOREIGN) or module_of(kind).startswith(_PACKAGE)
        self.is_leaf = bool(self.array) or issubclass(kind, _LEAVES) or self._is_foreign
        self.is_class = issubclass(kind, type)
        self.is_instance = bool(module_of(kind)) and not self.is_leaf and not self.is_class
        self.is_graph_node = any(each.is_graph_node(kind) for each in frameworks.active())
        self._slots: tuple[tuple[str, Any], ...] = ()
        self._dict: Any = None
        self._sizeof: Any = None
        self._queue_bound: str | None = None
        self._fields: tuple[str, ...] = ()
        self._has_native_part = False
        for parent in mro_of(kind):
            self._learn(parent, namespace_of(parent))
        self._is_opaque = None if not self.is_leaf and self._sizeof is object.__sizeof__ else False

    @property
    def is_opaque(self) -> bool:
        """Whether it holds memory that it does not declare."""
        if self._is_opaque is None:
            self._is_opaque = has_foreign_fields(self.kind)
        return self._is_opaque

    def _learn(self, parent: type, members: Any) -> None:
        if self._sizeof is None and type(members.get("__sizeof__")) is types.MethodDescriptorType:
            self._sizeof = members["__sizeof__"]
        if self._dict is None and any(type(members.get("__dict__")) is d for d in _DESCRIPTORS):
            self._dict = members["__dict__"]
        if self.base is tuple and type(members.get("_fields")) is tuple:
            self._fields = members["_fields"]
        if name_of(parent) == "Queue":
            self._queue_bound = _QUEUES.get(module_of(parent))
        if "__slots__" in members:
            self._slots += tuple(
                ("." + name, member)
                for name, member in list(members.items())
                if type(member) is types.MemberDescriptorType
            )
        elif type(members.get("__new__")) is types.BuiltinFunctionType or not module_of(parent):
            self._has_native_part |= parent is not object and not self.base

    def is_inert(self, value: Any) -> bool:
        """Whether it can be passed over, as most of a library's functions can."""
        if self.kind is not types.FunctionType:
            return self._is_foreign
        has_state = value.__closure__ or value.__defaults__ or value.__kwdefaults__
        return not has_state and not is_users(value.__code__.co_filename)

    def bytes(self, value: Any) -> int:
        if self.array:
            return self.array.header_bytes
        if self.is_class:
            return 128
        blanks = containers.blank_bytes(value, self.base) if self.base else 0
        return max(self._sizeof(value) - blanks, 0) + _OVERHEAD_BYTES  # type: ignore[misc]

    def fill(self, value: Any) -> tuple[int, int]:
        """Its length or -1, and its capacity or 0."""
        if self.base:
            return containers.fill(value, self.base)
        if self.kind is _LRU_CACHE:
            info = value.cache_info()
            return info.currsize, info.maxsize or 0
        if self._queue_bound:
            state = self._attributes(value)
            held = [state[name] for name in ("queue", "_queue", "_buffer") if name in state]
            bound = state[self._queue_bound]
            if type(bound) is int and 0 < bound != _UNBOUNDED_QUEUE and bound < 2**31 - 1:
                return Layout(type(held[0])).fill(held[0])[0], bound
        return -1, 0

    def edges(self, value: Any, limit: int, sample: int, is_terse: bool = False) -> Iterator[Edge]:
        """Since Python 3.11, reading attribute names makes the instance a dict to keep.

        A terse walk reads them only where they lead straight to a long container.
        """
        if self.is_class:
            yield from _named(namespace_of(value).copy())
        elif self.kind is types.FunctionType:
            yield from _function_edges(value)
        elif self.kind is types.FrameType:
            yield from _frame_edges(value)
        elif id(self.kind) in _GENERATORS:
            frame, awaited = (getattr(value, name) for name in _GENERATORS[id(self.kind)])
            yield from _frame_edges(frame) if frame else ()
            yield "", awaited, 1
        elif is_terse and self._dict and not self.base and not _holds_a_long_container(value):
            yield from (("", referent, 1) for referent in gc.get_referents(value)[:_MAX_REFERENTS])
        else:
            yield from self._instance_edges(value, limit, sample)

    def _instance_edges(self, value: Any, limit: int, sample: int) -> Iterator[Edge]:
        if self._fields:
            yield from _named(dict(zip(self._fields, tuple.__iter__(value))))
        elif self.base:
            yield from containers.items(value, self.base, limit, sample)
        for label, slot in self._slots:
            try:
                yield label, slot.__get__(value), 1
            except AttributeError:
                continue
        attributes = self._attributes(value) if self._dict else None
        if attributes:
            yield from _named(attributes)
        if self._has_native_part:
            referents = [found for found in gc.get_referents(value) if found is not attributes]
            for _, referent, weight in containers.items(referents, list, _MAX_REFERENTS, sample):
                yield "", referent, weight

    def _attributes(self, value: Any) -> dict[Any, Any]:
        return self._dict.__get__(value)  # type: ignore[union-attr,no-any-return]


class Layouts(dict[int, Layout]):
    """Keyed by id, since hashing a type may run its metaclass."""

    def of(self, value: object) -> Layout:
        kind = type(value)
        if id(kind) not in self and len(self) >= _MAX_LAYOUTS:
            self.clear()
        layout = self.get(id(kind)) or self.setdefault(id(kind), Layout(kind))
        if layout.array and (as_list := layout.array.as_list(value)):
            return self.get(-id(kind)) or self.setdefault(-id(kind), Layout(kind, as_list))
        return layout


def _named(variables: dict[Any, Any]) -> Iterator[Edge]:
    if dict.__len__(variables) > _MAX_REFERENTS:
        yield "", variables, 1
        return
    for name, value in zip(list(dict.keys(variables)), list(dict.values(variables))):
        if type(name) is str and name not in ("__builtins__", "__loader__", "__spec__"):
            yield "." + name, value, 1


def _holds_a_long_container(instance: object) -> bool:
    """Or already has the dict for its attributes."""
    referents = gc.get_referents(instance)
    if len(referents) == 2 and type(referents[0]) is dict:
        return True
    for referent in referents:
        if issubclass(type(referent), containers.BASES):
            base: Any = next(base for base in containers.BASES if issubclass(type(referent), base))
            if base.__len__(referent) >= _MIN_NAMED_ITEMS:
                return True
    return False


def _frame_edges(frame: types.FrameType) -> Iterator[Edge]:
    for name, variable in frames.variables(frame):
        yield f".<{frame.f_code.co_name}>.{name}", variable, 1


def _function_edges(function: types.FunctionType) -> Iterator[Edge]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            yield f".<closure>.{name}", cell.cell_contents, 1
        except ValueError:
            continue
    if function.__defaults__:
        names = reversed(code.co_varnames[: code.co_argcount])
        for name, default in zip(names, reversed(function.__defaults__)):
            yield f".<default>.{name}", default, 1
    if function.__kwdefaults__:
        yield ".<default>", function.__kwdefaults__, 1
    if is_users(code.co_filename):
        yield from _named(function.__dict__)
