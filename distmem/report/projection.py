"""A run's peak at another scale: with more workers, a larger buffer or a larger model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Optional

import numpy as np
from msgspec import Struct

from distmem import units
from distmem.errors import DistmemError
from distmem.recording.history import Array
from distmem.report import capacity, makeup, scaling, siblings
from distmem.report.model import NodeReport, PartReport, Report

# Each amount is a low, a likely and a high estimate.
_MEASURED = np.array([0.93, 1, 1.07])
# Activations grow with the width, which is the root of the count, and temporaries with the count.
_WORKING_POWERS = np.array([0.5, 0.75, 1])
_ITEM_POWERS = np.array([0, 0, 0.5])  # An item may hold a recurrent state.
_IMPORTS_SHARE = 0.7  # Importing a framework mallocs about so much for each byte of its modules.
_RUN_ERROR = np.array([0.97, 1, 1.03])  # Between two runs of one job.


class Change(Struct):
    name: str
    bytes: float


class Projection(Struct):
    peak_bytes: float
    peak_bytes_interval: tuple[float, float]
    measured_peak_bytes: float
    limit_bytes: Optional[float]
    changes: list[Change]
    fits: Optional[bool] = None
    request_bytes: Optional[float] = None
    largest_capacity: Optional[int] = None
    summary: str = ""
    notes: list[str] = []


def project(
    report: Report,
    others_bytes: float,
    counts: Mapping[str, int],
    items: int | None,
    parameters: float | None,
) -> Projection:
    """`others_bytes` are those that the limit counts and the job's own total does not."""
    if not report.peak_bytes or not report.total_bytes:
        raise DistmemError("the run has no samples yet")
    nodes = makeup.together(makeup.processes(report.nodes))
    ratio = _parameter_ratio(report, parameters)
    chosen = _main_buffers(nodes, is_needed=items is not None)
    factors = _factors(nodes, counts)
    model, filling, copies = np.zeros((3, 3))
    item_bytes = 0.0
    for node in nodes:
        own_model, own_filling = _of_the_model(node, ratio), np.zeros(3)
        for part in filter(_is_buffer, node.parts):
            is_chosen = any(part is each for each in chosen)
            full = (items if is_chosen and items else part.capacity or 0) * (part.item_bytes or 0)
            own_filling += (full - part.bytes) * _MEASURED + full * (ratio**_ITEM_POWERS - 1)
            item_bytes += (part.item_bytes or 0) * factors[node.name] * is_chosen
        model, filling = model + own_model, filling + own_filling
        whole = node.private_bytes + (node.recurring_peak_bytes or 0) + own_model + own_filling
        copies += whole * (factors[node.name] - 1)
    recurring = max(node.recurring_peak_bytes or 0 for node in nodes)
    # A peak at loading comes before the buffers fill.
    base = np.maximum(
        report.peak_bytes + np.minimum(filling, 0), report.total_bytes + recurring + filling
    )
    low, likely, high = np.sort(np.maximum(base + model + copies, 0) * _RUN_ERROR).tolist()
    limits = [host.limit_bytes for host in report.hosts]
    changes = {"more or fewer nodes": copies[1], "full buffers": filling[1], "the model": model[1]}
    result = Projection(
        likely,
        (low, high),
        report.peak_bytes,
        sum(filter(None, limits)) if all(limits) else None,
        [Change(name, float(size)) for name, size in changes.items() if abs(size) >= units.MIB],
    )
    _judge(result, report, others_bytes)
    if result.limit_bytes and item_bytes and result.fits is not None:
        left = result.limit_bytes * (1 - capacity.SPARE_SHARE) - others_bytes - likely
        asked = items or chosen[0].capacity or 0
        result.largest_capacity = max(int(asked + left / item_bytes), asked * result.fits)
    return result


def _judge(result: Projection, report: Report, others_bytes: float) -> None:
    room = result.limit_bytes and result.limit_bytes - others_bytes
    doubts = [f"{node.name} leaks, so no size is safe for long." for node in report.leaks[:1]]
    if report.outcome in ("oom-killed", "failed"):
        doubts.append("The run was cut short, so its true peak may be higher.")
    doubts += [
        f"{node.name} is filling towards a ceiling that is not known."
        for node in report.nodes
        if node.verdict == "filling" and not node.ceiling_bytes
    ][:1]
    if all(node.verdict == "undecided" for node in report.nodes) and report.outcome != "finished":
        doubts.append("The run is too short to show its size: run it for a minute or more.")
    result.notes = doubts
    if room is not None and (result.peak_bytes > room or not doubts):
        result.fits = result.peak_bytes <= room
    if not doubts:
        result.request_bytes = capacity.request_bytes(result.peak_bytes)
    low, high = result.peak_bytes_interval
    text = (
        f"would peak at {units.size(result.peak_bytes)} ({units.size(low)} to {units.size(high)})"
    )
    result.summary = f"The job {text}" + (", or more." if doubts else ".")
    if result.limit_bytes and result.fits is not None:
        answer = "Yes: the job will fit" if result.fits else "No: the job will not fit"
        result.summary = f"{answer} its {units.size(result.limit_bytes)} limit. It {text}."
    if len(report.hosts) > 1:
        result.notes.append(f"The limit is that of all {len(report.hosts)} hosts together.")


def _is_buffer(part: PartReport) -> bool:
    return bool(part.capacity and part.item_bytes)


def _main_buffers(nodes: Sequence[NodeReport], is_needed: bool) -> list[PartReport]:
    """The largest when full, and all of the same capacity: its other columns, or its siblings."""
    buffers = [part for node in nodes for part in node.parts if _is_buffer(part)]
    if not buffers and is_needed:
        raise DistmemError(
            "--capacity needs a buffer, and the run shows none with a capacity: run it until the "
            "buffer holds some MiB, or name it with distmem.track_buffer"
        )
    main = max(buffers, key=lambda p: (p.capacity or 0) * (p.item_bytes or 0), default=None)
    return [part for part in buffers if main and part.capacity == main.capacity]


def _parameter_ratio(report: Report, parameters: float | None) -> float:
    count = scaling.parameter_count(report)
    if parameters and not count:
        raise DistmemError(
            "--parameters needs a model, and the run shows none: call distmem.track_parameters"
        )
    return parameters / count if parameters and count else 1.0


def _of_the_model(node: NodeReport, ratio: float) -> Array:
    """What a model of `ratio` times the parameters adds to one node."""
    kinds = makeup.by_kind(node)
    copies = sum(kinds.get(kind, 0) for kind in makeup.MODEL_KINDS)
    is_its_parents = node.private_bytes < (node.resident_bytes - kinds.get("libraries", 0)) / 2
    if not node.parameter_count or is_its_parents:
        return np.zeros(3)
    modules = sum(part.bytes for part in node.parts if part.name == "imported modules")
    native = max(kinds.get("native", 0) - _IMPORTS_SHARE * modules, 0)
    working = native + kinds.get("slack", 0) + node.peak_bytes - node.resident_bytes
    # What is no larger than a few copies of the model most likely is that.
    temporaries = min(working, copies)
    added = (copies + temporaries) * (ratio - 1)
    return added + (working - temporaries) * (ratio**_WORKING_POWERS - 1)


def _factors(nodes: Sequence[NodeReport], counts: Mapping[str, int]) -> dict[str, float]:
    """How many of each node there would be. A rank's workers multiply with the ranks."""
    factors = {node.name: 1.0 for node in nodes}
    for group, count in counts.items():
        pattern = re.compile(rf"(?:^|/){re.escape(group)}(?:[/_-]?(\d+)\b|(?=[#@]|$))")
        found = {name: match for name in factors if (match := pattern.search(name))}
        if not found:
            groups = {re.sub(r"[/_-]?\*.*", "", siblings.family(name)) for name in factors}
            raise DistmemError(
                f"the run has no group {group!r}; it has {', '.join(sorted(groups))}"
            )
        members = {match[1] or name[match.end() :] for name, match in found.items()}
        for name in found:
            factors[name] *= count / len(members)
    return factors


def as_text(result: Projection) -> str:
    lines = [result.summary, "", f"{units.size(result.measured_peak_bytes):>11}  the measured peak"]
    lines += [f"{'+' * (c.bytes > 0) + units.size(c.bytes):>11}  {c.name}" for c in result.changes]
    lines.append("")
    if result.largest_capacity == 0:
        lines.append("It would not fit even with an empty buffer.")
    elif result.largest_capacity:
        lines.append(f"At most {result.largest_capacity:,} items fit in its buffer.")
    if result.request_bytes:
        lines.append(f"Request {units.size(result.request_bytes)}.")
    return "".join(units.printable(line) + "\n" for line in lines + result.notes)
