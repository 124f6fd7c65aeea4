"""Reads format 1's records as the present format's."""

from __future__ import annotations

import sqlite3

import msgspec

_KEYS = ("node", "seconds", "peak")
_COLUMNS = {
    "job": (*_KEYS, "used"),
    "samples": (
        *(*_KEYS, "resident", "anonymous", "writable", "mapped", "file", "footprint"),
        *("shared_memory", "inherited", "threads", "descriptors", "children", "children_bytes"),
        *("gpu", "gpu_room"),
    ),
    "readings": (
        *(*_KEYS, "live", "typical_live", "kept", "small_objects", "anonymous", "touched"),
        *("off_heap", "off_heap_mapped", "warmup_seconds", "segments", "segment_bytes"),
        *("device", "device_kept", "device_room"),
        *(f"event{slot}" for slot in range(8)),
        *(f"gauge{slot}" for slot in range(6)),
    ),
}


def records(database: sqlite3.Connection, kind: str) -> list[tuple[int, int, bytes]] | None:
    """Each one's key, level and body, or None for a kind that has not changed.

    Its columns had no names, its nodes held their own findings, and only a probe gave facts.
    """
    if kind == "columns":
        return [(0, 0, msgspec.json.encode(_COLUMNS))]
    if kind not in ("node", "finding"):
        return None
    found = []
    for key, body in database.execute(
        "SELECT key, body FROM records WHERE kind = 'node' ORDER BY key"
    ):
        node = msgspec.json.decode(body, type=dict)
        found.append((key, 0, msgspec.json.encode({**node, "has_probe": "facts" in node})))
    return found
