"""Takes one snapshot of a process."""

from __future__ import annotations

import contextlib
import functools
import time

import numpy as np

from distmem.reader import regions, stacks
from distmem.reader.arrays.base import Array, Block
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.types import Kind
from distmem.reader.heap import garbage, unreached
from distmem.reader.heap.follow import Follower
from distmem.reader.heap.roots import Roots
from distmem.reader.heap.view import Heap
from distmem.reader.heap.walk import OutOfTime, Walk
from distmem.reader.libraries import compiles, reverb, reverb_items
from distmem.reader.malloc.blocks import Census
from distmem.reader.malloc.glibc import Glibc
from distmem.reader.malloc.pymalloc import Arenas
from distmem.reader.memory import Gone, Memory, Unreadable, is_pointer
from distmem.reader.models import steps
from distmem.reader.models import training as models
from distmem.reader.models.training import Training
from distmem.reader.records import Request, Snapshot
from distmem.reader.sites import GUESS_SECONDS, Sites

STAGE_SECONDS = 4.0  # Of CPU, for each stage, so that a slow one leaves time for the next.
_MAX_ARRAYS = 16
_LAZY_BYTES = 2**17  # malloc maps a block from this size on, and only then can it stay untouched.


def take(
    memory: Memory, interpreter: Interpreter | None, request: Request, seconds: float
) -> Snapshot:
    """With no interpreter, it has malloc's blocks alone. Raises Gone."""
    started, snapshot = time.process_time(), Snapshot(seconds, request.is_deep)
    memory.refresh()
    arenas = []
    if interpreter:
        interpreter.objects.types.forget()
        with contextlib.suppress(Unreadable):
            arenas = Arenas(interpreter).spans() if request.is_deep or request.with_blocks else []
        try:
            with np.errstate(all="ignore"):  # Torn numbers may overflow.
                _read_python(interpreter, arenas, request, snapshot)
        except Unreadable:
            snapshot.is_partial = snapshot.ran_out = True
    if request.is_census:
        snapshot.regions = regions.read(memory)
    if request.with_blocks:
        with contextlib.suppress(Unreadable):
            census = Census(memory, time.process_time() + STAGE_SECONDS)
            snapshot.native = census.take(Glibc(memory), arenas)
            snapshot.is_partial |= not census.is_whole
    if memory.is_gone:
        raise Gone
    snapshot.cpu_seconds = time.process_time() - started
    return snapshot


def _read_python(
    interpreter: Interpreter, arenas: list[tuple[int, int]], request: Request, snapshot: Snapshot
) -> None:
    heap = Heap(interpreter.objects, request.is_deep)
    roots = Roots(interpreter, heap.frames, interpreter.threads())
    training = models.find(interpreter, heap, roots) if request.is_census else None
    if request.is_census:  # Calls have come and gone since.
        roots = Roots(interpreter, heap.frames, interpreter.threads())
    groups = roots.of_the_job()
    snapshot.stacks = stacks.summary(roots.stacks)
    walk = Walk(heap, roots.is_users_class)
    if request.is_census:
        walk.locate = functools.partial(_locate, interpreter.memory, training)
    # runpy and exec hold these very dicts, and a variable in one must keep its plain name.
    walk.seen.add(np.array([*roots.users_namespaces, interpreter.module_table], np.int64))
    try:
        walk.deadline = time.process_time() + STAGE_SECONDS
        for group in groups:
            walk.names(group)
        codes = _codes(walk, roots)
        if request.is_deep:
            walk.in_libraries, walk.deadline = True, time.process_time() + STAGE_SECONDS
            walk.modules(roots.of_libraries())
    except OutOfTime:
        snapshot.is_partial, snapshot.ran_out = True, not walk.in_libraries
        codes = _codes(walk, roots)
    snapshot.tables = reverb.find_tables(heap.classes, _instances(walk, reverb.SERVER), heap.layout)
    snapshot.arrays = sorted(walk.large_arrays, key=lambda array: -array[1])[:_MAX_ARRAYS]
    if request.is_deep:
        _read_unreached(walk, arenas, snapshot)
    snapshot.paths = walk.totals.heaviest()
    _find_sites(interpreter, heap, roots, codes, request, snapshot)
    if request.is_census:
        for table in snapshot.tables:
            table.item_bytes = reverb_items.weigh(heap.classes, table.address)
        snapshot.small_object_bytes = round(walk.small_object_bytes)
        own = {slot.name for group in groups for slot in group}
        tops = {path.label for path in snapshot.paths if path.parent is None} - own
        snapshot.modules, snapshot.libraries = len(roots.modules), sorted(tops & {*roots.modules})
    if training:
        snapshot.model = training.model
        if request.wants_steps:
            steps.find(interpreter, heap, training)


def _locate(
    memory: Memory, training: Training | None, array: Array, block: Block
) -> tuple[float, float, float, float]:
    """A block's bytes that are the model's, on a device, untouched, and mapped."""
    if training and training.has(array, block):
        return block.bytes, 0, 0, 0
    if array.is_on_device:
        return 0, block.bytes, 0, 0
    if block.bytes < _LAZY_BYTES or not is_pointer(block.data & ~7):
        return 0, 0, 0, 0
    own, mapped = memory.resident_shares(block.data, block.bytes)
    return 0, 0, block.bytes * (1 - own - mapped), block.bytes * mapped


def _read_unreached(walk: Walk, arenas: list[tuple[int, int]], snapshot: Snapshot) -> None:
    walk.in_libraries, walk.deadline = False, time.process_time() + STAGE_SECONDS
    found = unreached.search(walk, arenas)
    walk.deadline = time.process_time() + STAGE_SECONDS
    graph = garbage.Graph(walk, found)
    dead, snapshot.cycles = graph.dead()
    hidden = graph.hidden()
    snapshot.is_partial |= not graph.is_whole
    del graph
    walk.deadline = time.process_time() + STAGE_SECONDS
    try:
        walk.follow(dead)
        walk.follow(hidden)
    except OutOfTime:
        snapshot.is_partial = snapshot.ran_out = True


def _instances(walk: Walk, name: str) -> list[int]:
    kinds = walk.heap.catalogue.types
    return [
        a
        for number, some in walk.foreign.items()
        if kinds[number].names[0].endswith(name)
        for a in some
    ]


def _codes(walk: Walk, roots: Roots) -> list[int]:
    """Of the functions that the job's variables reach, and of the user's classes among them."""
    heap = walk.heap
    functions = np.concatenate([np.zeros(0, np.int64), *walk.functions])
    found = heap.pages[functions + heap.layout.function_code].tolist()
    for kind in heap.catalogue.types.values():
        if kind.is_instance and roots.is_users_class(kind.address):
            found += _methods(heap, kind.address)
    return found


def _methods(heap: Heap, address: int) -> list[int]:
    objects, found = heap.objects, []
    with contextlib.suppress(Unreadable):
        for _, value in objects.entries(objects.namespace(address)):
            if objects.type_of(value).kind == Kind.FUNCTION:
                found.append(objects.memory.word(value + heap.layout.function_code))
    return found


def _find_sites(
    interpreter: Interpreter,
    heap: Heap,
    roots: Roots,
    codes: list[int],
    request: Request,
    snapshot: Snapshot,
) -> None:
    seconds = request.patience_seconds
    if request.starter == compiles.STARTER:
        samples = stacks.sample(heap.frames, roots.stacks, seconds)
        snapshot.recompiled = compiles.identify(interpreter, heap.frames, heap.classes, samples)
        if (found := snapshot.recompiled) and (found.changing or seconds >= GUESS_SECONDS):
            snapshot.sites[request.starter] = found.site
    if not request.holders and request.starter in (None, compiles.STARTER):
        return
    sites = Sites(heap.frames, roots.stacks, interpreter.is_users, codes, seconds)
    if request.starter not in (None, compiles.STARTER):
        snapshot.sites[request.starter] = sites.of_starter(request.starter)
    follower = Follower(interpreter, heap.frames)
    for labels in request.holders:
        methods = []
        with contextlib.suppress(Unreadable):
            for owner in list(follower.find(labels[:-1]))[:1] if labels[1:] else ():
                methods += _methods(heap, heap.objects.type_of(owner).address)
        snapshot.sites["".join(labels)] = sites.of_holder(labels, methods)
