"""A number in the job that counts its training steps, so that no hook has to.

PyTorch counts each tensor's changes. JAX replaces its parameters at each step, so they are watched
for a moment, and the variable that keeps pace with them is the count.
"""

from __future__ import annotations

import contextlib
import re
import time

from distmem.reader.arrays import torch
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.objects import Objects, Slot
from distmem.reader.cpython.types import Kind
from distmem.reader.heap.roots import Roots
from distmem.reader.heap.view import Heap
from distmem.reader.memory import Memory, Unreadable
from distmem.reader.models.leaves import Way
from distmem.reader.models.training import Training
from distmem.reader.records import Counter

VERSION, VARIABLE = "version", "variable"
_NAME = re.compile(r"step|iter|update", re.IGNORECASE)
_MIN_SECONDS, _MAX_SECONDS, _ENOUGH_STEPS = 2.0, 3.0, 12
_PAUSE_SECONDS, _LOOKS_PER_STEP = 0.0002, 30
_TOO_FAST_SHARE = 0.2  # Where so many looks find a change, steps pass unseen between two.
_MAX_TENSORS, _MAX_WAYS = 16, 8
_UNEVEN_FACTOR = 2  # Between the lengths of a few steps. More, and one of them compiled.


def find(interpreter: Interpreter, heap: Heap, training: Training) -> None:
    """Adds the count to the training's model, or else the rate that was seen."""
    model, first = training.model, training.trained[0]
    with contextlib.suppress(Unreadable):
        if first.array.text.startswith("Tensor") and training.has_optimizer:
            model.counter = _of_torch(heap, training)
        elif not first.array.text.startswith("ndarray"):
            roots = Roots(interpreter, heap.frames, interpreter.threads())
            ways = [
                leaf.way
                for leaf in (first, *training.leaves)
                if leaf.array.text == first.array.text
            ]
            ways = list({way[0].slot: way for way in ways[::-1]}.values())[:_MAX_WAYS]
            is_jax = first.array.text.startswith("jax")
            model.counter, model.steps_per_second = _of_a_loop(heap.objects, roots, ways * is_jax)


def read(objects: Objects, counter: Counter) -> int:
    """Raises Unreadable once it has gone."""
    memory = objects.memory
    if counter.form == VERSION:
        if memory.word(counter.address - 16) != counter.mark or not memory.word(
            counter.address - 8
        ):
            raise Unreadable
        return memory.int32(counter.address) % 2**32
    for _ in range(3):  # The job frees each number as it makes the next.
        with contextlib.suppress(Unreadable):
            number = memory.word(counter.address)
            value = objects.integer(number & ~3)
            if memory.word(counter.address) == number:
                return value
    raise Unreadable


def _of_torch(heap: Heap, training: Training) -> Counter:
    """Adam and its like change `step` once a step, and SGD each parameter."""
    steps = [leaf for leaf in training.leaves if leaf.way[-1].label == "['step']"]
    leaves = steps or training.trained
    found = []
    for leaf in leaves[:: len(leaves) // _MAX_TENSORS + 1]:
        address = torch.version_at(heap.objects, heap.classes, leaf.way[-1].address)
        found.append(
            Counter("the optimizer", address, VERSION, heap.objects.memory.word(address - 16))
        )
    return max(found, key=lambda counter: read(heap.objects, counter))


def _of_a_loop(
    objects: Objects, roots: Roots, ways: list[Way]
) -> tuple[Counter | None, float | None]:
    counters = [Counter(slot.name, slot.address, VARIABLE) for slot in _numbers(objects, roots)]
    before = _values(objects, counters)
    times, looks = _replacements(objects, ways)
    moved = [
        (counter, after - first, after)
        for counter, first, after in zip(counters, before, _values(objects, counters))
        if 0 <= first < after
    ]
    count, is_too_fast = len(times), len(times) > _TOO_FAST_SHARE * looks
    if is_too_fast:
        fitting = [entry for entry in moved if entry[1] >= count / 2]
    elif count:
        fitting = [entry for entry in moved if abs(entry[1] - count) <= 1 + count / 5]
    else:
        fitting = [entry for entry in moved if _NAME.search(entry[0].name.rpartition(".")[2])]
    if is_too_fast and fitting:  # A count of samples rises faster.
        fitting = [entry for entry in fitting if entry[1] <= 1.5 * min(e[1] for e in fitting)]
    # The highest is the least likely to start again with each epoch.
    best = max(fitting, key=lambda entry: entry[2], default=(None,))[0]
    gaps = [after - first for first, after in zip(times, times[1:])]
    is_even = count >= _ENOUGH_STEPS or (count > 2 and max(gaps) < _UNEVEN_FACTOR * min(gaps))
    has_rate = is_even and not is_too_fast
    return best, (count - 1) / (times[-1] - times[0]) if has_rate else None


def _numbers(objects: Objects, roots: Roots) -> list[Slot]:
    """Variables, and the attributes of each `self`."""
    slots = [*roots.of_the_user(), *roots.variables(roots.calls)]
    found = {}
    for owner in [slot for slot in slots if slot.name.endswith("self")]:
        with contextlib.suppress(Unreadable):
            held = objects.attributes(owner.value)
            slots += [slot._replace(name=f"{owner.name}.{slot.name}") for slot in held]
    for slot in slots:
        with contextlib.suppress(Unreadable):
            if slot.address and objects.type_of(slot.value).kind == Kind.INT:
                found[slot.address] = slot
    return list(found.values())


def _values(objects: Objects, counters: list[Counter]) -> list[int]:
    values = [-1] * len(counters)
    for place, counter in enumerate(counters):
        with contextlib.suppress(Unreadable):
            values[place] = read(objects, counter)
    return values


class _Watch:
    """When the outermost reference on a way that changes at all did so."""

    def __init__(self, memory: Memory, way: Way) -> None:
        self._memory, self._slots = memory, [link.slot for link in way if link.slot]
        self._held = list(map(memory.word, self._slots))
        self.times: list[float] = []

    def look(self, now: float) -> None:
        for place, slot in enumerate(self._slots):
            if (word := self._memory.word(slot)) != self._held[place]:
                self.times = [*self.times, now] if place == len(self._slots) - 1 else [now]
                self._held[place] = word
                del self._slots[place + 1 :]  # Those were inside what has been freed.
                break


def _replacements(objects: Objects, ways: list[Way]) -> tuple[list[float], int]:
    """Of the copy that changes most, since a caller may keep the first. Also the looks it took."""
    watches = [_Watch(objects.memory, way) for way in ways]
    started = time.monotonic()
    now, looks, times = started, 0, []  # type: float, int, list[float]
    while now - started < (_MIN_SECONDS if len(times) >= _ENOUGH_STEPS else _MAX_SECONDS):
        usual = (now - started) / (len(times) + 1) / _LOOKS_PER_STEP
        time.sleep(min(max(usual, _PAUSE_SECONDS), 0.01) if watches else _MAX_SECONDS)
        now, looks = time.monotonic(), looks + 1
        for watch in watches:
            with contextlib.suppress(Unreadable):
                watch.look(now)
        times = max((watch.times for watch in watches), key=len, default=[])
    return times, looks
