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
_ROOM_FACTOR = 2  # A snapshot waits rather than bring the job to its limit,
_LAST_ROOM_BYTES = 24 * MIB  # and is given up where so little is left.
_MAX_BATCH = 16
_QUICK_SECONDS = 0.5  # A request with more patience would keep the quick ones waiting.
_PR_SET_PDEATHSIG = 1
_LENGTH = struct.Struct("I")

Key = tuple[Process, bool]  # With whether it is a census.


@dataclasses.dataclass
class _Worker:
    pid: int
    output: int  # A file in memory, to which it adds each answer after its length.
    waiting: list[Key]
    offset: int = 0
    has_given_way: bool = False


class Snapshots:
    def __init__(self, meters: Meters, clock_offset: float, limit: Limit) -> None:
        """`limit` is the kernel's for the monitor, and most often for the job with it."""
        self._limit = limit
        self._meters, self._clock_offset = meters, clock_offset
        self._requests: dict[Key, Request] = {}
        self._workers: dict[str, _Worker] = {}  # By lane.
        self.killed = 0  # Workers, by the kernel.

    def ask(self, process: Process, request: Request) -> None:
        self._requests[process, request.is_census] = request

    def cancel(self, process: Process) -> None:
        for is_census in (False, True):
            self._requests.pop((process, is_census), None)

    def give_way(self, room_bytes: float) -> None:
        """The job's next megabytes are worth more than any snapshot."""
        for worker in self._workers.values() if room_bytes < _LAST_ROOM_BYTES else ():
            os.kill(worker.pid, signal.SIGKILL)
            worker.has_given_way = True

    def collect(self) -> Iterator[tuple[Key, Snapshot | None]]:
        """The answers so far, with None for each that failed."""
        for lane, worker in list(self._workers.items()):
            has_ended, status = os.waitpid(worker.pid, os.WNOHANG)
            self.killed += status == signal.SIGKILL and not worker.has_given_way
            yield from _answers(worker)
            if has_ended:
                os.close(worker.output)
                del self._workers[lane]
                yield from ((key, None) for key in worker.waiting)

    def start(self) -> None:
        for lane in set(map(_lane, self._requests.values())) - self._workers.keys():
            room = self._limit.bytes - self._limit.used_bytes(0)
            batch = [
                (key, request)
                for key, request in self._requests.items()
                if _lane(request) == lane and _ROOM_FACTOR * self._bytes_for(key[0], request) < room
            ]
            if batch:
                with contextlib.suppress(OSError):  # No memory or no process to spare, for now.
                    self._workers[lane] = self._fork(dict(batch[:_MAX_BATCH]))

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

    def _fork(self, batch: dict[Key, Request]) -> _Worker:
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
        for key in batch:
            del self._requests[key]
        return _Worker(pid, output, list(batch))

    def _work(self, batch: dict[Key, Request], output: int) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # If memory runs out, the kernel takes this before the job.
        gc.disable()
        for (process, _), request in batch.items():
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


def _lane(request: Request) -> str:
    is_slow = request.is_deep or request.with_blocks or request.patience_seconds > _QUICK_SECONDS
    return "census" if request.is_census else "slow" if is_slow else "quick"


def _answers(worker: _Worker) -> Iterator[tuple[Key, Snapshot | None]]:
    data = os.pread(worker.output, os.fstat(worker.output).st_size - worker.offset, worker.offset)
    while len(data) >= _LENGTH.size and len(data) >= (
        end := _LENGTH.size + _LENGTH.unpack_from(data)[0]
    ):
        body, data = data[_LENGTH.size : end], data[end:]
        worker.offset += end
        yield worker.waiting.pop(0), msgspec.json.decode(body, type=Snapshot) if body else None
