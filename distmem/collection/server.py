"""The monitor's end of the socket. Each connection brings one message, and is then closed."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import select
import socket
import struct
import time
from collections.abc import Callable

from distmem.probe import link

# Descriptors that wait in a socket count against their user's limit, and the job may send some too.
BACKLOG = 128
MAX_WAITING = 4096  # Messages between two ticks.
_MAX_SILENT, _SILENT_SECONDS = 64, 5.0
_CREDENTIALS = struct.Struct("3i")


@dataclasses.dataclass
class Hello:
    pid: int  # As the kernel gives it.
    nodes: list[str]
    descriptors: list[int]  # Of link.OWN_FILES, or none. Whoever takes the message closes them.


@dataclasses.dataclass
class Goodbye:
    pid: int
    node: str | None
    error: str | None
    peak_bytes: int


class Server:
    def __init__(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._poll = select.epoll()
        self._poll.register(listener, select.EPOLLIN)
        self._silent: dict[int, tuple[socket.socket, int, float]] = {}
        self._messages: list[Hello | Goodbye] = []
        self.held_descriptors = 0

    def fileno(self) -> int:
        """Readable when `accept` has work, or -1 while it can take no more."""
        return self._poll.fileno() if len(self._messages) < MAX_WAITING else -1

    def take(self, has_room: Callable[[int], bool]) -> list[Hello | Goodbye]:
        self.accept(has_room)
        messages, self._messages, self.held_descriptors = self._messages, [], 0
        return messages

    def accept(self, has_room: Callable[[int], bool]) -> None:
        """`has_room` says whether so many descriptors can be spared."""
        now = time.monotonic()
        for descriptor, _ in self._poll.poll(0):
            if descriptor in self._silent:
                self._receive(descriptor, has_room)
            else:
                self._accept_all(now, has_room)
        for place, (descriptor, entry) in enumerate(reversed(list(self._silent.items()))):
            if place >= _MAX_SILENT or now - entry[2] > _SILENT_SECONDS:
                self._drop(descriptor)

    def _accept_all(self, now: float, has_room: Callable[[int], bool]) -> None:
        for _ in range(BACKLOG + 1):
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            credentials = connection.getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
            )
            pid, uid, _ = _CREDENTIALS.unpack(credentials)
            if uid != os.geteuid():
                connection.close()
                continue
            connection.setblocking(False)
            self._silent[connection.fileno()] = connection, pid, now
            self._poll.register(connection, select.EPOLLIN)
            self._receive(connection.fileno(), has_room)

    def _receive(self, descriptor: int, has_room: Callable[[int], bool]) -> None:
        connection, pid, _ = self._silent[descriptor]
        try:
            packet, sent, _, _ = socket.recv_fds(
                connection, link.MAX_PACKET_BYTES, len(link.OWN_FILES)
            )
        except BlockingIOError:
            return
        except OSError:
            packet, sent = b"", []
        self._drop(descriptor)
        kind, *words = packet.decode(errors="replace").split("\0")
        if kind == link.HELLO:
            kept = sent if _are_own_files(sent) and has_room(len(sent)) else []
            self._messages.append(Hello(pid, words, kept))
            self.held_descriptors += len(kept)
            sent = sent[len(kept) :]
        elif kind == link.GOODBYE and len(words) == 3:
            peak = int(words[2]) * 1024 if words[2].isdecimal() and len(words[2]) < 13 else 0
            self._messages.append(Goodbye(pid, words[0] or None, words[1] or None, peak))
        for unwanted in sent:
            os.close(unwanted)

    def _drop(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        self._silent.pop(descriptor)[0].close()


def _are_own_files(descriptors: list[int]) -> bool:
    """Reading anything else, such as a pipe, might never return."""
    with contextlib.suppress(OSError):
        paths = [os.readlink(f"/proc/self/fd/{descriptor}") for descriptor in descriptors]
        names = [path.rpartition("/")[2] for path in paths if path.startswith("/proc/")]
        return tuple(names) == link.OWN_FILES
    return False
