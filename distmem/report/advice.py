"""The usual fix for each mechanism."""

from __future__ import annotations

from distmem.analysis import mechanisms

_ALLOCATOR_FIXES = {
    "glibc": "Try MALLOC_MMAP_THRESHOLD_=1048576.",
    "tcmalloc": "Try TCMALLOC_RELEASE_RATE=10.",
    "jemalloc": "Try MALLOC_CONF=background_thread:true,dirty_decay_ms:1000.",
    "device": "Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
}


def fix(mechanism: str | None, allocator: str | None) -> str | None:
    return (
        _ALLOCATOR_FIXES.get(allocator or "")
        if mechanism == "allocator"
        else mechanisms.FIXES.get(mechanism or "")
    )
