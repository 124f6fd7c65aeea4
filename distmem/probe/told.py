"""What only the job knows. It is kept here, and the monitor reads it from outside.

Numbers live in one fixed block, since an object could be freed while it is being read.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_NUMBERS = 256  # A job that invents a name for each event must not leak through distmem.
MAX_SEGMENTS = 4096
VERSION, SEGMENTS_MADE = 0, 1
COUNT, CALLS, ITEMS, CAPACITY, DEVICE = "count", "calls", "items", "capacity", "device"

block = bytearray(8 * MAX_NUMBERS)
numbers: Any = memoryview(block).cast("d")
places: dict[str, int] = {}  # In the block, by a kind and a name, such as `count step`.
facts: dict[str, object] = {}
segments: list[str] = []  # The names of the latest shared-memory segments, as a ring.
_free = list(range(MAX_NUMBERS - 2, SEGMENTS_MADE, -1))


def place(kind: str, name: str) -> int:
    """The last place takes whatever has no room, and is never read."""
    key = f"{kind} {name}"
    if key not in places:
        try:
            places.setdefault(key, _free.pop())
        except IndexError:
            return MAX_NUMBERS - 1
        numbers[VERSION] += 1
    return places[key]


def tell(**new: object) -> None:
    facts.update(new)
    numbers[VERSION] += 1
