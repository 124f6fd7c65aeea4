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
from distmem.reader.memory import Unreadable
from distmem.reader.models.leaves import Way
from distmem.reader.models.training import Training
from distmem.reader.records import Counter

VERSION, VARIABLE = "version", "variable"
_NAME = re.compile(r"step|iter|update", re.IGNORECASE)
_MIN_SECONDS, _MAX_SECONDS, _ENOUGH_STEPS = 0.5, 3.0, 12
_PAUSE_SECONDS = 0.0002
_TOO_FAST_SHARE = 0.2  # Where so many looks find a change, steps pass unseen between two.
_MAX_TENSORS = 16


def find(interpreter: Interpreter, heap: Heap, training: Training) -> None:
    """Adds the count to the training's model, or else the rate that was seen."""
    model, first = training.model, training.trained[0]
    with contextlib.suppress(Unreadable):
        if first.array.text.startswith("Tensor") and training.has_optimizer:
            model.counter = _of_torch(heap, training)
        elif not first.array.text.startswith("ndarray"):
            roots = Roots(interpreter, heap.frames, interpreter.threads())
            way = first.way if first.array.text.startswith("jax") else ()
            model.counter, model.steps_per_second = _of_a_loop(heap.objects, roots, way)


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


def _of_a_loop(objects: Objects, roots: Roots, way: Way) -> tuple[Counter | None, float | None]:
    counters = [Counter(slot.name, slot.address, VARIABLE) for slot in _numbers(objects, roots)]
    before = _values(objects, counters)
    times, looks = _replacements(objects, way)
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
    has_rate = count > 2 and not is_too_fast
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


def _replacements(objects: Objects, way: Way) -> tuple[list[float], int]:
    """When the outermost reference that changes at all did so, and how many looks that took."""
    slots = [link.slot for link in way if link.slot]
    held, times = list(map(objects.memory.word, slots)), []  # type: list[int], list[float]
    started = time.monotonic()
    now, looks = started, 0
    while now - started < (_MIN_SECONDS if len(times) >= _ENOUGH_STEPS else _MAX_SECONDS):
        time.sleep(_PAUSE_SECONDS if slots else _MAX_SECONDS)
        now, looks = time.monotonic(), looks + 1
        for place, slot in enumerate(slots):
            if (word := objects.memory.word(slot)) != held[place]:
                times = [*times, now] if place == len(slots) - 1 or not times else [now]
                held[place] = word
                del slots[place + 1 :]  # Those were inside what has been freed.
                break
    return times, looks
