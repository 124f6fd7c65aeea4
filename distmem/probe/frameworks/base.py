"""What the probe can ask of a framework."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Read through type's own descriptors, which no metaclass of the job's can intercept.
name_of = vars(type)["__name__"].__get__
mro_of = vars(type)["__mro__"].__get__
namespace_of = vars(type)["__dict__"].__get__


def module_of(kind: type) -> str:
    module = namespace_of(kind).get("__module__")
    return module if type(module) is str else ""


class Framework:
    """Made once the job has imported `module`. It imports nothing itself."""

    module = ""
    header_bytes = 128  # What one of its arrays takes apart from its elements, as measured.

    def read(self, reading: dict[str, Any], facts: dict[str, Any]) -> None:
        """Adds events, gauges and device figures to a reading."""

    def is_warming_up(self) -> bool:
        """Whether work that is done only once went on since the last call."""
        return False

    def process_name(self) -> str | None:
        return None

    def roots(self) -> list[tuple[str, object]]:
        """Objects of the user's that only the framework holds, with a name for each."""
        return []

    def notice(self, instance: Any) -> None:
        """Sees each instance that an inspection reaches from the job's own variables."""

    def is_array(self, kind: type) -> bool:
        return False

    def as_list(self, array: Any) -> Any:
        """For an array of Python objects, a class whose methods read it as `list`'s do a list."""
        return None

    def is_graph_node(self, kind: type) -> bool:
        """Whether its instances are nodes of an autograd graph."""
        return False

    def storage(self, array: Any) -> tuple[int, int]:
        """An identity for the memory behind an array, and its bytes."""
        raise NotImplementedError

    def describe(self, array: Any) -> str:
        """Element type and shape."""
        raise NotImplementedError

    def graph(self, array: Any, seen: dict[int, Any]) -> Iterator[None]:
        """Yields once for each autograd node that an array keeps alive and `seen` lacks."""
        return iter(())
