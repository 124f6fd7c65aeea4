"""What a node's resident memory is made of. Each byte is in one part.

The job's variables and its model come from a census, and the allocators' shares from the readings.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from distmem.analysis.holders import Tree
from distmem.analysis.named import Named
from distmem.analysis.signals import Evidence
from distmem.analysis.sizes import Sizes
from distmem.reader.records import Regions
from distmem.recording.findings import Part
from distmem.units import MIB

INTERPRETER_BYTES = 16 * MIB  # Python alone takes less, so such a process needs no census.
_STALE_BYTES, _STALE_SHARE = 12 * MIB, 0.08
_MODULE_BYTES = 48 * 1024  # Of small objects. PyTorch's and TensorFlow's average about 30 KiB.
_LEAST_PART_BYTES = 64 * 1024
_ALWAYS_SHOWN = ("parameters", "optimizer", "buffer")
_HINT_ERROR = 0.03


def stale_bytes(anonymous: float) -> float:
    """How far a node may move before its census no longer says what it is made of."""
    return max(_STALE_BYTES, _STALE_SHARE * anonymous)


def inherited_bytes(evidence: Evidence, row: int) -> float:
    """What a fork still shares with its parent. Until that is measured, all but its footprint."""
    samples = evidence.samples
    if not evidence.node.is_fork:
        return 0
    if math.isnan(measured := float(samples["inherited"][row])):
        return max(float(samples["anonymous"][row] - samples["footprint"][row]), 0)
    return measured


def of(sizes: Sizes, row: int, censuses: Sequence[Tree]) -> tuple[list[Part], list[Part]]:
    """On the host, at that row of the samples, and on the device. The largest come first."""
    samples = sizes.evidence.samples
    resident, files, shared = (
        float(samples[c][row]) for c in ("resident", "file", "shared_memory")
    )
    if math.isnan(files):  # A trace.
        return [Part("unknown", "unknown", resident)], []
    anonymous, census = resident - files - shared, _nearest(censuses, resident - files - shared)
    if not census:
        host = [Part("libraries and mapped files", "libraries", files)]
        host += [Part("shared memory", "shared", shared), *_without_census(sizes, row, anonymous)]
        return _sorted(host), _sorted(_on_device(sizes, row, []))
    named = Named(census, sizes)
    mapped = min(named.mapped_bytes, files + shared)
    host = _private(sizes, named, anonymous + mapped, mapped)
    host += [Part("shared memory", "shared", shared - mapped)]
    host += _files(sizes, census, files, max(mapped - shared, 0))
    return _sorted(host), _sorted(_on_device(sizes, row, named.on_device()))


def _nearest(censuses: Sequence[Tree], anonymous: float) -> Tree | None:
    """The latest may have been taken at a peak."""
    return min(
        reversed(censuses),
        key=lambda tree: max(abs(_regions(tree).anonymous - anonymous), stale_bytes(anonymous)),
        default=None,
    )


def _regions(census: Tree) -> Regions:
    return census.snapshot.regions or Regions()


def _without_census(sizes: Sizes, row: int, anonymous: float) -> list[Part]:
    node, inherited = sizes.evidence.node, min(inherited_bytes(sizes.evidence, row), anonymous)
    if inherited and anonymous >= INTERPRETER_BYTES:
        own = _recent(sizes, anonymous - inherited, -math.inf)
        return [Part("pages shared with its parent", "shared", inherited), *own]
    if not node.is_python:
        return [Part("its heap", "native", anonymous)]
    if anonymous < INTERPRETER_BYTES:
        return [Part("Python and its modules", "libraries", anonymous)]
    slack = _slack_bytes(sizes, sizes.seconds, anonymous, 0)
    return [Part("slack", "slack", slack), *_recent(sizes, anonymous - slack, -math.inf)]


def _private(sizes: Sizes, named: Named, total: float, mapped: float) -> list[Part]:
    """Anonymous memory, and the `mapped` bytes of files and segments that variables hold."""
    census, regions = named.tree, _regions(named.tree)
    then = census.seconds + 0.5
    touched = np.nan_to_num(sizes.reading("off_heap") - sizes.reading("off_heap", then))
    touched = float(np.clip(touched, 0, named.untouched_bytes))
    held = _with_hint(sizes, named.parts(touched / max(named.untouched_bytes, 1)))
    tables, held = _tables(sizes, sizes.seconds), [p for p in held if p.bytes > 0]
    held = [part for part in held if all(part.name != table.name for table in tables)] + tables
    small = float(np.nan_to_num(sizes.reading("small_objects", then)))
    small = max(small - census.snapshot.small_object_bytes - named.libraries_data_bytes, 0)
    modules = min(small, census.snapshot.modules * _MODULE_BYTES)
    outside = [
        Part("libraries' data", "libraries", regions.library_data),
        Part("threads' stacks", "native", regions.stacks),
    ]
    heap = total - mapped - _total(outside)
    slack = _slack_bytes(sizes, sizes.seconds, heap, named.untouched_bytes - touched)
    known = [
        *outside,
        Part("imported modules", "libraries", modules),
        Part("slack", "slack", slack),
    ]
    rest = total - _total(known) - _total(held)
    if rest < 0:  # Something has been freed since, or a sample of items weighed too much.
        rise = sizes.evidence.node.last_rise
        brief = [part for part in held if rise and part.name == rise.holder]
        held = [p for p in held if p not in brief] + _scaled(brief, _total(brief) + rest)
        return _scaled(known, min(_total(known), total)) + _scaled(held, total - _total(known))
    heap_then = regions.anonymous - _total(outside)
    rest_then = heap_then + mapped - modules - named.held_bytes - _total(_tables(sizes, then))
    rest_then -= _slack_bytes(sizes, then, heap_then, named.untouched_bytes)
    is_native = bool(sizes.cause and sizes.cause.mechanism in ("native", "recompilation"))
    new = rest - max(rest_then, 0)
    new *= new > stale_bytes(regions.anonymous) and not is_native
    loose = min(small - modules, rest - new)
    return [
        *known,
        *held,
        *_recent(sizes, new, census.seconds),
        Part("other Python objects", "unknown", loose),
        _native(sizes, rest - new - loose, tables),
    ]


def _slack_bytes(sizes: Sizes, seconds: float, heap: float, untouched: float) -> float:
    """Free blocks that are resident: what the allocator keeps, if the heap has room for it."""
    kept, live = (sizes.reading(column, seconds + 0.5) for column in ("kept", "live"))
    return 0 if math.isnan(kept) else max(min(kept, heap - max(live - untouched, 0)), 0)


def _tables(sizes: Sizes, seconds: float) -> list[Part]:
    """Buffers that no variable's path weighs, such as Reverb's."""
    account, row = sizes.evidence.account, sizes.evidence.readings.at(seconds + 0.5)
    return [
        Part(
            *(buffer.gauge.name, "buffer", float(buffer.items[row]) * buffer.item_bytes),
            *(int(buffer.items[row]), buffer.gauge.capacity, buffer.item_bytes or None),
        )
        for buffer in (account.buffers if account else ())
        if buffer.gauge.item_bytes is None
    ]


def _native(sizes: Sizes, size: float, tables: list[Part]) -> Part:
    for table in tables:
        if table.items and not table.item_bytes:  # Neither weighed nor seen filling.
            name = f"{table.name}, with other native blocks"
            return replace(table, name=name, bytes=size, item_bytes=size / table.items)
    has_books = not math.isnan(sizes.reading("kept"))
    return Part("native blocks" if has_books else "native blocks and slack", "native", size)


def _recent(sizes: Sizes, size: float, since_seconds: float) -> list[Part]:
    """What came after the census. A glimpse of the rise may have seen what holds it."""
    rise = sizes.evidence.node.last_rise
    if not rise or not rise.holder or rise.seconds < since_seconds:
        return [Part("not yet inspected", "unknown", size)]
    held = min(rise.holder_bytes, size)
    return [Part(rise.holder, "data", held), Part("not yet inspected", "unknown", size - held)]


def _with_hint(sizes: Sizes, parts: list[Part]) -> list[Part]:
    """Plain arrays are parameters only if a hint has said how large those are."""
    facts = sizes.evidence.node.facts
    if not facts or not facts.parameter_bytes or any(p.kind == "parameters" for p in parts):
        return parts
    size = facts.parameter_bytes
    return [
        replace(p, kind="parameters")
        if p.kind == "data" and abs(p.bytes - size) <= _HINT_ERROR * size
        else p
        for p in parts
    ]


def _files(sizes: Sizes, census: Tree, total: float, named_bytes: float) -> list[Part]:
    """Less the `named_bytes` that are counted under a variable."""
    samples = sizes.evidence.samples
    data = [Part(f"mapped {name}", "files", size) for name, size in _regions(census).files.items()]
    code = total - named_bytes
    if data:
        code = min(max(float(samples["file"][samples.at(census.seconds)]) - _total(data), 0), code)
    return [Part("libraries' code", "libraries", code), *_scaled(data, total - named_bytes - code)]


def _on_device(sizes: Sizes, row: int, named: list[Part]) -> list[Part]:
    if not (named or sizes.evidence.readings.has("device") or sizes.evidence.samples.has("gpu")):
        return []
    used, kept = (float(np.nan_to_num(sizes.reading(c))) for c in ("device", "device_kept"))
    used, whole = max(used, _total(named)), np.nan_to_num(sizes.evidence.samples["gpu"][row])
    return [
        *named,
        Part("other arrays", "unknown", used - _total(named)),
        Part("slack", "slack", kept),
        Part("outside the framework's pool", "native" if used else "unknown", whole - used - kept),
    ]


def _total(parts: Iterable[Part]) -> float:
    return sum(part.bytes for part in parts)


def _scaled(parts: list[Part], total: float) -> list[Part]:
    factor = max(total, 0) / max(_total(parts), 1)
    return [replace(part, bytes=part.bytes * factor) for part in parts]


def _sorted(parts: list[Part]) -> list[Part]:
    merged: dict[str, Part] = {}
    for part in parts:
        same = merged.get(part.name)
        merged[part.name] = replace(
            same or part, bytes=round(part.bytes + (same.bytes if same else 0))
        )
    kept = [p for p in merged.values() if p.bytes >= _LEAST_PART_BYTES or p.kind in _ALWAYS_SHOWN]
    return sorted((p for p in kept if p.bytes > 0), key=lambda part: -part.bytes)
