"""The lines of `top`: its table of nodes, and the inside of one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from distmem import units
from distmem.recording.history import Series
from distmem.report import readout, siblings
from distmem.report.model import NodeReport, PartReport, Report
from distmem.report.node_chart import Origins
from distmem.report.text import verdict_word

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-=+*#@"
_MIN_RANGE_BYTES = 16 * units.MIB  # So that a level node looks level.
_COLOURS = {
    "leak": "bold red",
    "growing": "magenta",
    "filling": "blue",
    "slack": "yellow",
    "stable": "green",
    "undecided": "dim",
}
_TITLES = ("memory", "peak", "growth", "left")
_FIGURES = " {:>8} {:>8} {:>10} {:>8} "
_VERDICT_WIDTH = 9
_FIXED_WIDTH = 3 + _VERDICT_WIDTH + len(_FIGURES.format(*_TITLES))
_MIN_HISTORY, _MAX_HISTORY = 8, 60
_PART_BAR_WIDTH = 10


def text(words: str, style: str = "") -> Text:
    return Text.assemble((units.printable(words), style))  # A plain string would be read as markup.


def fitted(name: str, width: int) -> Text:
    """A long name loses its middle, since siblings differ at the end."""
    name = units.printable(name)
    if text(name).cell_len <= width:
        return text(name)
    kept = max(min(width, len(name)) - 2, 0)
    while True:
        shorter = text(f"{name[: kept // 3]}..{name[len(name) - kept + kept // 3 :]}")
        if shorter.cell_len <= width or not kept:
            return shorter
        kept -= 1


def job(report: Report) -> list[Text]:
    """Without the limit, which is on its host's line."""
    words = [
        f"{label} {value} {note if label == 'peak' else ''}".strip()
        for label, value, note in readout.job_figures(report)
        if label not in ("limit", "fits")
    ]
    words += [] if report.fits is None else ["it fits" if report.fits else "does not fit"]
    return [text(f"job: {', '.join(words)}")] if words else []


def table(
    groups: Sequence[Sequence[NodeReport]],
    origins: Origins,
    longest_name: int,
    width: int,
    chosen: int | None,
    is_ascii: bool,
) -> list[Text]:
    """A heading, and a line for each group, with the figures of its first node."""
    names = [siblings.fold([node.name for node in group]) for group in groups]
    longest = max(longest_name, len("node"), *(text(name).cell_len for name in names))
    name_width = min(longest, max(width - _FIXED_WIDTH - _MIN_HISTORY, 8))
    history_width = int(np.clip(width - _FIXED_WIDTH - name_width, 1, _MAX_HISTORY))
    indent = "" if chosen is None else "  "
    titles = f"{'node':<{name_width}} {'verdict':<{_VERDICT_WIDTH}}{_FIGURES.format(*_TITLES)}"
    lines = [text(f"{indent}{titles}history", "bold")]
    for row, (name, (node, *_)) in enumerate(zip(names, groups)):
        recording, origin = origins[node.name]
        samples = recording.histories["samples"].series(origin.id)
        colour = _COLOURS.get(node.verdict, "")
        label = _padded(name, name_width)
        label.stylize("reverse" if row == chosen else "")
        line = Text.assemble(
            "> " if row == chosen else indent,
            label,
            text(f" {verdict_word(node):<{_VERDICT_WIDTH}.{_VERDICT_WIDTH}}", colour),
            _FIGURES.format(*_sizes(node)),
            text(_sparkline(samples, history_width, _ASCII_BARS if is_ascii else _BARS), colour),
        )
        lines.append(line)
    return lines


def inside(node: NodeReport, width: int, is_ascii: bool) -> list[Text]:
    """The most telling lines first, since a small screen shows only those."""
    headline, *details = readout.lines(node)
    lines = []
    if headline != units.size(node.resident_bytes):
        lines.append(text(headline, _COLOURS.get(node.verdict, "")))
    lines += map(text, details[:2])
    lines += _parts(node.parts, width, is_ascii)
    lines += _figures(readout.node_figures(node), width)
    lines += map(text, details[2:])
    for stack in readout.stacks(node):
        lines.append(text(f"{stack.title}: ", "bold") + text(stack.caption))
        lines += [text(f"  {frame}") for frame in stack.frames]
    if node.device_parts:
        lines += [text("On the accelerator:", "bold"), *_parts(node.device_parts, width, is_ascii)]
    if children := readout.children(node):
        lines.append(text("Its child processes, by peak:", "bold"))
        lines += [text(f"{peak:>9} {name} {verdict}") for name, verdict, peak in children]
    return lines


def _figures(found: Sequence[readout.Figure], width: int) -> list[Text]:
    """As many to a line as fit whole."""
    lines: list[Text] = []
    for label, value, note in found:
        figure = text(f"{label} ", "dim") + text(value + f" ({note})" * bool(note))
        if lines and lines[-1].cell_len + 2 + figure.cell_len <= width:
            lines[-1] += text("  ") + figure
        else:
            lines.append(figure)
    return lines


def _parts(found: Sequence[PartReport], width: int, is_ascii: bool) -> list[Text]:
    lines = []
    for part in readout.parts(found):
        bar = ("#" if is_ascii else "■") * min(round(part.share * _PART_BAR_WIDTH), _PART_BAR_WIDTH)
        start = f"{part.size:>9} {part.share:>4.0%} {bar:<{_PART_BAR_WIDTH}} "
        notes = ", ".join(filter(None, [part.kind * (part.kind not in part.name), part.note]))
        end = text(f" ({notes})" * bool(notes), "dim")
        name = fitted(part.name, max(width - len(start) - end.cell_len, 24))
        lines.append(Text.assemble(start, name, end))
    return lines


def _padded(name: str, width: int) -> Text:
    label = fitted(name, width)
    label.truncate(width, overflow="crop", pad=True)
    return label


def _sizes(node: NodeReport) -> tuple[str, str, str, str]:
    left = "" if node.seconds_to_limit is None else units.duration(node.seconds_to_limit)
    return (
        units.size(node.resident_bytes).replace(",", ""),
        units.size(node.peak_bytes).replace(",", ""),
        units.rate(node.bytes_per_second).replace(",", "") if node.bytes_per_second else "",
        node.status if node.status in ("died", "lost", "stopped") else left,
    )


def _sparkline(samples: Series, width: int, bars: str) -> str:
    if not len(samples):
        return ""
    times = np.linspace(samples.seconds[0], samples.seconds[-1], width + 1)[:-1]
    peaks = np.fmax.reduceat(samples["peak"], samples.seconds.searchsorted(times))
    heights = (peaks - peaks.min()) / max(float(np.ptp(peaks)), _MIN_RANGE_BYTES)
    return "".join(bars[height] for height in (heights * (len(bars) - 1)).round().astype(int))
