"""What /proc says of one process. psutil costs ten times as much for the reads made every tick.

Functions raise OSError where the process has gone or may not be read.
"""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_MIN_MAPPING_KIB = 4096
_MAPPING = re.compile(
    rb"^([0-9a-f]+)-\S+ ...(.) \S+ \S+ (\d+).*\nSize: +(\d+) kB\n(?:.*\n){0,3}?Rss: +(\d+)",
    re.MULTILINE,
)


class Stat(NamedTuple):
    state: bytes
    parent_pid: int
    page_faults: int
    threads: int
    start_ticks: int  # With the pid, a process's identity.
    image: tuple[bytes, bytes]  # Where its code and stack start: fork keeps them, exec does not.
    is_thread: bool


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 16384)
    finally:
        os.close(descriptor)


def stat(pid: int) -> Stat:
    fields = read(f"/proc/{pid}/stat").rpartition(b") ")[2].split(b" ", 36)  # A name may hold ") ".
    if len(fields) < 36:
        raise ProcessLookupError(pid)
    return Stat(
        fields[0],
        int(fields[1]),
        int(fields[7]),
        int(fields[17]),
        int(fields[19]),
        (fields[23], fields[25]),
        fields[35] == b"-1",
    )


def identity(pid: int) -> str:
    """Of one process, among those of all hosts and containers: where, and then which."""
    boot, space = read("/proc/sys/kernel/random/boot_id"), os.stat("/proc/self/ns/pid").st_ino
    return f"{boot.decode()[:8]}.{space} {pid} {stat(pid).start_ticks}"


def has_ended(process: str) -> bool:
    """False where that cannot be seen from here."""
    place, _, pid = process.rpartition(" ")[0].partition(" ")
    try:
        if identity(os.getpid()).split()[0] != place or not os.path.exists("/proc/1"):
            return False
        return identity(int(pid)) != process or stat(int(pid)).state == b"Z"
    except (OSError, ValueError):
        return not os.path.exists(f"/proc/{pid}")


def age_seconds(process: Stat) -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - process.start_ticks / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, where stat counts ticks."""
    return time.clock_gettime(~pid << 3 | 2)


def figure(text: bytes, label: bytes) -> int:
    """The number after a label that starts a line, or 0."""
    _, found, rest = (b"\n" + text).partition(b"\n" + label)
    return int(rest.split(None, 1)[0]) if found else 0


def descriptors(pid: int) -> int:
    # Since Linux 6.2 the directory's size is the count.
    return os.stat(f"/proc/{pid}/fd").st_size or len(os.listdir(f"/proc/{pid}/fd"))


def host_anonymous_bytes() -> int:
    """With shared memory. No process can grow unless this moves, or another shrinks."""
    text = read("/proc/meminfo")
    return (figure(text, b"AnonPages:") + figure(text, b"Shmem:")) * 1024


def last_pid() -> int:
    """Unchanged as long as no process or thread starts."""
    return int(read("/proc/loadavg").rpartition(b" ")[2])


def large_mappings(pid: int) -> dict[bytes, tuple[str, int, int]]:
    """By address: the column that its pages count in, its size and its resident bytes."""
    with open(f"/proc/{pid}/smaps", "rb") as smaps:
        text = smaps.read()
    found = {}
    for match in _MAPPING.finditer(text):
        address, sharing, inode, size, resident = match.groups()
        if int(size) >= _MIN_MAPPING_KIB:
            header = match[0].partition(b"\n")[0]
            is_shared = sharing == b"s" and any(
                n in header for n in (b"/dev/", b"/memfd:", b"/SYSV")
            )
            column = "anonymous" if inode == b"0" else "shared_memory" if is_shared else "file"
            found[address] = column, int(size) * 1024, int(resident) * 1024
    return found
