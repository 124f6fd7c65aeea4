"""When to look inside one node, how deep, and when to leave it alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from distmem.analysis import cause, gauges, signals
from distmem.analysis.holders import Tree
from distmem.analysis.signals import Evidence
from distmem.messages import Look, Site
from distmem.monitor import native_stack
from distmem.monitor.budget import Budget
from distmem.recording.records import Cause, Facts, Node

# Of the job's time: with the burst and one last look on credit, under 2% of an hour.
_SHARE, _BURST_SECONDS = 0.006, 30.0
_LOOK_SLOWDOWN = 2.0  # A look costs the job about twice its CPU time, in waits for the GIL.
_TRACE_SLOWDOWN = 2 / 3  # A traced job runs at a third of its speed.
_MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 3.0, 90.0
_MAX_LEAK_GAP_SECONDS = 20.0
_ANSWER_SECONDS = 120.0
_GRACE_SECONDS = 4.0  # How long an alarm waits for a first look, which may find a buffer.
_MAX_TRACE_SECONDS = 20.0
_HURRY_SECONDS = 45.0
_MAX_DEEP_LOOKS = 4
_KEPT_LOOKS = 5
_UNTRACED = ("recompilation", "threads", "processes")


class Investigation:
    def __init__(
        self, send: Callable[[dict[str, Any]], None], clock_offset: float, capture: str
    ) -> None:
        """`capture` is where memray may write."""
        self._capture = capture
        self._send, self._clock_offset = send, clock_offset
        self._budget = Budget(_SHARE, _BURST_SECONDS)
        self._trees: list[Tree] = []
        self._asked_at: float | None = None
        self._looked_at = -math.inf
        self._gap_seconds = _MIN_GAP_SECONDS
        self._level = math.inf  # Of live bytes at the last look, or the lowest since.
        self._rises = self._hurries = 0
        self._hurry_at = 0.0
        self._deep_looks = 0
        self._closed_at_rate: float | None = None
        self._is_traced = False

    @property
    def is_open(self) -> bool:
        return self._closed_at_rate is None

    def may_alarm(self, seconds: float) -> bool:
        return (
            self._asked_at is None or self._trees != [] or seconds - self._asked_at > _GRACE_SECONDS
        )

    def advance(self, evidence: Evidence) -> None:
        """After each assessment: updates the node's cause, and asks for what is still missing."""
        node, assessment = evidence.node, evidence.node.assessment
        if assessment.verdict != "leak":
            self._closed_at_rate, self._deep_looks, self._is_traced = None, 0, False
        elif not self._reopens(assessment.leak.per_second if assessment.leak else 0, evidence):
            return
        if not evidence.is_probed:
            node.cause = cause.explain(evidence, []) if assessment.verdict == "leak" else node.cause
            self._closed_at_rate = math.inf if assessment.verdict == "leak" else None
            return
        self._hurry(evidence)
        if assessment.verdict == "leak":
            self._pursue(evidence)
        elif self._is_free(assessment.seconds):
            self._survey(evidence)

    def receive_look(self, look: Look, evidence: Evidence) -> None:
        node = evidence.node
        self._asked_at = None
        self._budget.spend(look.cpu_seconds * _LOOK_SLOWDOWN)
        look.clock -= self._clock_offset
        self._trees = [*self._trees[1 - _KEPT_LOOKS :], Tree(look, node.facts or Facts())]
        followed = gauges.paths(node.gauges)
        gauges.update(node.gauges, self._trees, evidence.min_growth_bytes)
        if gauges.paths(node.gauges) != followed:
            self._send({"type": "Gauge", "paths": gauges.paths(node.gauges)})

    def receive_site(self, site: Site, node: Node) -> None:
        found, leak = node.cause, node.assessment.leak
        self._asked_at = None
        self._budget.spend(site.seconds * _TRACE_SLOWDOWN)
        if found:
            found.site = site.site or found.site
            if site.has_capture and leak:
                native_stack.read_into(found, self._capture, leak.per_second)

    def _reopens(self, rate: float, evidence: Evidence) -> bool:
        """A closed case stays closed unless a second leak joins, or a count names it better."""
        if self._closed_at_rate is None:
            return True
        node = evidence.node
        implied = signals.LEAKS[node.assessment.signal or ""]
        if rate <= 1.5 * self._closed_at_rate and not (
            implied and node.cause and node.cause.mechanism != implied
        ):
            return False
        self._closed_at_rate, self._deep_looks, self._is_traced = None, 0, False
        return True

    def _hurry(self, evidence: Evidence) -> None:
        """Asks for readings more often, where they are sparse and resident memory climbs."""
        samples, now = evidence.samples, evidence.node.assessment.seconds
        last = evidence.readings.seconds[-2:]
        if (
            now < self._hurry_at
            or max(last[1] - last[0], now - last[1]) < 3 * evidence.settings.interval_secs
        ):
            return
        recent = samples["anonymous"][samples.at(now - _HURRY_SECONDS / 6) :]
        if recent[-2:].min() - recent[0] >= evidence.min_growth_bytes / 3:
            self._send({"type": "Hurry", "seconds": _HURRY_SECONDS})
            self._hurries += 1  # Ever less often, so that a healthy job pays only at first.
            self._hurry_at = now + _HURRY_SECONDS * min(self._hurries**2, 60)

    def _is_free(self, seconds: float) -> bool:
        return (self._asked_at is None or seconds - self._asked_at > _ANSWER_SECONDS) and bool(
            self._budget
        )

    def _survey(self, evidence: Evidence) -> None:
        """Looks at a suspect, and at live data that keeps setting new highs, ever less often."""
        assessment, level = evidence.node.assessment, _level(evidence)
        self._level = min(self._level, level) if not self._rises else self._level
        has_risen = level >= self._level + evidence.min_growth_bytes / 3
        readings = evidence.readings
        if readings["warmup_seconds"][-1] > readings["warmup_seconds"][-2]:
            return
        if has_risen and not self._rises and not assessment.is_suspect:
            self._rises, self._level = 1, level  # One step up is no reason to look.
            return
        gap = (
            min(self._gap_seconds, 2 * _MIN_GAP_SECONDS)
            if assessment.is_suspect
            else self._gap_seconds
        )
        is_due = has_risen or (
            assessment.is_suspect and assessment.seconds - self._looked_at > 3 * self._gap_seconds
        )
        if is_due and assessment.seconds - self._looked_at >= gap:
            self._gap_seconds = min(self._gap_seconds * 1.3, _MAX_GAP_SECONDS)
            self._look(evidence, deep=False)

    def _pursue(self, evidence: Evidence) -> None:
        node, assessment = evidence.node, evidence.node.assessment
        growth = assessment.leak or assessment.growths[assessment.signal or ""]
        trees = [
            t
            for t in self._trees
            if t.look.clock >= growth.onset_seconds - growth.window_seconds / 12
        ]
        if not self._is_traced:
            node.cause = cause.explain(evidence, trees)
        assert node.cause
        if not self._is_free(assessment.seconds):
            return
        is_settled = node.cause.is_explained and (len(trees) >= 3 or not assessment.leak)
        rate = assessment.leak.per_second if assessment.leak else 0
        most_looks = _MAX_DEEP_LOOKS * (2 if node.cause.evidence == cause.FELL else 1)
        if not (is_settled or self._is_traced or self._deep_looks >= most_looks):
            waited = assessment.seconds - self._looked_at
            gap = min(max(2**22 / rate if rate else 0, _MIN_GAP_SECONDS), _MAX_LEAK_GAP_SECONDS)
            has_grown = _level(evidence) - self._level >= rate * waited / 2
            if waited >= gap and (has_grown or waited >= growth.window_seconds / 3):
                self._look(evidence, deep=len(trees) >= 3)
        elif not self._is_traced and not node.cause.site and node.cause.mechanism not in _UNTRACED:
            self._trace(evidence, node.cause, growth.window_seconds)
        else:
            self._closed_at_rate = rate

    def _trace(self, evidence: Evidence, found: Cause, window_seconds: float) -> None:
        self._is_traced, self._asked_at = True, evidence.node.assessment.seconds
        is_native = found.mechanism == "native"
        labels = found.holders[0].labels if found.holders and not is_native else []
        pause_ms = native_stack.pause_ms(evidence.node.pid) if is_native else None
        capture = self._capture if pause_ms else None
        if pause_ms and pause_ms > evidence.settings.memray_pause_ms:
            capture = None
            found.evidence += (
                f"; for its native stack, set memray_pause_ms to {math.ceil(pause_ms / 25) * 25}"
            )
        seconds = min(window_seconds / 4, _MAX_TRACE_SECONDS)  # One step of a staircase.
        self._send({"type": "Trace", "labels": labels, "seconds": seconds, "capture": capture})

    def _look(self, evidence: Evidence, deep: bool) -> None:
        self._asked_at = self._looked_at = evidence.node.assessment.seconds
        self._level, self._rises = _level(evidence), self._rises + 1
        self._deep_looks += deep
        self._send({"type": "Look", "deep": deep})


def _level(evidence: Evidence) -> float:
    readings = evidence.readings
    device = readings["device"][-1] if readings.has("device") else 0
    return float(readings["live"][-2:].min() + device)
