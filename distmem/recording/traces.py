"""Traces that people already have: mprof's .dat, psrecord's log, and CSV."""

from __future__ import annotations

import collections
import csv
import itertools
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from distmem import units
from distmem.collection.nodes import Job, Node
from distmem.collection.readings.rows import TYPICAL_READINGS
from distmem.collection.table import PEAK, SECONDS, Rows
from distmem.errors import DistmemError
from distmem.recording import history
from distmem.recording.contents import Recording, RowsByNode
from distmem.settings import Settings
from distmem.units import MIB

MAX_BYTES = 256 * MIB
MAX_NODES = 2000
_HEADER_LINES = 20
_PEAK_STEPS = 2000
_MAX_VALUE = 2.0**62
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "none", "null", "-"}
_GROUPED = re.compile(r"\d{1,3}(([,.' \u00a0\u202f])\d{3})(\2\d{3})+")  # Such as 1,234,567.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")

Lines = Iterator[tuple[int, str]]
Point = tuple[str, float, float, float]  # Node, seconds, resident and live bytes. NaN: missing.


class _BadLine(ValueError):
    pass


def read(path: Path) -> tuple[Recording, RowsByNode]:
    if path.stat().st_size > MAX_BYTES:
        raise DistmemError(f"{path} is larger than {units.size(MAX_BYTES)}, the limit for a trace")
    columns: dict[str, array[float]] = collections.defaultdict(lambda: array("d"))
    skipped = 0
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            for node, *values in _points(enumerate(file, 1)):
                if not node or math.isnan(values[0] + values[1]):
                    skipped += 1
                    continue
                columns[node].extend(values)
                if len(columns) > MAX_NODES:
                    raise _BadLine(f"it has more than {MAX_NODES:,} nodes, the limit for a trace")
    except UnicodeDecodeError:
        raise DistmemError(
            f"{path} is neither a recording nor UTF-8 text; save a trace as UTF-8"
        ) from None
    except (_BadLine, csv.Error) as error:
        raise DistmemError(f"{path}: {error}") from None
    if not columns:
        why = ": every row lacks its time, its node or its size" * bool(skipped)
        raise DistmemError(f"{path} has no samples{why}")
    recording, rows = _recording(
        path, {name: np.frombuffer(values).reshape(-1, 3) for name, values in columns.items()}
    )
    if skipped:
        recording.job.notes.append(
            f"Skipped {skipped:,} sample{'s' * (skipped > 1)} with a missing value."
        )
    return recording, rows


def _points(lines: Lines) -> Iterator[Point]:
    head = list(itertools.islice(lines, _HEADER_LINES))
    for place, (_, line) in enumerate(head):
        rest = itertools.chain(head[place:], lines)
        words = _key(line)
        if line.split()[:1] in (["MEM"], ["CHLD"]):
            return _mprof(rest)
        if "elapsed_time" in words and ("real_(mb)" in words or "mem_real" in words):
            return (
                _table(rest, ("elapsed_time", None, "mem_real", None), MIB)
                if "mem_real" in words
                else _psrecord(rest)
            )
        if "resident_bytes" in words:
            return _table(rest, ("seconds", "node", "resident_bytes", "live_bytes"), 1)
    raise _BadLine(
        "not a distmem recording, an mprof .dat file, a psrecord log, or a CSV with the columns "
        "seconds,node,resident_bytes"
    )


def _key(text: str) -> str:
    return "_".join(text.lower().replace("-", " ").split())


def _whole_lines(lines: Lines, fields: int) -> Iterator[tuple[int, list[str]]]:
    """A profiler that was killed leaves its last line cut short."""
    for number, line in lines:
        words = line.split()
        if words and (line.endswith(("\n", "\r")) or len(words) >= fields):
            yield number, words


def _mprof(lines: Lines) -> Iterator[Point]:
    latest = -math.inf
    for number, words in _whole_lines(lines, 5):
        if words[0] in ("MEM", "CHLD"):
            is_child = words[0] == "CHLD"
            if len(words) != 3 + is_child:
                raise _BadLine(
                    f"line {number}: expected {words[0]} {'CHILD ' * is_child}MIB SECONDS"
                )
            if words[-2] == "None" or words[-2].startswith("-"):  # It had ended.
                continue
            latest = _number(words[-1], number)
            yield (
                f"child/{words[1]}" if is_child else "main",
                latest,
                _number(words[-2], number) * MIB,
                math.nan,
            )


def _psrecord(lines: Lines) -> Iterator[Point]:
    for number, words in _whole_lines(lines, 4):
        if not words[0].startswith("#"):
            if len(words) < 3:
                raise _BadLine(f"line {number}: expected seconds, CPU and real memory")
            yield "main", _number(words[0], number), _number(words[2], number) * MIB, math.nan


def _table(lines: Lines, wanted: tuple[str | None, ...], scale: int) -> Iterator[Point]:
    first, header = next(lines)
    delimiter = max(",;\t|", key=header.count)
    names = [
        _key(name.lstrip("# "))
        for name in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    ]
    for name in filter(None, wanted):
        if names.count(name) > 1 or (name not in names and name != "live_bytes"):
            problem = "twice the" if name in names else "no"
            raise _BadLine(f"line {first}: the header has {problem} column {name}")
    seconds, node, resident, live = (
        names.index(name) if name in names else None for name in wanted
    )
    assert seconds is not None and resident is not None
    rows = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        number = first + rows.line_num
        if len(row) != len(names) or not row[seconds][:1].isdigit():
            if (
                not "".join(row).strip()
                or row[0].startswith("#")
                or [_key(cell) for cell in row] == names
            ):
                continue
            if "".join(row[len(names) :]).strip() or len(row) <= max(seconds, resident, node or 0):
                raise _BadLine(
                    f"line {number} has {len(row)} fields, and the header has {len(names)}"
                )
            row += [""] * (len(names) - len(row))
        yield (
            "main" if node is None else row[node].strip(),
            _number(row[seconds], number),
            _number(row[resident], number) * scale,
            math.nan if live is None else _number(row[live], number),
        )


def _number(text: str, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = _spelled_otherwise(text.strip(), line)
    if value < 0 or value >= _MAX_VALUE:
        raise _BadLine(f"line {line}: {text.strip()[:40]!r} is no time or size")
    return value


def _spelled_otherwise(text: str, line: int) -> float:
    if text.lower() in _MISSING:
        return math.nan
    if _GROUPED.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    if _AMBIGUOUS.fullmatch(text):
        raise _BadLine(
            f"line {line}: the comma in {text!r} may mark thousands or decimals; write it without"
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise _BadLine(f"line {line}: {text[:40]!r} is not a number") from None


def _recording(path: Path, tables: dict[str, history.Array]) -> tuple[Recording, RowsByNode]:
    start = min(table[:, 0].min() for table in tables.values())
    origin = start if start > 1e8 else 0  # Unix times.
    end = float(max(table[:, 0].max() for table in tables.values()) - origin)
    job = Job(path.name, "", path.name, 0, Settings(), "trace", seconds=end, is_finished=True)
    job.notes.append(
        "A trace shows no buffers and no holders, and no slack unless it has live_bytes."
    )
    recording, rows = Recording(job), {}
    for key, (name, table) in enumerate(tables.items(), 1):
        seconds, resident, live = table[table[:, 0].argsort(kind="stable")].T
        seconds = seconds - origin
        recording.nodes[key] = Node(key, name, 0, float(seconds[0]), float(seconds[-1]))
        rows[key] = to_rows(key, seconds, resident, live)
    job.footprint_bytes = _in_use(recording, rows.items())
    job.peak_bytes, job.peak_seconds = _peak([samples for samples, _ in rows.values()], end)
    for place, stream in enumerate(("samples", "readings")):
        recording.histories[stream].append(np.concatenate([each[place] for each in rows.values()]))
    return recording, rows


def to_rows(
    node: int, seconds: history.Array, resident: history.Array, live: history.Array
) -> tuple[Rows, Rows]:
    """Samples and readings. What is resident but not live is taken to be slack."""
    samples = history.blank(
        "samples",
        len(seconds),
        node=node,
        seconds=seconds,
        peak=resident,
        resident=resident,
        anonymous=resident,
    )
    seconds, resident, live = (column[~np.isnan(live)] for column in (seconds, resident, live))
    earlier = np.maximum(np.arange(len(live))[:, None] - np.arange(TYPICAL_READINGS), 0)
    readings = history.blank(
        "readings",
        len(seconds),
        node=node,
        seconds=seconds,
        peak=live,
        live=live,
        anonymous=resident,
        typical_live=np.sort(live[earlier])[:, TYPICAL_READINGS // 2],
        touched=live,
        kept=resident - live,
    )
    return samples, readings


def _peak(nodes: list[Rows], end: float) -> tuple[float, float]:
    """Of their sum: at each node's own peak, and at even steps."""
    tops = [samples[samples[:, PEAK].argmax(), SECONDS] for samples in nodes]
    times = np.unique(np.append(np.linspace(0, end, _PEAK_STEPS), tops))
    total = np.zeros(len(times))
    for samples in nodes:
        total += np.interp(times, samples[:, SECONDS], samples[:, PEAK], left=0, right=0)
    return float(total.max()), float(times[total.argmax()])


def _in_use(recording: Recording, rows: Iterable[tuple[int, tuple[Rows, Rows]]]) -> float:
    ends = [(recording.nodes[key], samples[-3:, PEAK].max()) for key, (samples, _) in rows]
    return float(sum(last for node, last in ends if recording.counts_towards_limit(node)))
