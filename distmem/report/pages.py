"""Fills in a page that opens offline: the templates, with Plotly's script inside."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import Any

import jinja2

from distmem import units


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(printable=units.printable, size=units.size, duration=units.duration)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    plotly = importlib.util.find_spec("plotly")  # Importing it would cost more than the page.
    assert plotly and plotly.origin
    script = Path(plotly.origin).with_name("package_data") / "plotly.min.js"
    return environment.get_template(template).render(plotly=script.read_text("utf-8"), **values)


def write(path: Path, page: str) -> Path:
    """Whole or not at all, and as private as a recording."""
    draft = path.with_name(f".{os.urandom(4).hex()}.new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(page.encode(errors="backslashreplace"))
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
