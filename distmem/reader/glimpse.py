"""What a process is doing while its memory rises: the stack, and the variable that gains."""

from __future__ import annotations

import contextlib
import os
import re

from distmem.reader import stacks
from distmem.reader.cpp import Classes
from distmem.reader.cpython.frames import Frame, Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.heap.roots import Roots
from distmem.reader.heap.scales import Scales, Weight
from distmem.reader.memory import Unreadable
from distmem.reader.records import Rise

_MAX_THREADS, _MAX_FRAMES = 48, 24
_WAITING = re.compile(r"_?(wait.*|select|poll|join|get|recv.*|accept|_?worker|run_forever|sleep)")
_HOLDER_SHARE = 0.3  # Of a rise. A variable that gained less did not cause it.
_MOST_GAIN = 1.5  # Times the whole rise. A variable with more has just come into sight.
_FADING = 0.7  # Of each gain, at each later glimpse, so that the latest cause wins.
_LIBRARY_DISCOUNT = 0.4  # A library's variable holds for a moment what the user's will keep.


class Glimpses:
    """Of one process. Each is compared with the one before."""

    def __init__(self, interpreter: Interpreter, parents: Glimpses | None) -> None:
        """A fork starts with what its parent holds."""
        self.interpreter, self._classes = interpreter, Classes(interpreter.memory)
        self._weights: dict[str, Weight] = parents._weights if parents else {}
        self._gains: dict[str, float] = {}
        self._risen_bytes = 0.0
        self.was_importing = False

    def start_afresh(self) -> None:
        """The next rise is another one."""
        self._gains.clear()
        self._risen_bytes = 0

    def take(self, rise: Rise, risen_bytes: float) -> None:
        """Fills in `rise`. `risen_bytes` are those since the last glimpse."""
        interpreter = self.interpreter
        interpreter.memory.refresh()
        threads = interpreter.threads()
        del threads[_MAX_THREADS // 2 : -_MAX_THREADS // 2]
        running = interpreter.last_running
        roots = Roots(interpreter, Frames(interpreter.objects), threads)
        self.was_importing = any("importlib" in call.frame.code.file for call in roots.calls)
        own = roots.of_the_user(is_thorough=False)
        slots = own + roots.variables(
            [c for c in roots.calls if "importlib" not in c.frame.code.file]
        )
        weights = Scales(interpreter.objects, self._classes).weigh(slots)
        most = _MOST_GAIN * (rise.resident_bytes - rise.base_bytes)
        self._add_gains(weights, {slot.name for slot in own}, risen_bytes, most)
        name, gain = max(self._gains.items(), key=lambda entry: entry[1], default=("", 0))
        root = ""
        if gain > _HOLDER_SHARE * _LIBRARY_DISCOUNT * self._risen_bytes:
            rise.holder, rise.holder_bytes, root = (
                name[:200],
                weights[name].bytes,
                weights[name].root,
            )
        thread = max(
            threads, key=lambda t: self._rank(roots.stacks[t], root, t == running), default=0
        )
        # At the top of a rise it may have gone on, though not if it still has to name what it made.
        if risen_bytes or ("()." in root and not any(_holds(root, f) for f in rise.stack)):
            self._describe(roots.stacks.get(thread, []), rise)

    def _add_gains(
        self, weights: dict[str, Weight], users: set[str], risen_bytes: float, most: float
    ) -> None:
        before = {weight.address: weight.bytes for weight in self._weights.values()}
        returned = {  # A call's variable that has passed to its caller's.
            weight.address: self._gains.get(name, 0)
            for name, weight in self._weights.items()
            if name not in weights or weight.root not in users
        }
        fading = _FADING if risen_bytes else 1
        self._risen_bytes = self._risen_bytes * fading + risen_bytes
        gains = {}
        for name, weight in weights.items():
            # By name too, since a step replaces its arrays.
            earlier = self._weights[name].bytes if name in self._weights else 0
            gain = weight.bytes - max(earlier, before.get(weight.address, 0))
            gain = min(gain * (gain <= most), self._risen_bytes)
            gain *= 1 if weight.root in users else _LIBRARY_DISCOUNT
            so_far = max(self._gains.get(name, 0), returned.get(weight.address, 0))
            gains[name] = max(so_far * fading + gain, 0)
        self._weights, self._gains = weights, gains

    def _rank(self, stack: list[Frame], root: str, has_run: bool) -> tuple[bool, ...]:
        """How likely it is that this thread made the rise."""
        if not stack:
            return (False,)
        is_users = [self.interpreter.is_users(frame.code.file) for frame in stack]
        is_busy = is_users[0] or not _WAITING.fullmatch(stack[0].code.name)
        holds = any(_holds(root, frame.code.name) for frame in stack)
        return True, is_busy, holds, has_run and any(is_users), any(is_users), has_run

    def _describe(self, stack: list[Frame], rise: Rise) -> None:
        stack = [frame for frame in stack if not frame.code.file.startswith("<frozen")]
        own = [frame for frame in stack if self.interpreter.is_users(frame.code.file)]
        with contextlib.suppress(Unreadable):
            outer = [frame for frame in stack[_MAX_FRAMES:] if frame in own]
            rise.stack = stacks.describe((stack[:_MAX_FRAMES] + outer)[: 2 * _MAX_FRAMES])
            named = [frame for frame in own if frame.code.name[0] != "<"] or own or stack
            for frame in named[:1]:  # A comprehension is part of its function.
                rise.function = f"{frame.code.name} ({os.path.basename(frame.site)})"


def _holds(root: str, function: str) -> bool:
    """Whether a variable such as `evaluate().logits` is of `evaluate` or `evaluate (a.py:9)`."""
    return root.rpartition(" ")[2].startswith(function.partition(" ")[0] + "().")
