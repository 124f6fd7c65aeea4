"""Allocated memory rises, and nothing that Python holds explains it."""

from __future__ import annotations

from distmem.analysis import holders, resources
from distmem.analysis.mechanisms.leak import MAX_HOLDERS, Leak, holder, largest_fall
from distmem.reader.records import DEAD
from distmem.recording.findings import Cause

FIXES = {"native": "Flush or close the native objects that the loop uses, such as a Reverb writer."}
FELL = "unexplained: memory fell between the snapshots"
_PYTHON_SHARE = 0.3  # Of the growth. With so much in small objects, it is Python's after all.
_TYPE_SHARE = 0.05
_MAX_TYPES = 8


def explain(leak: Leak) -> Cause | None:
    evidence, deep = leak.evidence, leak.deep
    growth, readings = evidence.assessment.leak, evidence.readings
    if not evidence.node.is_python and evidence.samples.has("writable"):
        text = "it is not a Python process"
        return Cause("native", text, native_types=_growing_types(leak), is_explained=True)
    if len(deep) < 2 or not growth or not evidence.has_readings:
        return None
    start, live = readings.at(growth.onset_seconds), readings["typical_live"]
    lately, least = largest_fall(live[readings.at(deep[-2].seconds) :]), evidence.min_growth_bytes
    # A collection may have taken the evidence. No native leak gives back half of all that it took.
    if lately > max(least, growth.per_second * growth.window_seconds / 2) or (
        largest_fall(live[start:]) > max(least, (live[start:].max() - live[start]) / 2)
    ):
        return Cause(evidence=FELL, holders=leak.holders)
    small = readings["small_objects"][-1] - readings["small_objects"][start]
    grown = growth.per_second * (readings.seconds[-1] - readings.seconds[start])
    is_pythons = small >= _PYTHON_SHARE * grown or any(
        h.path.startswith(DEAD) for h in leak.holders
    )
    on_device = evidence.assessment.signal in resources.DEVICE_BYTES
    if is_pythons or deep[-1].snapshot.ran_out or on_device:
        return None
    text = "allocated memory rises, but nothing that Python holds explains it"
    picks = holders.growing(leak.trees[-3:], lambda branch: branch.path.opaque, 0)
    owners = [holder(b) for b, _ in picks if b.is_opaque and b.path.length > 0][:MAX_HOLDERS]
    if owners:
        text = f"allocated memory rises with the native objects in {owners[0].path}"
    types = _growing_types(leak)
    return Cause("native", text, owners or leak.holders, native_types=types, is_explained=True)


def _growing_types(leak: Leak) -> list[tuple[str, int]]:
    """malloc's blocks that gained a fair part of the growth, fastest first, with their bytes."""
    counted = [(t.seconds, t.snapshot.native.types) for t in leak.trees if t.snapshot.native]
    growth = leak.evidence.assessment.leak
    if len(counted) < 2 or not growth or leak.evidence.assessment.signal == "off_heap":
        return []
    (began, before), (ended, after) = counted[0], counted[-1]
    gains = {name: size - before.get(name, 0) for name, size in after.items()}
    least = _TYPE_SHARE * growth.per_second * (ended - began)
    # A batch can be larger the second time by chance, but it does not hold all growth so far.
    age_ratio = (ended - growth.onset_seconds) / (ended - began)
    names = [name for name in gains if least <= gains[name] <= 2 * after[name] / age_ratio]
    names.sort(key=lambda name: -gains[name])
    return [(name, after[name]) for name in names[:_MAX_TYPES]]
