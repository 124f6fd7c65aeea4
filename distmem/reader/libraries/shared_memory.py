"""multiprocessing's shared memory in a job with no probe. The kernel keeps no segment's maker."""

from __future__ import annotations

from collections.abc import Sequence

from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.objects import MAX_ITEMS
from distmem.reader.cpython.types import Kind
from distmem.reader.memory import Memory, is_pointer

TRACKER, USER = "resource_tracker", "multiprocessing.shared_memory"  # A node, and a module.
_MAX_SEARCHED_BYTES = 2**27


def tracked(interpreter: Interpreter) -> set[int]:
    """In the tracker's process: the name of each segment that the job has made and not unlinked."""
    objects, frames = interpreter.objects, Frames(interpreter.objects)
    for frame in (frame for thread in interpreter.threads()[:1] for frame in frames.stack(thread)):
        if frame.code.name == "main" and frame.code.file.endswith("resource_tracker.py"):
            names = objects.get(frames.values(frame).get("cache", 0), "shared_memory")
            objects.expect(names, Kind.SET)
            mask, table = objects.memory.words(names + objects.layout.set_table - 8, 2)
            return set(
                filter(is_pointer, objects.memory.words(table, 2 * min(mask + 1, MAX_ITEMS))[::2])
            )
    return set()


def remembers(memory: Memory, arenas: Sequence[tuple[int, int]], names: Sequence[str]) -> bool:
    """Whether one of these random names is among its small objects, be they freed or not."""
    left = _MAX_SEARCHED_BYTES
    for start, size in reversed(arenas):
        data = memory.read(start, size)
        if any(name.encode() in data for name in names):
            return True
        if (left := left - size) < 0:
            break
    return False
