"""Introduces this process to the monitor, and each of its forks, and says how it ended."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import os
import sys
from posix import F_OK, access

from . import errands, hooks, link, native_stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

ADDRESS_VARIABLE = "DISTMEM_SOCKET_DIR"
_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")
_GREETING_CONTAINERS = 16
_PATIENT_TRIES = 600  # Five minutes.

_address = ""
_nodes: list[str] = []  # Launchpad's, in this process.
_tries_left = 0


def environment(address: str, base: Mapping[str, str]) -> dict[str, str]:
    """The variables that bring the probe into every Python process below one."""
    path = [entry for entry in base.get("PYTHONPATH", "").split(os.pathsep) if entry != _BOOT]
    return {
        ADDRESS_VARIABLE: address,
        "PYTHONPATH": os.pathsep.join([_BOOT, *path]) if any(path) else _BOOT,
    }


def start_from_environment() -> None:
    if ADDRESS_VARIABLE in os.environ and _is_main_interpreter():
        start(os.environ[ADDRESS_VARIABLE])


def start(address: str, is_patient: bool = False) -> None:
    """Of nested monitors, the innermost gets the probe.

    A patient probe waits in a thread for a monitor that is not there yet.
    """
    global _address, _tries_left
    if not _address:
        atexit.register(_before_exit)
        os.register_at_fork(after_in_child=_after_fork)
    _address = address
    hooks.install()
    if not _greet() and is_patient:
        _tries_left = _PATIENT_TRIES
        errands.add(_greet_again)
    errands.allow()


def enter_node(address: str, name: str) -> None:
    """Tells the monitor that this process runs a Launchpad node."""
    os.environ.update(environment(address, os.environ))
    _nodes.append(name)
    start(address, is_patient=True)


def leave_node(name: str, error: str | None) -> None:
    if name in _nodes:
        link.send(_address, (link.GOODBYE, name, error or "", link.high_water()))


def _greet() -> bool:
    if not link.send(_address, (link.HELLO, *_nodes), link.OWN_FILES):
        return False
    if access(f"{_address}/{native_stacks.WANTED}", F_OK):
        errands.add(_native_stacks.setdefault(_address, native_stacks.Errand(_address)))
    return True


def _greet_again() -> bool:
    global _tries_left
    _tries_left -= 1
    # An idle job can stay one container short of a collection for good.
    may_try = errands.may_allocate(_GREETING_CONTAINERS) or not _tries_left % 20
    return _tries_left <= 0 or (access(_address, F_OK) and may_try and _greet())


def _before_exit() -> None:
    errands.finish()
    error = getattr(sys, "last_type", None)
    link.send(_address, (link.GOODBYE, "", getattr(error, "__name__", ""), link.high_water()))


def _after_fork() -> None:
    global _tries_left
    _nodes.clear()
    _tries_left = 0
    errands.after_fork()
    _greet()


def _is_main_interpreter() -> bool:
    """Only the main one may handle signals, which is checked before the signal's number."""
    try:
        _signal.signal(0, 0)
    except ValueError as error:
        return "main" not in str(error)
    return True


_native_stacks: dict[str, native_stacks.Errand] = {}
