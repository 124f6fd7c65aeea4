"""A container or a cache grows, and its contents explain the rate."""

from __future__ import annotations

import re

from distmem import units
from distmem.analysis.mechanisms.leak import EXPLAINED_SHARE, Leak
from distmem.reader.records import ITEM
from distmem.recording.findings import Cause

FIXES = {
    "container": "Bound it, as with deque(maxlen=...), or keep numbers in place of the arrays.",
    "cache": "Give the cache a maxsize, or stop passing it arguments that never repeat.",
}
_ENOUGH_SNAPSHOTS = 6  # Without a deep one, which would have found any dead cycles.
_CACHE = re.compile("cache|memoi[sz]|memo(?![a-z])", re.IGNORECASE)


def explain(leak: Leak) -> Cause | None:
    is_confirmed = leak.deep or len(leak.trees) >= _ENOUGH_SNAPSHOTS
    if (leak.share if is_confirmed else leak.share_in_containers) < EXPLAINED_SHARE:
        return None
    first, trees = leak.holders[0], leak.comparable[0]
    own_name = [label for label in first.labels if label not in ("", ITEM)][-1]
    is_cache = _CACHE.search(own_name.rpartition(".")[2] + " " + first.contents.split(" ")[0])
    text = (
        f"it grew in each of {len(trees)} snapshots over "
        f"{units.duration(trees[-1].seconds - trees[0].seconds)}, and its contents explain the rate"
    )
    return Cause("cache" if is_cache else "container", text, leak.holders, is_explained=True)
