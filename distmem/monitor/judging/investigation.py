"""When to take a snapshot of one node, how deep, and when to leave it alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from distmem.analysis import cause, holders, resources
from distmem.analysis.holders import Branch, Tree
from distmem.analysis.mechanisms import native, recompilation
from distmem.analysis.signals import Evidence
from distmem.collection.budget import Budget
from distmem.reader.libraries import compiles
from distmem.reader.records import Request, Snapshot
from distmem.recording.findings import Cause
from distmem.settings import Settings
from distmem.units import MIB

_SHARE, _BURST_SECONDS = 0.002, 20.0  # Of a core, for one node's snapshots.
_MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 3.0, 300.0
_MAX_LEAK_GAP_SECONDS = 20.0
_GRACE_SECONDS = 10.0  # How long an alarm waits for a first snapshot, which may find a buffer.
_PATIENCE_SECONDS = 3.0
_SETTLED_BYTES = 64 * MIB  # A node that holds this much gets a snapshot even if it never grows.
_MAX_DEEP = 4
_MAX_SITES = 3
_RECENT_SECONDS = 10.0


def evidence_bytes(settings: Settings) -> float:
    """A high threshold gathers no less evidence, so that a report can lower it later."""
    return min(max(settings.min_growth_mb, 0.25), Settings.min_growth_mb) * MIB


class Investigation:
    def __init__(self, ask: Callable[[Request], None], trees: Callable[[], list[Tree]]) -> None:
        self._ask, self._trees = ask, trees
        self._budget = Budget(_SHARE, _BURST_SECONDS)
        self._is_waiting = False
        self._asked_at = -math.inf
        self._answers = 0
        self._gap_seconds = _MIN_GAP_SECONDS
        self._level = math.inf  # Of live bytes at the last snapshot, or the lowest before any.
        self._rises = self._deep = 0
        self._unexplained_bytes = 0.0  # The growth that last earned a calm node a deep snapshot.
        self._closed_at_rate: float | None = None
        self._has_sought_site = False

    @property
    def is_open(self) -> bool:
        return self._closed_at_rate is None

    def may_alarm(self, seconds: float) -> bool:
        return (
            not self._is_waiting or self._answers > 0 or seconds - self._asked_at > _GRACE_SECONDS
        )

    def receive(self, snapshot: Snapshot | None) -> None:
        """None if it failed."""
        self._is_waiting, self._answers = False, self._answers + 1
        self._budget.spend(snapshot.cpu_seconds if snapshot else 1)

    def advance(self, evidence: Evidence, known: Cause | None) -> Cause | None:
        """After each assessment: the cause as it now stands. Asks for what is still missing."""
        assessment = evidence.assessment
        if assessment.verdict != "leak":
            self._reopen()
            if evidence.has_readings and self._is_free:
                self._survey(evidence)
            return known
        rate = assessment.leak.per_second if assessment.leak else 0
        if self._closed_at_rate is not None:
            # A closed case stays closed unless a second leak joins, or a count names it better.
            implied = resources.LEAKS[assessment.signal or ""].mechanism
            is_named = not implied or (known and known.mechanism == implied)
            if rate <= 1.5 * self._closed_at_rate and is_named:
                return known
            self._reopen()
        trees = self._trees()
        found = cause.explain(evidence, trees)
        if self._has_sought_site and known and known.is_explained and not found.is_explained:
            found = known
        if evidence.node.is_python and not evidence.has_readings:
            self._closed_at_rate = rate if evidence.node.unread else None
        elif self._is_free and not self._pursue(
            evidence, found, cause.since_onset(evidence, trees)
        ):
            self._closed_at_rate = rate
        return found

    @property
    def _is_free(self) -> bool:
        return not self._is_waiting and bool(self._budget)

    def _reopen(self) -> None:
        self._closed_at_rate, self._deep, self._has_sought_site = None, 0, False

    def _survey(self, evidence: Evidence) -> None:
        """Of a suspect, and of live data that keeps setting new highs, ever less often."""
        assessment, level = evidence.assessment, _level(evidence)
        warmup, waited = evidence.readings["warmup_seconds"], assessment.seconds - self._asked_at
        self._level = self._level if self._rises else min(self._level, level)
        has_risen = level >= self._level + evidence_bytes(evidence.settings) / 6
        is_first = not self._answers and level >= _SETTLED_BYTES and not evidence.node.is_fork
        if warmup[-1] > warmup[-2]:
            return
        if has_risen and not (self._rises or is_first or assessment.is_suspect):
            self._rises, self._level = 1, level  # One step up is no reason to look.
            return
        gap = min(self._gap_seconds, 2 * _MIN_GAP_SECONDS if assessment.is_suspect else math.inf)
        is_due = is_first or has_risen or (assessment.is_suspect and waited > 3 * self._gap_seconds)
        if is_due and waited >= gap:
            self._gap_seconds = min(self._gap_seconds * 1.3, _MAX_GAP_SECONDS)
            trees = self._trees()
            self._request(evidence, trees, self._is_out_of_sight(evidence, trees))

    def _is_out_of_sight(self, evidence: Evidence, trees: Sequence[Tree]) -> bool:
        """Whether growth that a high threshold lets pass is nowhere in the job's own variables."""
        least = evidence_bytes(evidence.settings)
        if len(trees) < 3 or evidence.min_growth_bytes <= least:
            return False
        live = evidence.readings["live"]
        grown = _level(evidence) - live[evidence.readings.at(trees[0].seconds)]
        unseen = grown - (trees[-1].own_bytes - trees[0].own_bytes)
        if unseen < max(least, grown / 2, 1.3 * self._unexplained_bytes):
            return False
        self._unexplained_bytes = unseen
        return True

    def _pursue(self, evidence: Evidence, found: Cause, trees: list[Tree]) -> bool:
        """Whether anything is left to find."""
        assessment, is_python = evidence.assessment, evidence.node.is_python
        growth = assessment.leak or assessment.growths[assessment.signal or ""]
        is_settled = found.is_explained and (
            len(trees) >= 3 or not assessment.leak or bool(found.starter)
        )
        most = _MAX_DEEP * (2 if found.evidence == native.FELL else 1) if is_python else 2
        if not (is_settled and is_python) and not self._has_sought_site and self._deep < most:
            rate, waited = growth.per_second, assessment.seconds - self._asked_at
            gap = min(max(4 * MIB / rate if rate else 0, _MIN_GAP_SECONDS), _MAX_LEAK_GAP_SECONDS)
            has_grown = not is_python or _level(evidence) - self._level >= rate * waited / 2
            if waited >= gap and (has_grown or waited >= growth.window_seconds / 3):
                is_deep = len(trees) >= 3 or not is_python
                self._deep += is_deep
                self._request(evidence, trees, is_deep)
            return True
        labels = [found.holders[0].labels] if found.holders and not found.starter else []
        if (
            self._has_sought_site
            or found.site
            or not is_python
            or not (found.starter or any(labels))
        ):
            return False
        self._has_sought_site = self._is_waiting = True
        self._ask(
            Request(holders=labels, starter=found.starter, patience_seconds=_PATIENCE_SECONDS)
        )
        return True

    def _request(self, evidence: Evidence, trees: Sequence[Tree], is_deep: bool) -> None:
        self._is_waiting, self._asked_at = True, evidence.assessment.seconds
        self._level, self._rises = _level(evidence), self._rises + 1
        placed = {key for tree in trees for key, site in tree.snapshot.sites.items() if site}
        expected = evidence_bytes(evidence.settings) / 6
        picks = holders.growing(trees[-2:], Branch.unbounded_bytes, expected) if trees[1:] else []
        wanted = [
            list(branch.labels) for branch, _ in picks[:_MAX_SITES] if branch.text not in placed
        ]
        is_compiling = recompilation.recent_compiles(evidence, _RECENT_SECONDS)[0] > 0
        self._ask(Request(is_deep, is_deep, wanted, compiles.STARTER if is_compiling else None))


def _level(evidence: Evidence) -> float:
    readings = evidence.readings
    if not len(readings):
        return 0
    device = readings["device"][-1] if readings.has("device") else 0
    return float(readings["live"][-2:].min() + device)
