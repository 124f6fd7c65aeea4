"""One comparison of a report with the truth. What the report leaves empty is a miss."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from distmem import units


class Check(NamedTuple):
    name: str
    met: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}" if self.met else f"**{self.name}: {self.detail}**"

    def about(self, subject: str) -> Check:
        return self._replace(detail=f"{subject} {self.detail}")


def near(
    name: str,
    found: float | None,
    true: float | None,
    tolerance: float,
    show: Callable[[float], str] = units.size,
) -> Check:
    if not found or not true:
        return Check(name, False, f"{show(found) if found else None} for {true and show(true)}")
    error = found / true - 1
    return Check(name, abs(error) <= tolerance, f"{show(found)} for {show(true)} ({error:+.1%})")


def mentions(text: str | None, name: str) -> bool:
    """As a whole word."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text or ""))
