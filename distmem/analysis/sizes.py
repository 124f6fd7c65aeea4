"""The size of a path now, from its size in a snapshot and from the readings since."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from distmem.analysis.holders import Branch, Tree
from distmem.analysis.signals import Evidence
from distmem.recording.findings import Cause, Holder

_TRUST_SECONDS = 20.0  # A census so recent is better than what was worked out from an older one.


@dataclasses.dataclass
class Sizes:
    evidence: Evidence
    cause: Cause | None
    seconds: float  # Now.

    def reading(self, column: str, seconds: float | None = None) -> float:
        """NaN where there is none. A tick's reading comes just after its sample."""
        readings = self.evidence.readings
        at = readings.at(self.seconds + 0.5 if seconds is None else seconds)
        return float(readings[column][at]) if len(readings) else math.nan

    def length(self, labels: Sequence[str], buffer: str | None = None) -> float | None:
        """Of a container that the readings follow."""
        for slot, gauge in enumerate(self.evidence.node.gauges):
            is_same = gauge.labels == list(labels) or (gauge.name == buffer and not gauge.labels)
            if is_same and not gauge.others and not np.isnan(now := self.reading(f"gauge{slot}")):
                return now
        return None

    def gain(self, branch: Branch) -> float:
        """Since its snapshot, in it and below it."""
        path = branch.path
        if path.length > 1 and (length := self.length(branch.labels, branch.buffer)) is not None:
            return (length - path.length) * path.bytes / path.length
        for holder in self.cause.holders if self.cause else ():
            if tuple(holder.labels) == branch.labels:
                return self._leaked(holder, branch.seconds)
        return sum(map(self.gain, branch.children))

    def refreshed(self, holder: Holder, censuses: Sequence[Tree]) -> Holder:
        if holder.bytes is None:
            return holder
        size, length, seconds = holder.bytes, holder.length, holder.seconds
        for tree in censuses[-1:]:
            same = (b for b in tree.by_key.values() if list(b.labels) == holder.labels)
            if (branch := next(same, None)) and tree.seconds > seconds - _TRUST_SECONDS:
                size, length, seconds = branch.path.bytes, branch.path.length, tree.seconds
        now = self.length(holder.labels)
        if now is None or length <= 1:
            factor = 1 + self._leaked(holder, seconds) / max(size, 1)
        else:
            factor = now / length
        items = round(length * factor) if length > 0 else length
        contents = holder.contents.replace(f" of {holder.length:,} ", f" of {items:,} ", 1)
        return replace(
            holder, contents=contents, bytes=size * factor, length=items, seconds=self.seconds
        )

    def _leaked(self, holder: Holder, since_seconds: float) -> float:
        """By its share of the leak."""
        leak, waited = self.evidence.assessment.leak, max(self.seconds - since_seconds, 0)
        return leak.per_second * waited * (holder.share or 0) if leak else 0
