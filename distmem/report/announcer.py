"""What the user is told while the job runs: each change of verdict, once, and the final report."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from distmem import terminal, units
from distmem.collection.nodes import Node
from distmem.recording.contents import Recording
from distmem.recording.findings import Finding
from distmem.report import build, gaps, nodes, phrases, siblings, text
from distmem.report.model import NodeReport

_WARN_AGAIN_SHARE = 0.1  # The limit is announced again each time that it is ten times as near.


class _News(NamedTuple):
    verdict: str
    alarms: int
    fate: str | None
    is_explained: bool


_NO_NEWS = _News("undecided", 0, None, False)


def _news(node: Node, finding: Finding) -> _News:
    verdict = finding.assessment.verdict
    is_explained = verdict == "leak" and bool(finding.cause and finding.cause.is_explained)
    return _News(verdict, len(finding.alarm_seconds), node.fate, is_explained)


class Announcer:
    def __init__(self, is_quiet: bool) -> None:
        self.is_quiet = is_quiet
        self._told: dict[int, _News] = {}
        self._pending: dict[int, Node] = {}
        self._gaps_told: set[str] = set()
        self._warned_seconds: float | None = None

    def say(self, message: str) -> None:
        if not self.is_quiet:
            terminal.say(message)

    def consider(self, node: Node) -> None:
        self._pending[node.id] = node

    def catch_up(self, recording: Recording, send: Callable[[NodeReport], None]) -> None:
        """For a copy of a recording, in which any node may have changed."""
        self._pending = dict(recording.nodes)
        self.flush(recording, send)

    def has_alarm(self, recording: Recording) -> bool:
        """Whether the next flush will raise one, which should be on disk first."""
        return any(
            len(recording.finding(n).alarm_seconds) > self._told.get(n.id, _NO_NEWS).alarms
            for n in self._pending.values()
        )

    def flush(self, recording: Recording, send: Callable[[NodeReport], None]) -> None:
        changed = []
        for gap, names in gaps.of(recording, self._pending.values()).items():
            if gap not in self._gaps_told:
                self._gaps_told.add(gap)
                self.say(gaps.sentence(gap, names))
        for node in self._pending.values():
            before, news = self._told.get(node.id, _NO_NEWS), _news(node, recording.finding(node))
            # An ignored leak, or one that waits for its holder, has raised no alarm.
            is_unraised = news.verdict == "leak" != before.verdict and news.alarms == before.alarms
            if news == before or (is_unraised and not news.fate):
                continue
            self._told[node.id], report = news, _describe(node, recording)
            if news.alarms == before.alarms and before.is_explained:  # One cause for each alarm.
                self._told[node.id] = news._replace(is_explained=True)
            if news.alarms != before.alarms:
                send(report)
            if news.fate != before.fate:
                self.say(f"{report.name} {phrases.details(report)[0]}")
            if (news.verdict, news.alarms) != (before.verdict, before.alarms):
                # Workers that come and go would otherwise announce their health without end.
                if node.members or (before.verdict, news.verdict) != ("undecided", "stable"):
                    changed.append(report)
            elif news.is_explained and not before.is_explained:
                self.say(f"{report.name}: {_cause(report)}")
        self._pending.clear()
        if len(self._told) > 2 * len(recording.nodes):
            self._told = {key: news for key, news in self._told.items() if key in recording.nodes}
        for group in phrases.groups(changed):
            name = siblings.fold(sorted((node.name for node in group), key=siblings.natural_order))
            cause = (
                f"; {_cause(group[0])}" if group[0].verdict == "leak" and group[0].mechanism else ""
            )
            name += f" on {recording.job.host}" * (recording.job.source == "ray")
            self.say(
                f"{name} {text.verdict_word(group[0])}: {phrases.group_headline(group)}{cause}"
            )
        self._warn_of_limit(recording)

    def _warn_of_limit(self, recording: Recording) -> None:
        job = recording.job
        left = job.seconds_to_limit
        if left is None or not job.limit_bytes:
            return
        if self._warned_seconds is None or left + 5 < self._warned_seconds * _WARN_AGAIN_SHARE:
            self._warned_seconds = left
            where = "" if job.source != "ray" else f" on {job.host}"
            self.say(
                f"warning: at this rate the job reaches its {units.size(job.limit_bytes)} "
                f"memory limit{where} in {units.duration(left)}"
            )


def conclude(recordings: Sequence[Recording], path: Path, is_quiet: bool = False) -> None:
    """Prints the final report, and writes its page beside the recording at `path`."""
    from distmem.report import html  # Not held in memory for the whole run.

    if not is_quiet:
        terminal.write("\ndistmem: " + text.render(build.report(recordings)))
    with contextlib.suppress(OSError):  # The user has been told of the disk.
        page = html.write_beside(path, recordings)
        if not is_quiet:
            terminal.say(f"report page: {page}")


def _describe(node: Node, recording: Recording) -> NodeReport:
    report = nodes.describe(node, recording)
    owner = recording.nodes.get(node.owner or 0)
    if owner and report.verdict == "leak":
        report.name, report.process = owner.name, f"{node.name} (pid {node.pid})"
    return report


def _cause(node: NodeReport) -> str:
    return (
        f"{node.mechanism}, held by {node.holder}"
        if node.holder
        else f"{node.mechanism}, {node.explanation}"
    )
