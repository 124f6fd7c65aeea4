"""JAX goes on compiling after its warm-up."""

from __future__ import annotations

import numpy as np

from distmem.analysis.mechanisms.leak import EXPLAINED_SHARE, Leak
from distmem.analysis.signals import Evidence
from distmem.reader.libraries import compiles
from distmem.reader.records import HIDDEN
from distmem.recording.findings import Cause, Holder

FIXES = {
    "recompilation": "Pass the changing value as an array, and pad shapes to a few fixed sizes."
}
_MIN_COMPILES = 3


def recent_compiles(evidence: Evidence, seconds: float) -> tuple[float, float]:
    """Within `seconds`, and since warm-up."""
    node, readings = evidence.node, evidence.readings
    if "compile" not in node.events:
        return 0, 0
    counts = np.nan_to_num(readings[f"event{node.events.index('compile')}"])
    return counts[-1] - counts[readings.at(evidence.assessment.seconds - seconds)], counts[-1]


def explain(leak: Leak) -> Cause | None:
    growth = leak.evidence.assessment.leak
    is_held = leak.share >= EXPLAINED_SHARE
    if not growth or (is_held and not leak.holders[0].path.startswith(("jax.", "jaxlib.", HIDDEN))):
        return None
    recent, total = recent_compiles(leak.evidence, growth.window_seconds / 2)
    if recent < _MIN_COMPILES:
        return None
    caught = [tree.snapshot.recompiled for tree in leak.trees if tree.snapshot.recompiled]
    found = max(reversed(caught), key=lambda each: bool(each.changing), default=None)
    function, changing = (found.function, found.changing) if found else ("a function", [])
    text = f"{function} keeps being compiled, {total:,.0f} times since warm-up"
    text += f": {' and '.join(changing)} changes" * bool(changing)
    holder = Holder(f"the compiled versions of {function}", ", ".join(changing))
    return Cause("recompilation", text, [holder], starter=compiles.STARTER, is_explained=True)
