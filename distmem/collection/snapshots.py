"""Takes snapshots in short-lived forks of the monitor.

So sampling and saving go on meanwhile, a snapshot's memory is given back whole, and a read that
goes wrong ends nothing but itself.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import gc
import os
import signal
import struct
import time
from collections.abc import Iterator

import msgspec

from distmem.collection.processes.limits import Limit
from distmem.collection.processes.process import Process
from distmem.collection.readings.meters import Meters
from distmem.probe import errands
from distmem.reader import snapshot
from distmem.reader.memory import Memory
from distmem.reader.records import Request, Snapshot
from distmem.units import MIB

_MAX_SECONDS = 120  # For one snapshot, on however busy a machine.
_MIN_BYTES, _CACHE_BYTES = 16 * MIB, 64 * MIB
_ROOM_FACTOR = 2  # A snapshot waits rather than bring the job to its limit. Two may run at once.
_MAX_BATCH = 16
_QUICK_SECONDS = 0.5  # A request with more patience would keep the quick ones waiting.
_PR_SET_PDEATHSIG = 1
_LENGTH = struct.Struct("I")


@dataclasses.dataclass
class _Worker:
    pid: int
    output: int  # A file in memory, to which it adds each answer after its length.
    waiting: list[Process]
    offset: int = 0


class Snapshots:
    def __init__(self, meters: Meters, clock_offset: float, limit: Limit) -> None:
        """`limit` is the kernel's for the monitor, and most often for the job with it."""
        self._limit = limit
        self._meters, self._clock_offset = meters, clock_offset
        self._requests: dict[Process, Request] = {}
        self._workers: dict[bool, _Worker] = {}  # By whether their requests are slow ones.

    def ask(self, process: Process, request: Request) -> None:
        self._requests[process] = request

    def cancel(self, process: Process) -> None:
        self._requests.pop(process, None)

    def collect(self) -> Iterator[tuple[Process, Snapshot | None]]:
        """The answers so far, with None for each that failed."""
        for is_slow, worker in list(self._workers.items()):
            has_ended = os.waitpid(worker.pid, os.WNOHANG)[0]
            yield from _answers(worker)
            if has_ended:
                os.close(worker.output)
                del self._workers[is_slow]
                yield from ((process, None) for process in worker.waiting)

    def start(self) -> None:
        for is_slow in (False, True) if self._requests else ():
            room = self._limit.bytes - self._limit.used_bytes(0)
            batch = [
                (process, request)
                for process, request in self._requests.items()
                if _is_slow(request) == is_slow
                and _ROOM_FACTOR * self._bytes_for(process, request) < room
            ]
            if batch and is_slow not in self._workers:
                with contextlib.suppress(OSError):  # No memory or no process to spare, for now.
                    self._workers[is_slow] = self._fork(dict(batch[:_MAX_BATCH]))

    def close(self) -> None:
        for worker in self._workers.values():
            os.kill(worker.pid, signal.SIGKILL)
            os.waitpid(worker.pid, 0)
        self._workers.clear()

    def _bytes_for(self, process: Process, request: Request) -> float:
        """About what it takes: a cache of the objects' pages, and more for a deep one."""
        meter = self._meters.of(process)
        objects = (meter.small_object_bytes or process.anonymous) if meter else 0
        is_deep = bool(meter) and request.is_deep
        return _MIN_BYTES + min(objects, _CACHE_BYTES) + _CACHE_BYTES * is_deep

    def _fork(self, batch: dict[Process, Request]) -> _Worker:
        output = os.memfd_create("snapshots")
        try:
            pid = os.fork()
        except OSError:
            os.close(output)
            raise
        if not pid:
            try:
                self._work(batch, output)
            finally:
                os._exit(0)
        for process in batch:
            del self._requests[process]
        return _Worker(pid, output, list(batch))

    def _work(self, batch: dict[Process, Request], output: int) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # If memory runs out, the kernel takes this before the job.
        gc.disable()
        for process, request in batch.items():
            signal.alarm(_MAX_SECONDS)
            body = b""
            with contextlib.suppress(Exception):
                body = msgspec.json.encode(self._take(process, request))
            os.write(output, _LENGTH.pack(len(body)) + body)
            gc.collect(0)

    def _take(self, process: Process, request: Request) -> Snapshot:
        seconds, meter = time.monotonic() - self._clock_offset, self._meters.of(process)
        if not meter:
            return snapshot.take(Memory(process.pid), None, request, seconds)
        before = meter.hinted_items()
        taken = snapshot.take(meter.memory, meter.interpreter, request, seconds)
        time.sleep(1.2 * errands.PAUSE_SECONDS * bool(before))  # Until they are measured again.
        for name, items in meter.hinted_items().items():
            taken.hinted[name] = min(items, before.get(name, 0)), max(items, before.get(name, 0))
        return taken


def _is_slow(request: Request) -> bool:
    return request.is_deep or request.with_blocks or request.patience_seconds > _QUICK_SECONDS


def _answers(worker: _Worker) -> Iterator[tuple[Process, Snapshot | None]]:
    data = os.pread(worker.output, os.fstat(worker.output).st_size - worker.offset, worker.offset)
    while len(data) >= _LENGTH.size and len(data) >= (
        end := _LENGTH.size + _LENGTH.unpack_from(data)[0]
    ):
        body, data = data[_LENGTH.size : end], data[end:]
        worker.offset += end
        yield worker.waiting.pop(0), msgspec.json.decode(body, type=Snapshot) if body else None
