"""The built-in containers: how full they are, and a bounded sample of their items."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator
from itertools import compress, cycle, islice
from typing import Any

from ..frameworks.base import mro_of, name_of

Edge = tuple[str, object, float]  # A label, a child, and how many like it the child stands for.

ITEM = "[*]"
BASES = (dict, list, deque, tuple, set, frozenset)
_ITERATED = (dict, deque, set, frozenset)  # The others are indexed.
_MAX_SKIPPED = 200_000  # Skipping items holds the GIL: about 2 ms for this many.
_MAX_NAMED_KEYS = 64
_RUN = 16  # Neighbours are sampled together, so that what they share is seen to be shared.
_MIN_RING = 16
_ZERO = 0
_SLOT_BYTES = ctypes.sizeof(ctypes.c_void_p)
_STRING_STATE_OFFSET = object.__basicsize__ + 2 * ctypes.sizeof(ctypes.c_ssize_t)


def items(container: Any, base: Any, limit: int, sample: int) -> Iterator[Edge]:
    """All items up to `limit`, else an even `sample` of them."""
    length = base.__len__(container)
    if base is dict and length <= min(limit, _MAX_NAMED_KEYS):
        for key, value in list(dict.items(container)):
            if _is_source_literal(key):
                yield f"[{key!r}]", value, 1
            else:
                yield ITEM, key, 1
                yield ITEM, value, 1
        return
    if base not in _ITERATED:
        # Blanks must not stand for items, nor items for blanks. The job fills those as we pause.
        filled = fill(container, base)[0]
        rest = _runs(container, base, range(filled, length), limit, sample)
        yield from _weighted(_runs(container, base, range(filled), limit, sample), filled)
        yield from _weighted(rest, length - filled)
    else:
        for view in (dict.keys, dict.values) if base is dict else (base.__iter__,):
            yield from _weighted(_spread(view(container), length, limit, sample), length)


def _runs(container: Any, base: Any, places: range, limit: int, sample: int) -> list[Any]:
    runs = [places]
    if len(places) > limit:
        runs = [places[start : start + _RUN] for start in _run_starts(len(places), sample)]
    return [
        item for run in runs for item in base.__getitem__(container, slice(run.start, run.stop))
    ]


def _weighted(part: list[Any], count: int) -> Iterator[Edge]:
    for item in part:
        yield ITEM, item, max(count / len(part), 1)


def newest(container: Any, base: Any, count: int) -> list[Any]:
    if base in (set, frozenset):
        return _spread(base.__iter__(container), base.__len__(container), 0, 16 * count)
    if base not in _ITERATED:
        filled = fill(container, base)[0]
        return list(base.__getitem__(container, slice(max(filled - count, 0), filled)))
    latest = reversed(dict.values(container)) if base is dict else base.__reversed__(container)
    return list(islice(latest, count))


def fill(container: Any, base: Any) -> tuple[int, int]:
    """Its length, and its capacity or 0."""
    length = base.__len__(container)
    if base is deque:
        return length, vars(deque)["maxlen"].__get__(container) or 0
    if base in _ITERATED or base is tuple or length < _MIN_RING:
        return length, 0
    first, blank = base.__getitem__(container, 0), base.__getitem__(container, -1)
    # `[None] * capacity` or np.empty, filled from the front. Zeros are blanks only among objects.
    if blank is None or (blank is _ZERO and not _is_number(type(first))):
        low, high = 0, length - 1
        while low < high:
            middle = (low + high) // 2
            if base.__getitem__(container, middle) is blank:
                high = middle
            else:
                low = middle + 1
        if length - low >= _MIN_RING:
            return low, length
    return length, 0


def blank_bytes(container: Any, base: Any) -> int:
    """Slots that are allocated already, and are no part of what an item weighs."""
    length, capacity = fill(container, base)
    return (capacity - length) * _SLOT_BYTES if capacity and base is not deque else 0


def _is_number(kind: type) -> bool:
    """Python's, or NumPy's."""
    return issubclass(kind, (int, float)) or any(name_of(k) == "generic" for k in mro_of(kind))


def _run_starts(length: int, sample: int) -> range:
    return range(0, length - _RUN + 1, max(length * _RUN // sample, _RUN))


def _spread(iterable: Any, length: int, limit: int, sample: int) -> list[Any]:
    if length <= limit:
        return list(islice(iterable, limit))
    reach = min(length, _MAX_SKIPPED)
    pattern = [True] * _RUN + [False] * (_run_starts(reach, sample).step - _RUN)
    return list(compress(islice(iterable, reach), cycle(pattern)))


def _is_source_literal(key: object) -> bool:
    """The compiler interns name-like literals. Other keys are the user's data, never recorded."""
    if type(key) is not str or len(key) > 40 or not key.isidentifier():
        return False
    return len(key) > 1 and bool(
        ctypes.c_uint8.from_address(id(key) + _STRING_STATE_OFFSET).value & 3
    )
