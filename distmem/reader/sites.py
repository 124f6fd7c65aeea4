"""The line in the user's own code that adds to a holder, or that starts a thread or a process.

The bytecode says which lines could. Where that leaves a doubt, sampled stacks say which one does.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from distmem.reader import stacks
from distmem.reader.cpython.bytecode import Code, Step
from distmem.reader.cpython.frames import Frame, Frames
from distmem.reader.memory import Unreadable
from distmem.reader.records import DEAD, HIDDEN

_ADDERS = re.compile(
    r"append.*|extend.*|add|insert|put.*|push|update|setdefault|write.*|send|store|submit|from.*"
)
_READERS = {"len", "print", "sum", "min", "max", "isinstance"}
# How surely a line adds to what it names.
_ADDS, _CALLS, _PASSES = 3, 2, 1
_VOTES = 3
GUESS_SECONDS = 1.0  # After a shorter watch, a doubt is left for a longer one.
_MAX_CODES = 5000
_STARTERS = {
    "threads": (re.compile(r".*(Thread|Timer|ThreadPool|ThreadPoolExecutor)"), ("threading.py",)),
    "processes": (
        re.compile(r"Popen|fork|.*(Process|Pool|ProcessPoolExecutor|VecEnv|VectorEnv)"),
        ("subprocess.py", "multiprocessing/process.py"),
    ),
}
_STARTING = ("start", "_execute_child")
Candidates = dict[str, tuple[float, bool, bool]]  # By site: how sure, and two ways to break a tie.


class Sites:
    def __init__(
        self,
        frames: Frames,
        threads: stacks.Stacks,
        is_users: Callable[[str], bool],
        codes: Iterable[int],
        patience_seconds: float,
    ) -> None:
        """`codes` are the code objects in sight, whoever's they are."""
        self._frames, self._threads, self._is_users = frames, threads, is_users
        self._seconds = patience_seconds
        self._running = {frame.code.address for stack in threads.values() for frame in stack}
        self._codes: dict[int, Code] = {}
        pending = [*self._running, *codes]
        while pending and len(self._codes) < _MAX_CODES:
            with contextlib.suppress(Unreadable):
                code = frames.code(pending.pop())
                if code.address not in self._codes and is_users(code.file):
                    self._codes[code.address] = code
                    pending += code.nested()

    def of_holder(self, labels: Sequence[str], methods: Collection[int]) -> str | None:
        """`methods` are the code objects of the class that owns it."""
        if labels[0].startswith((DEAD, HIDDEN)):  # It is made where its class is called.
            return next(
                filter(
                    None, (self.of_holder([n.rpartition(" ")[2]], ()) for n in labels if " " in n)
                ),
                None,
            )
        named = [(label, m[1]) for label in labels if (m := re.search(r"(\w+)('\])?$", label))]
        if not named:
            return None
        (label, name), owners = named[-1], [n for _, n in named[-3:-1] if n != "self"]
        function = re.search(r"(\w+|<\w+>)\(\)\.\w+$|<(\w+|<\w+>)>\.\w+$", label)
        scope = function and (function[1] or function[2])
        found: Candidates = {}
        for code, steps in self._lines({name, *owners}):
            is_own = scope in (None, "closure", code.name) or name in code.cells
            sureness: float = _sureness(steps, name, _actions(label)) if is_own else 0
            for distance, owner in enumerate(reversed(owners)):  # A call on the nearest is surest.
                sureness = sureness or max(_sureness(steps, owner, ()) - 1 - distance / 2, 0)
            if sureness:
                ties = code.address in methods or code.name == scope, code.address in self._running
                found[f"{code.file}:{steps[0].line}"] = sureness, *ties
        is_libraries = max(found.values(), default=(0,))[0] < _CALLS
        return self._choose(
            found, lambda frame: is_libraries and not scope and name in frame.code.names
        )

    def of_starter(self, what: str) -> str | None:
        pattern, files = _STARTERS[what]
        crowd = max(stacks.alike(self._threads), key=len, default=[])
        targets = {frame.code.name for thread in crowd[1:2] for frame in self._threads[thread]}
        found: Candidates = {}
        for code, steps in self._lines(None):
            names = {step.name for step in steps}
            if any(map(pattern.fullmatch, names)) and any(s.action == "call" for s in steps):
                ties = bool(names & targets - {"run"}), code.address in self._running
                found[f"{code.file}:{steps[0].line}"] = _PASSES, *ties
        return self._choose(
            found, lambda f: f.code.name in _STARTING and f.code.file.endswith(files)
        )

    def _lines(self, names: set[str] | None) -> Iterator[tuple[Code, list[Step]]]:
        for code in self._codes.values():
            with contextlib.suppress(Unreadable):
                if names is None or not names.isdisjoint(
                    [*code.names, *code.variables, *code.literals]
                ):
                    steps = sorted(code.steps(), key=lambda step: step.line)
                    for _, line in itertools.groupby(steps, lambda step: step.line):
                        yield code, list(line)

    def _choose(self, found: Candidates, is_in_the_act: Callable[[Frame], bool]) -> str | None:
        best = max(found.values(), default=(0, False))
        likely = [site for site, rank in found.items() if rank[:2] == best[:2]]
        if len(likely) == 1 and best[0] >= _CALLS:
            return likely[0]
        votes: collections.Counter[str] = collections.Counter()
        for stack in stacks.sample(self._frames, self._threads, self._seconds):
            with contextlib.suppress(Unreadable):
                own = [at for at, frame in enumerate(stack) if self._is_users(frame.code.file)]
                if own and any(map(is_in_the_act, stack[: own[0]])):
                    return stack[own[0]].site
                if best[0] >= _CALLS:
                    votes.update({stack[at].site for at in own}.intersection(likely))
            if max(votes.values(), default=0) >= _VOTES:
                break
        likely = [site for site in likely if found[site] == best]
        may_guess = self._seconds >= GUESS_SECONDS and (best[0] >= _CALLS or len(likely) == 1)
        if votes or (likely and may_guess):
            return max(votes or likely, key=votes.__getitem__)
        return None


def _actions(label: str) -> tuple[str, ...]:
    """The ways in which bytecode can name what a label names."""
    if label.startswith("["):
        return ("constant",)
    if "()." in label or ">." in label:
        return ("variable",)
    return ("attribute",) if label.startswith(".") else ("global", "attribute")


def _sureness(steps: list[Step], name: str, actions: tuple[str, ...]) -> int:
    """Of one line. With no `actions`, any way of naming counts."""
    uses = [
        at
        for at, step in enumerate(steps)
        if step.name == name and step.action in (actions or ("global", "variable", "attribute"))
        if not (at and steps[at - 1].name in _READERS)
    ]
    if not uses:
        return 0
    before, after = steps[: uses[0]], steps[uses[0] + 1 :]
    for step in after:
        is_rebound = step.name == name and step.action.startswith("store")
        if (
            is_rebound
            or step.action == "item"
            or (step.action == "attribute" and _ADDERS.fullmatch(step.name))
        ):
            return _ADDS
    if _READERS.intersection(step.name for step in before) or all(
        s.action != "call" for s in after
    ):
        return 0
    is_first = (
        all(step.action in ("attribute", "variable") for step in before[:1]) or name[:1].isupper()
    )
    return _CALLS if is_first and len(before) <= 1 else _PASSES
