"""One message to the monitor, on a connection of its own. Nothing blocks or stays open."""

from __future__ import annotations

from _socket import AF_UNIX, MSG_DONTWAIT, MSG_NOSIGNAL, SCM_RIGHTS, SOCK_SEQPACKET, SOL_SOCKET
from _socket import socket as _socket
from posix import O_CLOEXEC, O_PATH, O_RDONLY, close, read
from posix import open as _open
from sys import byteorder

TYPE_CHECKING = False  # Importing typing would double the probe's start-up time.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

MAX_PACKET_BYTES = 64 * 1024
HELLO, GOODBYE = "hello", "goodbye"
# A process may always open its own, and the monitor can then read them with no privilege.
OWN_FILES = ("mem", "maps", "pagemap")


def reach(directory: str, bind_or_connect: Callable[[str], None]) -> None:
    """Addresses the socket in `directory`, even past the 108 bytes that its path may have."""
    descriptor = _open(directory, O_PATH | O_CLOEXEC)
    try:
        bind_or_connect(f"/proc/self/fd/{descriptor}/socket")
    finally:
        close(descriptor)


def high_water() -> str:
    """This process's peak in KiB, which goes when the process does."""
    try:
        descriptor = _open("/proc/self/status", O_RDONLY | O_CLOEXEC)
        try:
            return read(descriptor, 16384).partition(b"\nVmHWM:")[2].split()[0].decode()
        finally:
            close(descriptor)
    except Exception:
        return ""


def send(directory: str, words: Sequence[str], files: Sequence[str] = ()) -> bool:
    """Whether the monitor will get it. `files` are names in /proc/self, sent read-only."""
    descriptors: list[int] = []
    try:
        connection = _socket(AF_UNIX, SOCK_SEQPACKET)
    except Exception:  # Out of descriptors, or an audit hook forbids it.
        return False
    try:
        connection.setblocking(False)
        reach(directory, connection.connect)
        try:
            for name in files:
                descriptors.append(_open(f"/proc/self/{name}", O_RDONLY | O_CLOEXEC))
        except OSError:  # It has made itself private. Its name is still worth having.
            pass
        rights = b"".join([number.to_bytes(4, byteorder) for number in descriptors])
        packet = "\0".join(words).encode(errors="replace")[:MAX_PACKET_BYTES]
        connection.sendmsg(
            [packet], [(SOL_SOCKET, SCM_RIGHTS, rights)], MSG_DONTWAIT | MSG_NOSIGNAL
        )
    except Exception:
        return False
    finally:
        connection.close()
        for descriptor in descriptors:
            close(descriptor)
    return True
