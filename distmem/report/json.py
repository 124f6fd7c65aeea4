"""A report as JSON. ASCII only, so that no name can drive a terminal."""

from __future__ import annotations

import json

import msgspec


def render(report: msgspec.Struct) -> str:
    return json.dumps(msgspec.to_builtins(report), indent=2) + "\n"
