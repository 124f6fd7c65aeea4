"""Finds the interpreter in a process, and checks its layout before anything trusts it."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import NamedTuple

from distmem.reader.cpython import layout as layouts
from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.objects import Objects
from distmem.reader.cpython.types import Kind
from distmem.reader.elf import Binary
from distmem.reader.memory import Gone, Memory, Unreadable, is_pointer

_SWITCH_MICROSECONDS = 5000
MAX_THREADS = 20_000
_RUNTIME_WORDS, _INTERPRETER_WORDS = 256, 1400  # How far into each its fields are looked for.
_OWN_DIRECTORY = os.path.abspath(os.path.join(__file__, "..", "..", "..")) + os.sep
_TYPED_IN = ("<string>", "<stdin>", "<ipython-", "<python-input", "<dynamic-code>")
# Before 3.11 a version is known by the newest function that it exports.
_MARKS = (("Py_NewRef", "3.10"), ("PyCMethod_New", "3.9"))


class UnknownLayout(Unreadable):
    """The message says which Python it is."""


class NoPython(Unreadable):
    pass


class _Places(NamedTuple):
    """Offsets that move between patch releases and build options, and so are searched for."""

    main: int  # In the runtime.
    threads: int  # In the interpreter.
    modules: int
    lock: int  # The GIL, in the runtime or, from 3.12, in the interpreter. 0 if it was not found.


_checked: dict[tuple[int, str], _Places] = {}  # By binary.


class Interpreter:
    def __init__(self, memory: Memory) -> None:
        """Raises NoPython, or UnknownLayout, which is also what one that is starting may raise."""
        self.memory = memory
        self.binary, runtime = _find_runtime(memory)
        self.version = _version(memory, self.binary)
        if self.version not in layouts.known():
            raise UnknownLayout(f"Python {self.version} is a version that this distmem cannot read")
        self.layout = layouts.known()[self.version]
        none = self.binary.symbol("_Py_NoneStruct")
        self.objects = Objects(memory, self.layout, self.binary.path, none)
        self._module_names: dict[int, str] = {}
        try:
            places = _checked.get(self.binary.key) or self._search(runtime)
            main = memory.word(runtime + places.main)
            self._threads, self.module_table = (
                main + places.threads,
                memory.word(main + places.modules),
            )
            self._lock = places.lock and places.lock + (
                main if self.layout.minor >= 12 else runtime
            )
            self.objects.expect(self.module_table, Kind.DICT)
            if self.binary.key not in _checked:
                self._check()
        except Gone:
            raise
        except Unreadable:
            raise UnknownLayout(
                f"this build of Python {self.version} is not laid out as distmem expects"
            ) from None
        _checked[self.binary.key] = places

    def threads(self) -> list[int]:
        """Oldest first."""
        found: dict[int, None] = {}
        with contextlib.suppress(Unreadable):
            thread = self.memory.word(self._threads)
            while thread and thread not in found and len(found) < MAX_THREADS:
                found[thread] = None
                thread = self.memory.word(thread + 8)
        return list(reversed(found))

    @property
    def is_locked(self) -> bool:
        """Whether a thread holds the GIL."""
        return bool(self._lock) and self.memory.int32(self._lock) == 1

    @property
    def last_running(self) -> int:
        """The thread that last held the GIL, or 0."""
        return self._lock and self.memory.word(self._lock - 8)

    def modules(self) -> dict[str, int]:
        entries, known = self.objects.entries(self.module_table), self._module_names
        self._module_names = {key: known.get(key) or self.objects.text(key) for key, _ in entries}
        return {self._module_names[key]: module for key, module in entries}

    def is_users(self, path: str) -> bool:
        return is_users(path, self._standard_library)

    def file_of(self, module: int) -> str:
        with contextlib.suppress(Unreadable):
            if self.objects.type_of(module).kind == Kind.MODULE:
                return self.objects.text(self.objects.attribute(module, "__file__"))
        return ""

    @functools.cached_property
    def _standard_library(self) -> str:
        encodings = self.file_of(self.modules().get("encodings", 0))  # Always imported.
        return os.path.dirname(os.path.dirname(encodings)) if encodings else "\0"

    def _search(self, runtime: int) -> _Places:
        words = self.memory.words(runtime, _RUNTIME_WORDS)
        for place, interpreter in enumerate(words[:-1]):
            if is_pointer(interpreter) and (threads := self._threads_offset(interpreter)):
                place += is_pointer(words[place + 1])  # The newest is followed by the main one.
                lock = self._lock_offset(words[place] if self.layout.minor >= 12 else runtime)
                return _Places(8 * place, threads, self._modules_offset(words[place]), lock)
        raise Unreadable

    def _threads_offset(self, interpreter: int) -> int:
        """The first thread has none before it, and points back to its interpreter."""
        for place, thread in enumerate(self.memory.words(interpreter, _INTERPRETER_WORDS)):
            with contextlib.suppress(Unreadable):
                if is_pointer(thread) and self.memory.words(thread, 3)[::2] == (0, interpreter):
                    return 8 * place
        return 0

    def _lock_offset(self, owner: int) -> int:
        """It starts with the switch interval and its last holder, and then says if it is held."""
        words = self.memory.words(owner, _INTERPRETER_WORDS)
        pairs = enumerate(zip(words, words[1:]))
        return next(
            (8 * at + 16 for at, (a, b) in pairs if a == _SWITCH_MICROSECONDS and is_pointer(b)), 0
        )

    def _modules_offset(self, interpreter: int) -> int:
        for place, value in enumerate(self.memory.words(interpreter, _INTERPRETER_WORDS)):
            with contextlib.suppress(Unreadable):
                if (
                    is_pointer(value)
                    and self.objects.attribute(self.objects.get(value, "sys"), "modules") == value
                ):
                    return 8 * place
        raise Unreadable

    def _check(self) -> None:
        """Reads objects whose contents are known: one of each structure that paths run through."""
        objects, modules = self.objects, self.modules()
        system, bootstrap = modules.get("sys", 0), modules.get("_frozen_importlib", 0)
        function = objects.attribute(bootstrap, "ModuleSpec", "__init__")
        code = Frames(objects).code(self.memory.word(function + self.layout.function_code))
        found = (
            objects.plain(objects.attribute(system, "version_info"))[:2],
            objects.integer(objects.attribute(system, "maxsize")),
            objects.text(objects.attribute(system, "__spec__", "name")),
            (code.name, code.variables[:2]),
            any(step[1:] == ("store attribute", "_cached") for step in code.steps()),
        )
        if found != (
            [3, self.layout.minor],
            2**63 - 1,
            "sys",
            ("__init__", ["self", "name"]),
            True,
        ):
            raise Unreadable


def is_users(path: str, standard_library: str) -> bool:
    """Whether a source file is the user's own, and not a library's."""
    if not path or path.startswith("<"):
        return path.startswith(_TYPED_IN)
    is_installed = "site-packages" in path or "dist-packages" in path
    return not is_installed and not path.startswith((standard_library + os.sep, _OWN_DIRECTORY))


def _find_runtime(memory: Memory) -> tuple[Binary, int]:
    """In a libpython, else in the program, which may have any name."""
    firsts = [mapping for mapping in memory.mappings if mapping.inode and not mapping.offset]
    for first in [m for m in firsts if "/libpython" in m.path] + firsts[:1]:
        with contextlib.suppress(Unreadable):
            binary = Binary(memory, first)
            if runtime := binary.symbol("_PyRuntime"):
                return binary, runtime
    raise NoPython


def _version(memory: Memory, binary: Binary) -> str:
    if number := binary.symbol("Py_Version"):
        _, _, minor, major = memory.read(number, 4)
        return f"{major}.{minor}" + "t" * bool(binary.symbol("_Py_DecRefShared"))
    return next((version for name, version in _MARKS if binary.symbol(name)), "3.8 or older")
