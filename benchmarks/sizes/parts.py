"""Whether a node's parts add up, and match those that were planted in it."""

from __future__ import annotations

from typing import Any

from benchmarks.sizes import runs
from benchmarks.sizes.checks import Check, mentions, near
from distmem.report.model import NodeReport

_TOLERANCE = 0.05
_MOST_UNKNOWN = 0.15
CASES = {
    f"parts_{job}": f"planted.{job}"
    for job in ("numpy_replay", "python_corpus", "torch_adam", "jax_adam", "native_and_slack")
}


def accounted_for(node: NodeReport) -> list[Check]:
    total = sum(part.bytes for part in node.parts)
    adds_up = near("sum of parts", total, node.resident_bytes, _TOLERANCE)
    if not total or not node.resident_bytes:
        return [adds_up, Check("unknown", False, "None")]
    share = sum(part.bytes for part in node.parts if part.kind == "unknown") / node.resident_bytes
    return [adds_up, Check("unknown", share < _MOST_UNKNOWN, f"{share:.0%}")]


def _found(node: NodeReport, truth: dict[str, Any], planted: list[dict[str, Any]]) -> Check:
    """By its name, or else with all the others of its kind."""
    name, kind = truth["part"], truth["kind"]
    named = sum(part.bytes for part in node.parts if mentions(part.name, name))
    by_name = near("planted", named, truth["bytes"], _TOLERANCE).about(name)
    by_kind = near(
        "planted",
        sum(part.bytes for part in node.parts if part.kind == kind),
        sum(other["bytes"] for other in planted if other["kind"] == kind),
        _TOLERANCE,
    ).about(f"{name}, as all of kind {kind},")
    return by_name if by_name.met or (named and not by_kind.met) else by_kind


def score(name: str) -> list[Check]:
    run = runs.watch(name, runs.job(CASES[name]))
    planted = run.told("part")
    node = run.node(planted[0])
    return accounted_for(node) + [_found(node, truth, planted) for truth in planted]
