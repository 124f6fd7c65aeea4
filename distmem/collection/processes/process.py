"""One watched process, as seen from outside."""

from __future__ import annotations

import contextlib
import math
import os

from distmem.collection.nodes import Node
from distmem.collection.processes import procfs
from distmem.units import MIB

_GONE = b"0 0 0 0 0 0 0\n"  # A zombie's statm.
_STALE_FAULTS, _MAX_STALE_FAULTS = 256, 4096  # From 1 to 16 MiB of pages may have been copied.
# What each count weighs when deciding whether a node has moved enough to be judged again.
_THREAD_WEIGHT, _DESCRIPTOR_WEIGHT, _CHILD_WEIGHT = MIB, MIB // 2, 2 * MIB
_OLD_SECONDS = 3.0  # One that began so long before its monitor has a past that was not watched.

COLUMNS = (
    *("resident", "anonymous", "writable", "mapped", "file", "footprint"),
    *("shared_memory", "inherited", "threads", "descriptors", "children", "children_bytes"),
    *("gpu", "gpu_room"),
)


class Process:
    def __init__(self, node: Node, stat: procfs.Stat, parent: Process | None) -> None:
        self.node, self.pid, self.stat, self.parent = node, node.pid, stat, parent
        self.children: set[Process] = set()
        self.statm_descriptor: int | None = None
        self.resident = self.anonymous = self.writable = self.mapped = self.footprint = 0
        self.descriptors = self.gpu = self.gpu_room = self.inherited = math.nan
        self.counts_rose = False
        self.farewells: set[str | None] = set()  # From each Launchpad node, and None from itself.
        self.is_old = procfs.age_seconds(stat) > _OLD_SECONDS + node.started_seconds
        self.excess = self.measured_shared_memory = 0  # The former is of the last row's peak.
        self.high = 0  # Resident bytes, at their highest since the last row.
        self.is_share_stale = False  # A relative's doings have changed what it shares.
        self._faults_at_high = -1
        self._text = b""
        self._shared = self.shared_memory = self._swapped = self._children_bytes = 0
        self._shared_at_status, self._code_bytes = -MIB, 0
        self._faults_at_rollup, self._stale_faults = -_STALE_FAULTS, _STALE_FAULTS
        self._shared_memory_share = 1.0
        # Until it is measured, a forked child's pages are taken to be all its parent's.
        self._others_anonymous = parent.anonymous if parent and self.is_fork else 0
        self._mappings: dict[bytes, tuple[str, int, int]] = {}

    @property
    def is_fork(self) -> bool:
        return self.parent is not None and self.parent.stat.image == self.stat.image

    def keep_open(self) -> None:
        """An open file stays with its process, whoever gets the pid next, and reads in 1 us."""
        with contextlib.suppress(OSError):
            self.statm_descriptor = os.open(f"/proc/{self.pid}/statm", os.O_RDONLY)

    def close(self) -> None:
        if self.statm_descriptor is not None:
            os.close(self.statm_descriptor)
            self.statm_descriptor = None

    def read_memory(self, has_swap: bool) -> bool:
        """Whether it changed. Raises ProcessLookupError or FileNotFoundError once it has ended."""
        text = self._statm()
        if text == self._text:
            return False
        if text == _GONE or not text:
            raise ProcessLookupError(self.pid)
        if self.statm_descriptor is None:
            self._checked_stat()
        self._text = text
        mapped, resident, shared, _, _, writable, _ = text.split()
        previous, self.resident = self.resident, int(resident) * procfs.PAGE_BYTES
        self.mapped, self.writable = (
            int(mapped) * procfs.PAGE_BYTES,
            int(writable) * procfs.PAGE_BYTES,
        )
        self._shared, self.high = int(shared) * procfs.PAGE_BYTES, max(self.high, self.resident)
        may_have_swapped = has_swap and (self._swapped or self.resident < previous)
        if abs(self._shared - self._shared_at_status) >= MIB / 4 or may_have_swapped:
            status = procfs.read(f"/proc/{self.pid}/status")
            self._shared_at_status = self._shared
            self.shared_memory = procfs.figure(status, b"RssShmem:") * 1024
            self._swapped = procfs.figure(status, b"VmSwap:") * 1024
            self._code_bytes = sum(procfs.figure(status, n) for n in (b"VmExe:", b"VmLib:")) * 1024
        self.anonymous = self.resident - self._shared + self._swapped
        return True

    def read_high_water(self) -> None:
        """The kernel's own mark, which no peak is too short for. Only a page fault can move it."""
        if self.stat.page_faults != self._faults_at_high:
            self._faults_at_high = self.stat.page_faults
            self.note_high_water(
                procfs.figure(procfs.read(f"/proc/{self.pid}/status"), b"VmHWM:") * 1024
            )

    def note_high_water(self, size: int) -> None:
        if self.is_old and not self.node.peak_bytes:
            self.node.peak_bytes = size
        elif size > self.node.peak_bytes:
            self.high = max(self.high, size)

    def note_peak(self, seconds: float) -> None:
        node = self.node
        if self.high > node.peak_bytes:
            node.peak_bytes, node.peak_seconds = self.high, seconds

    def sizes_now(self) -> tuple[int, int]:
        """Anonymous and writable bytes, to go with a reading of the same moment."""
        if (text := self._statm()) in (_GONE, b""):
            raise ProcessLookupError(self.pid)
        _, resident, shared, _, _, writable, _ = map(int, text.split())
        return (resident - shared) * procfs.PAGE_BYTES, writable * procfs.PAGE_BYTES

    def _statm(self) -> bytes:
        if self.statm_descriptor is None:
            return procfs.read(f"/proc/{self.pid}/statm")
        return os.pread(self.statm_descriptor, 128, 0)

    def read_counts(self) -> bool:
        """Whether it has called exec since the last time."""
        before, counts = self.stat, (self.stat.threads, self.descriptors)
        self.stat = self._checked_stat()
        with contextlib.suppress(PermissionError):
            self.descriptors = procfs.descriptors(self.pid)
        self.counts_rose = self.stat.threads > counts[0] or self.descriptors > counts[1]
        self._children_bytes = sum(
            child.footprint + child._children_bytes for child in self.children
        )
        if self.stat.image == before.image or b"0" in (self.stat.image[1], before.image[1]):
            return False
        self._others_anonymous, self.inherited = 0, math.nan
        return True

    @property
    def needs_rollup(self) -> bool:
        if self.stat.page_faults - self._faults_at_rollup < self._stale_faults:
            return False
        if self.shared_memory >= MIB or self._others_anonymous or self.is_fork:
            return True
        return any(child.is_fork for child in self.children)

    def expire_rollup(self) -> None:
        """For when a relative has come or gone, and so changed this one's share."""
        self._faults_at_rollup, self._stale_faults = -_STALE_FAULTS, _STALE_FAULTS
        self.is_share_stale = self.needs_rollup

    def read_rollup(self) -> None:
        """How much of its memory others share. Walks the page tables: up to 7 ms a GiB."""
        self._faults_at_rollup, self.is_share_stale = self.stat.page_faults, False
        self.measured_shared_memory = self.shared_memory
        text = procfs.read(f"/proc/{self.pid}/smaps_rollup")
        anonymous, own, private, shared_memory = (
            procfs.figure(text, label) * 1024
            for label in (b"Anonymous:", b"Pss_Anon:", b"Private_Dirty:", b"Pss_Shmem:")
        )
        if self.is_fork and private >= anonymous:  # After vfork, it runs in its parent's memory.
            return
        # Faults that copied nothing, as a batch's do, earn the next read ever less.
        is_same = abs(max(anonymous - private, 0) - self.inherited) < MIB / 4 and not shared_memory
        self._stale_faults = (
            min(4 * self._stale_faults, _MAX_STALE_FAULTS) if is_same else _STALE_FAULTS
        )
        self.inherited = max(anonymous - private, 0)
        self._others_anonymous = anonymous - own if own else 0  # Linux before 5.3 does not say.
        for child in self.children:  # Large ones may wait minutes for a read of their own.
            if child.is_fork and math.isnan(child.inherited):
                child._others_anonymous = self._others_anonymous
        if shared_memory and self.shared_memory:
            self._shared_memory_share = min(shared_memory / self.shared_memory, 1)

    def read_ceilings(self) -> None:
        """Where resident memory will stand once the mappings now being touched are full."""
        before, self._mappings = self._mappings, procfs.large_mappings(self.pid)
        room: dict[str, int] = {}
        for address, (column, size, resident) in self._mappings.items():
            if address in before and before[address][1] == size and resident > before[address][2]:
                room[column] = room.get(column, 0) + size - resident
        levels = {
            "anonymous": self.anonymous,
            "shared_memory": self.shared_memory,
            "file": self._file,
        }
        self.node.ceilings.update({column: levels[column] + room[column] for column in room})

    def row(self) -> tuple[float, ...]:
        """The node, a place for the time, the peak, and then COLUMNS."""
        own = max(self.anonymous - self._swapped - self._others_anonymous, 0)
        self.footprint = own + int(self.shared_memory * self._shared_memory_share)
        self.excess, self.high = max(self.high - self.resident, 0), self.resident
        return (
            *(
                self.node.id,
                0,
                self.resident + self.excess,
                self.resident,
                self.anonymous,
                self.writable,
            ),
            *(self.mapped, self._file, self.footprint, self.shared_memory, self.inherited),
            *(self.stat.threads, self.descriptors, len(self.children), self._children_bytes),
            *(self.gpu, self.gpu_room),
        )

    @property
    def private_bytes(self) -> float:
        """Anonymous ones that no ancestor has. It needs no fresh share of the others'."""
        inherited = self._others_anonymous if math.isnan(self.inherited) else self.inherited
        return max(self.anonymous - self._swapped - inherited * self.is_fork, 0)

    @property
    def library_bytes(self) -> int:
        """Resident pages of files, up to the size of its code: more must be mapped data."""
        return min(self._file, self._code_bytes)

    @property
    def level(self) -> float:
        """One number that rises whenever any signal does."""
        unknown = (self.descriptors * _DESCRIPTOR_WEIGHT, self.gpu, -self.inherited)
        counts = self.stat.threads * _THREAD_WEIGHT + len(self.children) * _CHILD_WEIGHT
        return (
            self.resident + self.excess + self._swapped + counts + sum(x for x in unknown if x == x)
        )

    @property
    def _file(self) -> int:
        return max(self._shared - self.shared_memory, 0)

    def _checked_stat(self) -> procfs.Stat:
        stat = procfs.stat(self.pid)
        if stat.start_ticks != self.stat.start_ticks:
            raise ProcessLookupError(self.pid)
        return stat
