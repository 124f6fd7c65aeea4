"""The report as one HTML file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from distmem.recording.contents import Recording
from distmem.report import build, chart_data, pages, phrases, ranking, readout, siblings
from distmem.report.model import Report
from distmem.report.node_chart import Origins


def render(recordings: Sequence[Recording]) -> str:
    return of(*build.with_origins(recordings))


def of(report: Report, origins: Origins) -> str:
    return pages.render(
        "report.html",
        report=report,
        groups=phrases.groups(report.nodes),
        ranked=ranking.by_peak(report.nodes),
        places={node.name: place for place, node in enumerate(report.nodes)},
        phrases=phrases,
        readout=readout,
        fold=siblings.fold,
        data=chart_data.of(report, origins),
    )


def write_beside(recording_path: Path, recordings: Sequence[Recording]) -> Path:
    """Named after its recording, so that no run overwrites another's."""
    return pages.write(recording_path.with_suffix(".html"), render(recordings))
