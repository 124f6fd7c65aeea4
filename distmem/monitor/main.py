"""The monitor process: ticks until the job has ended, then reports."""

from __future__ import annotations

import contextlib
import os
import random
import resource
import select
import shutil
import signal
import socket
import sys
import time

import msgspec

from distmem.monitor import spec
from distmem.monitor.monitor import Monitor

_BEAT_SECONDS = 4.0
_FIRST_TICK_SECONDS = 0.25  # By then an interpreter has loaded, which is no growth of the job's.
_JITTER = 0.15  # Of the interval, so that no cycle of the job aliases into a slow ramp.
_STRAGGLER_SECONDS = 0.5  # multiprocessing's helpers end just after their parent.


class _Control:
    """The line to the adapter that started us, which may die or stop listening at any time."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self.plan = msgspec.json.decode(self._socket.recv(2**20), type=spec.Spec)
        self._is_open = True

    @property
    def is_orphan(self) -> bool:
        return not self._is_open or os.getppid() != self.plan.owner_pid

    def wait(self, seconds: float, monitor: Monitor) -> spec.ToMonitor | None:
        probes = monitor.server.fileno()
        if probes >= 0:
            self._poll.register(probes, select.POLLIN)
        ready = dict(self._poll.poll(max(seconds, 0) * 1000))
        if probes >= 0:
            self._poll.unregister(probes)
        if ready.pop(probes, None):
            monitor.hear_probes()
        if not ready:
            return None
        with contextlib.suppress(OSError):
            if packet := self._socket.recv(2**16):
                return msgspec.json.decode(packet, type=spec.ToMonitor)  # type: ignore[no-any-return]
        self._poll.unregister(self._socket)
        self._is_open = False
        return None

    def send(self, message: spec.FromMonitor) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(
                msgspec.json.encode(message), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
            )


def main() -> None:
    control = _Control(int(sys.argv[2]))
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    try:
        monitor = Monitor(control.plan, socket.socket(fileno=int(sys.argv[3])), control.send)
        _watch(monitor, control, terminated)
        outlives = monitor.plan.source == "run" and not terminated and monitor.has_processes
        monitor.report(is_final=not outlives)
        if outlives:  # The command has left daemons behind.
            monitor.fall_silent()
            control.send(spec.Done())
            _watch(monitor, control, terminated)
            monitor.report(is_final=True)
        monitor.close()
    finally:
        shutil.rmtree(control.plan.socket_directory, ignore_errors=True)
        if control.plan.source == "ray" and control.is_orphan:  # Nobody will fetch this copy.
            shutil.rmtree(os.path.dirname(control.plan.path), ignore_errors=True)
    control.send(spec.Done())
    os._exit(0)


def _watch(monitor: Monitor, control: _Control, terminated: list[int]) -> None:
    interval = control.plan.settings.interval_secs
    next_tick = next_beat = next_glance = time.monotonic()
    while not terminated:
        message = control.wait(
            min(next_tick, next_beat, next_glance) - time.monotonic() + 0.001, monitor
        )
        if isinstance(message, spec.Started):
            monitor.adopt_root(message.pid)
            next_tick = time.monotonic() + min(_FIRST_TICK_SECONDS, interval)
        elif isinstance(message, spec.Stopping):
            monitor.note_stop()
        elif isinstance(message, spec.Finish):
            _wind_down(monitor, message)
            return
        now = time.monotonic()
        is_glance_due = now >= next_glance or now >= next_tick
        if next_glance <= now < next_tick and monitor.glance():
            next_tick = now
        if now >= next_tick:
            monitor.tick()
            next_tick = max(next_tick + interval * random.uniform(1 - _JITTER, 1 + _JITTER), now)
            if monitor.is_over(control.is_orphan):
                return
        if is_glance_due:
            next_glance = now + monitor.peaks.pause_seconds
        if now >= next_beat - interval:
            control.send(spec.Beat(monitor.figures() if control.plan.wants_figures else {}))
            next_beat = now + _BEAT_SECONDS + interval


def _wind_down(monitor: Monitor, message: spec.Finish) -> None:
    monitor.end_root(message.fate, message.peak_bytes)
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    monitor.tick()
    while monitor.plan.source == "run" and monitor.has_processes and time.monotonic() < deadline:
        time.sleep(_STRAGGLER_SECONDS / 10)
        monitor.tick()
