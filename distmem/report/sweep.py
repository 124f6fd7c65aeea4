"""A sweep's fits as text, JSON and a page of plots."""

from __future__ import annotations

import json
from collections.abc import Sequence

import msgspec

from distmem import units
from distmem.report import pages, scaling
from distmem.report.scaling import Fit


def _words(fit: Fit) -> list[str]:
    verdict = "independent of parameters" if fit.verdict == scaling.INDEPENDENT else fit.verdict
    lines = [f"unclear, cannot tell: {fit.reason}" if fit.reason else verdict]
    if fit.points:
        lines.append(
            "measured: "
            + ", ".join(
                f"{units.size(p.bytes)} at {units.count(p.parameter_count)}" for p in fit.points
            )
        )
    if fit.bytes_per_parameter_interval and fit.prediction and fit.fixed_bytes is not None:
        low, high = fit.bytes_per_parameter_interval
        lines.append(
            f"fit: {fit.bytes_per_parameter:.3g} bytes a parameter ({low:.3g} to "
            f"{high:.3g}), plus {units.size(fit.fixed_bytes)}"
        )
        at = fit.prediction
        text = (
            f"predicted at {units.count(at.parameter_count)} parameters: "
            f"{units.size(at.bytes)} (+/-{units.size(at.error_bytes)})"
        )
        if fit.predicted_bytes_per_second:
            text += f", {units.rate(fit.predicted_bytes_per_second)}"
        if fit.predicted_seconds_to_limit is not None:
            text += f", limit in {units.duration(fit.predicted_seconds_to_limit)}"
        if fit.predicted_to_fit is not None:
            text += ", so it will fit" if fit.predicted_to_fit else ", and it will not fit"
        lines.append(text)
    if fit.next_run:
        lines.append(f"next: {fit.next_run}")
    return lines


def as_text(fits: Sequence[Fit]) -> str:
    lines = []
    for fit in fits:
        lines.append(
            f"{fit.node}: {fit.quantity}: {fit.verdict}"
            + (f" ({fit.reason})" if fit.reason else "")
        )
        if fit.verdict == scaling.INDEPENDENT and not fit.event and fit.node != scaling.JOB:
            lines[-1] += f", at about {units.size(fit.points[-1].bytes)}"
        else:
            lines += [f"    {line}" for line in _words(fit)[1:]]
    return "".join(
        units.printable(line) + "\n" for line in lines or ["Nothing was large enough to fit."]
    )


def as_json(fits: Sequence[Fit]) -> str:
    return json.dumps({"fits": msgspec.to_builtins(fits)}, indent=2) + "\n"


def as_html(fits: Sequence[Fit]) -> str:
    return pages.render(
        "sweep.html", fits=fits, words=[_words(fit) for fit in fits], data=msgspec.to_builtins(fits)
    )
