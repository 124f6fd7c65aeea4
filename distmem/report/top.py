"""The report as one screen: the job, a line for each node, and the inside of the chosen one."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from rich.console import Console, Group
from rich.text import Text

from distmem import units
from distmem.recording.contents import Recording
from distmem.report import build, phrases, ranking, readout, top_lines
from distmem.report.model import NodeReport, Report
from distmem.report.node_chart import Origins

_MAX_HOSTS = 2
_MIN_ROWS = 3
_QUIET_VERDICTS = ("stable", "undecided")
_STEPS = {"up": -1, "down": 1, "home": -sys.maxsize, "end": sys.maxsize}
_PAGES = {"page up": -1, "page down": 1}
_LIST_KEYS = "j/k, arrows, PgUp/PgDn choose   Enter shows all of it   q quits"
_OPEN_KEYS = "j/k, arrows, PgUp/PgDn scroll   Enter goes back   q quits"


def render(
    recordings: Sequence[Recording], width: int, height: int | None, is_ascii: bool
) -> Group:
    return Screen(*build.with_origins(recordings), is_ascii).still(width, height)


class Screen:
    """The choice follows its node's name, however the order changes."""

    def __init__(self, report: Report, origins: Origins, is_ascii: bool) -> None:
        self._is_ascii = is_ascii
        self._chosen: str | None = None  # Until a key is pressed, whichever is worst.
        self._is_open = False
        self._first_row = self._first_line = 0
        self._page = 1
        self.update(report, origins)

    def update(self, report: Report, origins: Origins) -> None:
        self._report, self._origins = report, origins
        self._all_nodes = _worst_first(report.nodes)
        self._nodes = _without_repeats(self._all_nodes, self._chosen)

    @property
    def is_in_use(self) -> bool:
        return self._chosen is not None

    def press(self, key: str) -> None:
        if not self._nodes:
            return
        step = _STEPS.get(key, 0) + _PAGES.get(key, 0) * self._page
        place = self._place
        if key in ("enter", "right", "left"):
            self._is_open = not self._is_open if key == "enter" else key == "right"
            self._first_line = 0
        elif self._is_open:
            self._first_line = max(self._first_line + step, 0)
        else:
            place = min(max(place + step, 0), len(self._nodes) - 1)
        self._chosen = self._nodes[place].name

    def live(self, width: int, height: int) -> Group:
        """Exactly `height` lines, the keys last."""
        head = self._head(width, max(height // 6, 1))[: max(height // 3, 1)]
        room = height - 1 - len(head)
        if not self._nodes:
            body = []
        elif self._is_open:
            body = self._opened(width, room)
        else:
            body = self._listed(width, room)
        lines = [*head, *body, *[Text()] * height][: height - 1]
        keys = Text(_OPEN_KEYS if self._is_open else _LIST_KEYS, "dim")
        return self._cropped([*lines, keys], width)

    def still(self, width: int, height: int | None) -> Group:
        """With no keys. With no `height`, every node gets a line."""
        lines = self._head(width, None)
        if not self._nodes:
            return self._cropped(lines, width)
        groups = [[node] for node in self._all_nodes]
        inside = [self._title(width), *self._inside(width)]
        rows = len(groups)
        if height:
            room = height - len(lines) - 2
            rows = self._rows(room, len(inside))
            if len(groups) > rows:
                groups = phrases.groups(self._all_nodes)
            rows = min(rows, len(groups))
            inside = self._shortened(inside, room - rows, "see distmem report")
        lines += self._table(groups[:rows], width, None)
        hidden = sum(map(len, groups[rows:]))
        return self._cropped([*lines, Text(f"and {hidden} more" * bool(hidden)), *inside], width)

    @property
    def _place(self) -> int:
        return next((i for i, node in enumerate(self._nodes) if node.name == self._chosen), 0)

    def _head(self, width: int, max_summary_lines: int | None) -> list[Text]:
        report = self._report
        summary = _wrapped([top_lines.text(report.summary, "bold")], width)
        lines = [*summary[:max_summary_lines], *top_lines.job(report)]
        hosts = sorted(report.hosts, key=lambda h: (h.status != "lost", h.seconds_to_limit is None))
        for host in hosts[:_MAX_HOSTS]:
            state = f"{host.name}: {host.status}, {units.duration(host.seconds)}"
            lines.append(
                top_lines.text("; ".join(filter(None, [state, phrases.limit(host)])), "dim")
            )
        return _wrapped(lines, width)

    def _rows(self, room: int, inside: int) -> int:
        """The list has two fifths of the room, and whatever the chosen node leaves."""
        return min(len(self._nodes), max(room - inside, 2 * room // 5, _MIN_ROWS))

    def _listed(self, width: int, room: int) -> list[Text]:
        # The list keeps its height whichever node is chosen, so a page is always the same step.
        rows = self._page = self._rows(room - 1, room // 2 + 2)
        place = self._place
        first = min(max(self._first_row, place - rows + 1), place, len(self._nodes) - rows)
        self._first_row = first
        groups = [[node] for node in self._nodes[first : first + rows]]
        inside = self._shortened(self._inside(width), room - rows - 2, "press Enter")
        return [*self._table(groups, width, place - first), self._title(width), *inside]

    def _opened(self, width: int, room: int) -> list[Text]:
        inside = self._inside(width)
        self._page = max(room - 2, 1)
        self._first_line = min(self._first_line, max(len(inside) - room + 1, 0))
        shown = self._shortened(inside[self._first_line :], room - 1, "scroll down")
        return [self._title(width), *shown]

    def _table(self, groups: list[list[NodeReport]], width: int, chosen: int | None) -> list[Text]:
        longest = max(top_lines.text(node.name).cell_len for node in self._nodes)
        return top_lines.table(groups, self._origins, longest, width, chosen, self._is_ascii)

    def _title(self, width: int) -> Text:
        rule = "-" if self._is_ascii else "─"
        count = f" {self._place + 1:,} of {len(self._nodes):,} {rule * 2}"
        name = top_lines.fitted(self._nodes[self._place].name, width - len(count) - 5)
        filler = rule * (width - name.cell_len - len(count) - 4)
        name.stylize("bold")
        return Text.assemble((f"{rule * 2} ", "dim"), name, (f" {filler}{count}", "dim"))

    def _inside(self, width: int) -> list[Text]:
        return _wrapped(top_lines.inside(self._nodes[self._place], width, self._is_ascii), width)

    @staticmethod
    def _shortened(lines: list[Text], room: int, advice: str) -> list[Text]:
        if len(lines) <= room:
            return lines
        shown = lines[: max(room - 1, 0)]
        return [*shown, Text(f"{len(lines) - len(shown)} more lines: {advice}", "dim")]

    @staticmethod
    def _cropped(lines: list[Text], width: int) -> Group:
        for line in lines:
            line.truncate(width, overflow="crop")
        return Group(*lines)


def _worst_first(nodes: Sequence[NodeReport]) -> list[NodeReport]:
    """Those with something to tell keep the report's order. The rest follow by peak."""
    telling: list[NodeReport] = []
    quiet: list[NodeReport] = []
    for node in nodes:
        (quiet if _is_quiet(node) else telling).append(node)
    telling.sort(key=lambda node: node.verdict != "leak" and not readout.has_died(node))
    return telling + sorted(quiet, key=ranking.order)


def _is_quiet(node: NodeReport) -> bool:
    return node.verdict in _QUIET_VERDICTS and not readout.has_died(node)


def _without_repeats(nodes: list[NodeReport], chosen: str | None) -> list[NodeReport]:
    """Of the workers that came and went under one name, only the highest peak is listed."""
    highest = {ranked.node.name for ranked in ranking.by_peak(nodes)} | {chosen}
    return [n for n in nodes if n.name in highest or n.status != "ended" or not _is_quiet(n)]


def _wrapped(lines: Sequence[Text], width: int) -> list[Text]:
    console = Console(width=width)
    return [piece for line in lines for piece in line.wrap(console, width, overflow="fold")]
