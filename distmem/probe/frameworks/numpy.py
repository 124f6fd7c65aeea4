"""NumPy: the bytes behind an array, which for a view are its base's."""

from __future__ import annotations

import sys

from .base import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Objects:
    """Reads an array of Python objects, flat, through NumPy's own methods."""

    def __len__(array: Any) -> int:
        return sys.modules["numpy"].ndarray.size.__get__(array)

    def __getitem__(array: Any, index: int | slice) -> Any:
        item, places = sys.modules["numpy"].ndarray.item, range(_Objects.__len__(array))
        if isinstance(index, slice):
            return [item(array, place) for place in places[index]]
        return item(array, places[index])


class Numpy(Framework):
    module = "numpy"

    def __init__(self) -> None:
        self._ndarray = sys.modules["numpy"].ndarray

    def is_array(self, kind: type) -> bool:
        return issubclass(kind, self._ndarray)

    def as_list(self, array: Any) -> Any:
        return _Objects if self._field(array, "dtype").kind == "O" else None

    def storage(self, array: Any) -> tuple[int, int]:
        owner = self._owner(array)
        base = self._field(owner, "base")
        if type(base) in (bytes, bytearray):
            return id(base), len(base)
        if type(base).__name__ == "mmap":  # File pages or shared ones, counted elsewhere.
            return 0, 0
        return 0 if owner is array else id(owner), self._field(owner, "nbytes")

    def describe(self, array: Any) -> str:
        text = f"ndarray {self._field(array, 'dtype').name}{list(self._field(array, 'shape'))}"
        owner = self._owner(array)
        if self._field(owner, "nbytes") > self._field(array, "nbytes"):
            text += f", a view of {list(self._field(owner, 'shape'))}"
        return text

    def _owner(self, array: Any) -> Any:
        while issubclass(type(base := self._field(array, "base")), self._ndarray):
            array = base
        return array

    def _field(self, array: Any, name: str) -> Any:
        """NumPy's own value, whatever a subclass overrides."""
        return getattr(self._ndarray, name).__get__(array)
