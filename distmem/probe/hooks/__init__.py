"""The few hooks that count what cannot be seen from outside, one module for each library.

Each is installed in the job's own thread, at the first import after its library has loaded.
"""

from __future__ import annotations

import sys
from importlib import import_module
from posix import F_OK, access

_HAS_ACCELERATOR = any(
    access(p, F_OK) for p in ("/dev/nvidiactl", "/dev/kfd", "/dev/accel0", "/dev/dxg")
)
# By the library's module: ours, whose `install` is given that name.
_waiting = {
    **dict.fromkeys(("acme.core", "acme.tf.savers"), "acme"),
    **dict.fromkeys(("acme.jax.variable_utils", "acme.tf.variable_utils"), "acme"),
    "ray._private.worker": "ray",
    "_posixshmem": "shared_memory",
    **dict.fromkeys(("jax", "torch") * _HAS_ACCELERATOR, "devices"),
}


class ImportWatcher:
    """A finder that finds nothing, so every import goes on as it would."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        _install_ready(name)

    @staticmethod
    def invalidate_caches() -> None:
        pass


def install() -> None:
    if ImportWatcher not in sys.meta_path:
        sys.meta_path.insert(0, ImportWatcher)  # type: ignore[arg-type]
    _install_ready("")


def _install_ready(importing: str) -> None:
    try:
        if importing == "multiprocessing.shared_memory":  # No import need follow it.
            import_module("_posixshmem")
        for name in _waiting.keys() & sys.modules.keys():
            module = sys.modules[name]
            # A lazy module would load at any attribute.
            is_ready = type(module) is type(sys) and not getattr(
                module.__spec__, "_initializing", False
            )
            if is_ready and (ours := _waiting.pop(name, None)):
                import_module(f"{__name__}.{ours}").install(name)
    except Exception:  # A version that we do not know, or a namesake.
        return
