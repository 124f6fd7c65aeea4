"""Key presses from the terminal, by name."""

from __future__ import annotations

import contextlib
import os
import re
import select
import termios
import time
import tty
from collections.abc import Iterator

_SEQUENCES = {
    "up": (b"k", b"\x1b[A", b"\x1bOA"),
    "down": (b"j", b"\x1b[B", b"\x1bOB"),
    "right": (b"l", b"\x1b[C", b"\x1bOC"),
    "left": (b"h", b"\x1b[D", b"\x1bOD", b"\x1b"),
    "page up": (b"b", b"\x1b[5~"),
    "page down": (b" ", b"\x1b[6~"),
    "home": (b"g", b"\x1b[H", b"\x1bOH", b"\x1b[1~", b"\x1b[7~"),
    "end": (b"G", b"\x1b[F", b"\x1bOF", b"\x1b[4~", b"\x1b[8~"),
    "enter": (b"\n", b"\r"),
    "quit": (b"q",),
}
_NAMES = {sequence: name for name, sequences in _SEQUENCES.items() for sequence in sequences}
_KEY = re.compile(rb"\x1b\[[0-?]*[@-~]|\x1bO.|.", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]*|O)?\Z")
_SEQUENCE_SECONDS = 0.1  # Over ssh, one key's bytes may arrive apart.


@contextlib.contextmanager
def unbuffered() -> Iterator[None]:
    """Keys arrive without Enter, and Ctrl-C is a way to leave."""
    with contextlib.ExitStack() as stack:
        if os.isatty(0):
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setcbreak(0)
        stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        yield


def pressed(seconds: float) -> list[str]:
    """Waits up to that long for the first. A terminal that has closed asks to quit."""
    if not os.isatty(0):
        time.sleep(seconds)
        return []
    typed = b""
    while select.select([0], [], [], seconds)[0]:
        if not (more := os.read(0, 1024)):
            return ["quit"]
        typed += more
        seconds = _SEQUENCE_SECONDS if _UNFINISHED.search(typed) else 0
    return [_NAMES[key] for key in _KEY.findall(typed) if key in _NAMES]
