"""The report as one screen: a line for each node, worst first."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from distmem import units
from distmem.recording.contents import Recording
from distmem.recording.history import Series
from distmem.report import build, phrases, siblings
from distmem.report.model import NodeReport
from distmem.report.text import verdict_word

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-=+*#@"
_MIN_RANGE_BYTES = 16 * units.MIB  # So that a level node looks level.
_COLOURS = {
    "leak": "bold red",
    "filling": "cyan",
    "slack": "yellow",
    "stable": "green",
    "undecided": "dim",
}
_FIGURES_WIDTH = 44
_MAX_DETAILS = 3


def render(
    recordings: Sequence[Recording], width: int, height: int | None, is_ascii: bool
) -> Group:
    """With no `height`, every node gets a line."""
    report, origins = build.with_origins(recordings)
    head = [_text(report.summary, "bold")]
    hosts = sorted(
        report.hosts, key=lambda host: (host.status != "lost", host.seconds_to_limit is None)
    )
    for host in hosts[:2]:
        head.append(
            _text(
                f"{host.name}: {host.status}, {units.duration(host.seconds)}; "
                f"{phrases.limit(host) or ''}",
                "dim",
            )
        )
    foot = [
        _text(f"{n.name}: {line}")
        for n in report.leaks[:1]
        for line in phrases.details(n)[:_MAX_DETAILS]
    ]
    rows = len(report.nodes)
    if height:
        wrapped = sum(-(-len(line) // width) for line in head + foot)
        rows = max(height - wrapped - 4, 1)
    groups = (
        [[node] for node in report.nodes]
        if len(report.nodes) <= rows
        else phrases.groups(report.nodes)
    )
    names = [siblings.fold([node.name for node in group]) for group in groups[:rows]]
    name_width = min(max(map(len, [*names, "node"])), max(width - _FIGURES_WIDTH - 12, 8))
    spark_width = int(np.clip(width - _FIGURES_WIDTH - name_width, 4, 60))
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column(
        "node", width=name_width, no_wrap=True, overflow="crop" if is_ascii else "ellipsis"
    )
    for title in ("verdict", "memory", "growth", "left"):
        table.add_column(title, justify="left" if title == "verdict" else "right", no_wrap=True)
    table.add_column("history", no_wrap=True)
    for name, (node, *_) in zip(names, groups):
        recording, origin = origins[node.name]
        samples = recording.histories["samples"].series(origin.id)
        colour = _COLOURS[node.verdict]
        table.add_row(
            _text(name),
            _text(verdict_word(node), colour),
            *map(_text, _figures(node)),
            _text(_sparkline(samples, spark_width, _ASCII_BARS if is_ascii else _BARS), colour),
        )
    hidden = sum(map(len, groups[rows:]))
    return Group(*head, Text(), table, _text(f"and {hidden} more" if hidden else ""), *foot)


def _text(text: str, style: str = "") -> Text:
    return Text(units.printable(text), style)  # A plain string would be read as markup.


def _figures(node: NodeReport) -> tuple[str, str, str]:
    left = "" if node.seconds_to_limit is None else units.duration(node.seconds_to_limit)
    return (
        units.size(node.resident_bytes),
        units.rate(node.bytes_per_second) if node.bytes_per_second else "",
        node.status if node.status in ("died", "lost") else left,
    )


def _sparkline(samples: Series, width: int, bars: str) -> str:
    if not len(samples):
        return ""
    times = np.linspace(samples.seconds[0], samples.seconds[-1], width + 1)[:-1]
    peaks = np.fmax.reduceat(samples["peak"], samples.seconds.searchsorted(times))
    heights = (peaks - peaks.min()) / max(float(np.ptp(peaks)), _MIN_RANGE_BYTES)
    return "".join(bars[height] for height in (heights * (len(bars) - 1)).round().astype(int))
