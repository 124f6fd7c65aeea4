"""The report as one HTML file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from distmem.recording.contents import Recording
from distmem.report import build, chart_data, pages, phrases, siblings


def render(recordings: Sequence[Recording]) -> str:
    report, origins = build.with_origins(recordings)
    return pages.render(
        "report.html",
        report=report,
        groups=phrases.groups(report.nodes),
        places={node.name: place for place, node in enumerate(report.nodes)},
        phrases=phrases,
        fold=siblings.fold,
        data=chart_data.of(report, origins),
    )


def write_beside(recording_path: Path, recordings: Sequence[Recording]) -> Path:
    """Named after its recording, so that no run overwrites another's."""
    return pages.write(recording_path.with_suffix(".html"), render(recordings))
