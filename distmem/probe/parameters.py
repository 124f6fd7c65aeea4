"""Sizes of a model, read from shapes alone."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MAX_DEPTH = 32


def measure(tree: object) -> list[int]:
    """Count and bytes of one copy of a pytree, or of a module's parameters."""
    count = size = 0
    for array in {id(leaf): leaf for leaf in _arrays(tree, _MAX_DEPTH)}.values():
        elements = math.prod(array.shape[1:] if _is_replicated(array) else array.shape)
        count += elements
        size += elements * _element_bytes(array)
    return [int(count), int(size)]


def _arrays(tree: Any, depth: int) -> Iterator[Any]:
    if hasattr(tree, "shape") and hasattr(tree, "dtype"):
        yield tree
    elif depth:
        for branch in _branches(tree):
            yield from _arrays(branch, depth - 1)


def _branches(tree: Any) -> list[Any]:
    if isinstance(tree, Mapping):
        return list(tree.values())
    if hasattr(tree, "named_parameters"):
        return list(tree.parameters())
    if hasattr(tree, "trainable_variables"):
        return list(tree.trainable_variables)
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(tree, nnx.Module):
        return list(sys.modules["jax"].tree_util.tree_leaves(nnx.state(tree, nnx.Param)))
    if hasattr(tree, "__dataclass_fields__"):
        return [getattr(tree, name, None) for name in tree.__dataclass_fields__]
    if isinstance(tree, (list, tuple)) or hasattr(tree, "__next__"):
        return list(tree)
    return []


def _is_replicated(array: Any) -> bool:
    """Whether the first axis counts the devices of a pmap, each with the same copy."""
    kinds = type(array).__name__, type(getattr(array, "sharding", None)).__name__
    return "ShardedDeviceArray" in kinds[0] or kinds[1] == "PmapSharding"


def _element_bytes(array: Any) -> int:
    if hasattr(array, "element_size"):
        return int(array.element_size())
    return int(getattr(array.dtype, "itemsize", None) or array.dtype.size)
