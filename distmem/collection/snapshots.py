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

from distmem.collection.processes.process import Process
from distmem.collection.readings.meters import Meters
from distmem.probe import errands
from distmem.reader import snapshot
from distmem.reader.memory import Memory
from distmem.reader.records import Request, Snapshot

_MAX_SECONDS = 120  # For one snapshot, on however busy a machine.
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
    def __init__(self, meters: Meters, clock_offset: float) -> None:
        self._meters, self._clock_offset = meters, clock_offset
        self._requests: dict[Process, Request] = {}
        self._workers: dict[bool, _Worker] = {}  # By whether their requests are slow ones.

    def ask(self, process: Process, request: Request) -> None:
        self._requests[process] = request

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
            batch = [entry for entry in self._requests.items() if _is_slow(entry[1]) == is_slow]
            if batch and is_slow not in self._workers:
                with contextlib.suppress(OSError):  # No memory or no process to spare, for now.
                    self._workers[is_slow] = self._fork(dict(batch[:_MAX_BATCH]))

    def close(self) -> None:
        for worker in self._workers.values():
            os.kill(worker.pid, signal.SIGKILL)
            os.waitpid(worker.pid, 0)
        self._workers.clear()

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
