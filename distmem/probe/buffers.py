"""Buffers that the job has declared. Calling their size functions takes the probe's thread."""

from __future__ import annotations

from . import errands, told

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_sizes: dict[int, Callable[[], int]] = {}  # By place.
_places: list[int] = []
_words: dict[str, tuple[str, ...]] = {}


def track(name: str, size: Callable[[], int], capacity: int) -> None:
    told.numbers[told.place(told.CAPACITY, name)] = capacity
    place = told.place(told.ITEMS, name)
    if place == told.MAX_NUMBERS - 1:
        return
    is_new, _sizes[place] = place not in _sizes, size
    if is_new:
        told.numbers[place] = -1
        _places.append(place)
    code = getattr(size, "__code__", None)
    _words[name] = code.co_names + code.co_freevars if code else ()
    told.tell(buffer_words=_words)
    errands.add(_measure)


def _measure() -> bool:
    at = len(_places)
    while at:
        at -= 1
        try:
            told.numbers[_places[at]] = int(_sizes[_places[at]]())
        except Exception:  # The job's own function, called while the job changes its data.
            continue
    return False
