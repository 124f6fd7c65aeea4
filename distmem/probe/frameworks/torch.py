"""PyTorch: tensor sizes, autograd graphs, CUDA memory in use and DataLoader workers' names."""

from __future__ import annotations

import sys

from .base import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class Torch(Framework):
    module = "torch"
    header_bytes = 480

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._base = self._torch.Tensor.__base__  # The C class, which no subclass overrides.
        self._plainly = self._torch._C.DisableTorchFunction

    def read(self, reading: dict[str, Any], facts: dict[str, Any]) -> None:
        cuda = self._torch.cuda
        if not cuda.is_initialized():
            return
        for index in range(cuda.device_count()):
            # The allocator's own books: reading them makes no context on the device.
            stats = cuda.memory_stats_as_nested_dict(index)
            used = stats["allocated_bytes"]["all"]["current"] if stats else 0
            if used:
                reading["device"] = reading.get("device", 0) + used
                kept = stats["reserved_bytes"]["all"]["current"] - used
                reading["device_kept"] = reading.get("device_kept", 0) + kept

    def process_name(self) -> str | None:
        worker = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
        return f"DataLoader-worker/{worker.id}" if worker else None

    def is_array(self, kind: type) -> bool:
        return issubclass(kind, self._base)

    def is_graph_node(self, kind: type) -> bool:
        """The context of a custom autograd Function."""
        return issubclass(kind, self._torch._C._FunctionBase)

    def storage(self, array: Any) -> tuple[int, int]:
        with self._plainly():
            storage = self._base.untyped_storage(array)
            return storage._cdata, storage.nbytes()

    def describe(self, array: Any) -> str:
        with self._plainly():
            dtype, shape, device = (self._field(array, n) for n in ("dtype", "shape", "device"))
        return f"Tensor {str(dtype).removeprefix('torch.')}{list(shape)} on {device}"

    def graph(self, array: Any, seen: dict[int, Any]) -> Iterator[None]:
        with self._plainly():
            stack = [self._field(array, "grad_fn")]
        while stack:
            node = stack.pop()
            if node is None:
                continue
            # Before PyTorch 2.1 a node has only its wrapper's id, which holds while that lives.
            is_numbered = hasattr(node, "_sequence_nr")
            key = node._sequence_nr() if is_numbered else id(node)
            if key not in seen:
                seen[key] = None if is_numbered else node
                yield
                stack.extend([parent for parent, _ in node.next_functions])

    def _field(self, tensor: Any, name: str) -> Any:
        return getattr(self._base, name).__get__(tensor)
