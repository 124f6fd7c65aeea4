"""JAX's compiles: how many there have been, and which call keeps causing them."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from distmem.reader import arrays
from distmem.reader.cpp import Classes
from distmem.reader.cpython.frames import Frame, Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import Unreadable
from distmem.reader.records import Recompiled

STARTER = "compiles"
# A class has one reference from each of its instances, and JAX keeps one for each compile.
EXECUTABLES = (
    ("jax._src.interpreters.pxla", "MeshExecutable"),
    ("jax._src.dispatch", "XlaCompiledComputation"),
    ("jax.interpreters.xla", "XlaCompiledComputation"),
)
_COMPILING = {  # JAX's own functions, from 0.2 on.
    *("backend_compile", "backend_compile_and_load", "compile_or_get_cached"),
    *("jaxpr_subcomp", "trace_to_jaxpr_dynamic", "trace_to_jaxpr_final", "trace_to_jaxpr"),
}
_ENOUGH_CALLS = 4


class Compile(NamedTuple):
    function: str
    site: str | None
    call: dict[str, int]  # The variables of JAX's outermost frame, with the arguments.


def under_way(interpreter: Interpreter, frames: Frames, stack: list[Frame]) -> Compile | None:
    objects = interpreter.objects
    jaxs = [at for at, frame in enumerate(stack) if "/jax/" in frame.code.file]
    if not any(stack[at].code.name in _COMPILING for at in jaxs):
        return None
    entry = max((at for at in jaxs if stack[at].code.name == "cache_miss"), default=jaxs[-1])
    call, name = frames.values(stack[entry]), ""
    with contextlib.suppress(Unreadable):
        code = objects.memory.word(call.get("fun", 0) + objects.layout.function_code)
        name = frames.code(code).name
    for at in reversed(jaxs if not name or "/jax/" in frames.code(code).file else ()):
        with contextlib.suppress(Unreadable):
            held = frames.values(stack[at])
            name = objects.text(held.get("fun_name") or held.get("name", 0)) or name
            break
    callers = [frame for frame in stack[entry:] if interpreter.is_users(frame.code.file)]
    return Compile(name or "a function", callers[0].site if callers else None, call)


def identify(
    interpreter: Interpreter, frames: Frames, classes: Classes, samples: Iterable[list[Frame]]
) -> Recompiled | None:
    calls: dict[tuple[str, str | None], list[dict[str, object]]] = collections.defaultdict(list)
    for stack in samples:
        with contextlib.suppress(Unreadable):
            if not (found := under_way(interpreter, frames, stack)):
                continue
            seen = calls[found.function, found.site]
            arguments = _arguments(interpreter.objects, frames, classes, found.call)
            if arguments not in seen:
                seen.append(arguments)
            if len(seen) >= _ENOUGH_CALLS:
                break
    if not calls:
        return None
    (function, site), seen = max(calls.items(), key=lambda entry: len(entry[1]))
    changing = [
        name for each in seen[:1] for name in each if any(s.get(name) != each[name] for s in seen)
    ]
    return Recompiled(function, site, changing)


def _arguments(
    objects: Objects, frames: Frames, classes: Classes, call: dict[str, int]
) -> dict[str, object]:
    """Each array's shape and each static value. They are compared here, and go no further."""
    if (
        not {"fun", "args", "kwargs"} <= call.keys()
        or objects.type_of(call["fun"]).name != "function"
    ):
        return {}
    code = frames.code(objects.memory.word(call["fun"] + objects.layout.function_code))
    given = dict(zip(code.variables, objects.sequence(call["args"])))
    given.update({objects.text(key): value for key, value in objects.entries(call["kwargs"])})
    names = call.get("static_argnames") or objects.attribute(
        call.get("jit_info", 0), "static_argnames"
    )
    static = (objects.plain(names) if names else None) or ()
    found: dict[str, object] = {}
    for name, value in given.items():
        if library := arrays.library_of(objects.type_of(value)):
            found[f"the shape of {name}"] = library.read(objects, classes, value).text
        elif name in static:
            plain = objects.plain(value)
            found[f"static argument {name}"] = value if plain is None else plain
    return found
