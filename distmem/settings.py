"""Every setting, defined once. The flags and the Python arguments derive from it."""

from __future__ import annotations

import dataclasses
import difflib
import fnmatch
import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Optional

from distmem.errors import DistmemError


def _number(low: float, high: float = math.inf) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        wanted = (
            f"a number from {low:g} to {high:g}" if high < math.inf else f"a number from {low:g} up"
        )
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        if isinstance(value, bool) or not math.isfinite(number) or not low <= number <= high:
            raise ValueError(wanted)
        return number

    return parse


def _choice(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return str(value)

    return parse


def _text(value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)) or not os.fspath(value):
        raise ValueError("a name that is not empty")
    return os.fspath(value)


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, (list, tuple, set)) or not all(isinstance(n, str) for n in names):
        raise ValueError("names separated by commas")
    return tuple(name.strip() for name in names if name.strip())


def _setting(default: Any, parse: Callable[[Any], Any], help: str) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "help": help})


@dataclasses.dataclass(frozen=True)
class Settings:
    dir: Optional[str] = _setting(
        None, _text, "The run directory. By default a new one under distmem_runs/."
    )
    interval_secs: float = _setting(1.0, _number(0.01, 3600), "Seconds between samples.")
    # 2 MiB/s gathers twice this in the shortest window, and 300 MiB/h gathers it in 5 minutes.
    min_growth_mb: float = _setting(24.0, _number(0), "Less growth, in MiB, is never a leak.")
    # Half of the slowest leak that distmem promises to find: 1.6 GiB a week.
    min_rate_mb_per_hour: float = _setting(
        10.0, _number(0), "Slower growth, in MiB an hour, is never a leak."
    )
    limit_mb: Optional[float] = _setting(
        None, _number(1), "The job's memory limit in MiB. By default the cgroup's, else the host's."
    )
    on_limit: str = _setting(
        "warn",
        _choice("warn", "stop"),
        "warn, or stop: end the job gracefully shortly before memory runs out.",
    )
    ignore: tuple[str, ...] = _setting(
        (), _names, "Nodes, groups or holders known to grow: still shown, never alarmed on."
    )
    memray_pause_ms: float = _setting(
        0.0,
        _number(0),
        "Get a native leak's stack from memray, if that pauses the node no longer than this.",
    )
    job: Optional[str] = _setting(
        None, _text, "The job's name. Recordings with the same name make one report."
    )

    def ignores_node(self, name: str) -> bool:
        """By name, group or glob. Nodes that share a process must all be ignored."""
        return any(_names_node(pattern, name) for pattern in self.ignore) or all(
            any(_names_node(pattern, node) for pattern in self.ignore) for node in name.split("+")
        )

    def ignores_holder(self, path: str) -> bool:
        """By any run of whole names in its path, or by glob."""
        return any(
            fnmatch.fnmatchcase(path, pattern)
            or re.search(rf"(?<!\w){re.escape(pattern)}(?!\w)", path)
            for pattern in self.ignore
        )


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def _names_node(pattern: str, name: str) -> bool:
    if pattern == name:
        return True
    return "+" not in name and (
        name.startswith(pattern + "/") or fnmatch.fnmatchcase(name, pattern)
    )


def parse(name: str, value: Any) -> Any:
    """Raises ValueError, saying what was wanted."""
    try:
        return FIELDS[name].metadata["parse"](value)
    except ValueError as wanted:
        raise ValueError(f"must be {wanted}, not {value!r}") from None


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are set, parsed."""
    result = {}
    for name, value in values.items():
        if name not in FIELDS:
            nearest = difflib.get_close_matches(name, FIELDS, 2) or FIELDS
            raise DistmemError(f"distmem has no setting {name!r}; try {' or '.join(nearest)}")
        try:
            if value is not None:
                result[name] = parse(name, value)
        except ValueError as error:
            raise DistmemError(f"distmem's {name} {error}") from None
    return result
