"""All that can leak, and all that only looks as if it does, by the name of its signal.

A new resource is a column where it is collected, and a row here.
"""

from __future__ import annotations

from typing import NamedTuple

HOST, DEVICE, COUNT = "host bytes", "device bytes", "count"


class Resource(NamedTuple):
    unit: str
    mechanism: str | None = None  # The one that its rise implies. None leaves it to the snapshots.
    fix: str | None = None
    stream: str | None = None  # Where it is a column as it stands. The others are derived.
    noun: str = ""
    # A count's least growth, and least rate an hour. Each is more than a library's pools add.
    least: tuple[float, float] | None = None
    starter: str | None = None  # What a snapshot is asked for the line of.


_SHARED = (
    "shared-memory",
    "Close and unlink each segment, and copy what you keep out of shared batches.",
)
# The first that rises names the leak.
LEAKS = {
    "children": Resource(
        COUNT,
        "processes",
        "Close each pool or vector environment before making the next.",
        "samples",
        "child processes",
        (8, 1),
        "processes",
    ),
    "shared_memory": Resource(HOST, *_SHARED, noun="shared memory"),
    "segment_bytes": Resource(HOST, *_SHARED, noun="shared memory"),
    "segments": Resource(COUNT, *_SHARED, "readings", "shared-memory segments", (32, 6)),
    "threads": Resource(
        COUNT,
        "threads",
        "Join the threads or shut their pool down, and reuse one pool.",
        "samples",
        "threads",
        (16, 6),
        "threads",
    ),
    "descriptors": Resource(
        COUNT,
        "descriptors",
        "Close each file or socket, best in a with block.",
        "samples",
        "descriptors",
        (32, 6),
    ),
    "device": Resource(DEVICE, stream="readings"),
    "gpu": Resource(DEVICE),
    **dict.fromkeys(("heap", "typical_heap", "held"), Resource(HOST)),
    **dict.fromkeys(("off_heap", "anonymous", "writable"), Resource(HOST)),
}
_LAZY = Resource(HOST, "lazy-pages", "Preallocate less, or use a smaller dtype.")
LOOK_ALIKES = {
    "buffer": Resource(HOST, "buffer", "Lower the capacity, or store smaller items."),
    "lazy": _LAZY,
    "lazy_shared": _LAZY,
    "copied": Resource(
        HOST,
        "copy-on-write",
        "Keep the data set in arrays, not in Python objects, or use fewer workers.",
    ),
    "file": Resource(
        HOST,
        "file-pages",
        "None needed: the kernel drops these pages when memory runs short.",
        "samples",
    ),
    "slack": Resource(HOST, "allocator"),
    "device_slack": Resource(DEVICE, "allocator"),
}
ALL = {**LEAKS, **LOOK_ALIKES}
HOST_BYTES, DEVICE_BYTES = (
    tuple(name for name in LEAKS if LEAKS[name].unit == unit) for unit in (HOST, DEVICE)
)
