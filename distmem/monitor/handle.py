"""Starts a monitor process and keeps an eye on it. Whatever befalls it, the job goes on."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from distmem.collection.server import BACKLOG
from distmem.hints import probe_module
from distmem.monitor import spec
from distmem.probe import native_stacks
from distmem.probe.link import reach
from distmem.recording import directory
from distmem.report.model import NodeReport
from distmem.settings import Settings
from distmem.terminal import say

_SILENCE_SECONDS = 20.0  # A monitor sends a beat every few seconds.
_FINISH_SECONDS = 20.0
_MAX_MESSAGE_BYTES = 256 * 1024
# Appended, so that a checkout works too and nothing in site-packages hides the standard library.
_MAIN = "import sys; sys.path.append(sys.argv[1]); from distmem.monitor.main import main; main()"


class MonitorProcess:
    def __init__(
        self,
        settings: Settings,
        source: str,
        on_alarm: Callable[[NodeReport], object] | None = None,
        on_figures: Callable[[Mapping[str, float]], object] | None = None,
        address: str | None = None,
        **details: Any,
    ) -> None:
        """`details` are fields of the monitor's Spec."""
        self._on_alarm, self._on_figures = on_alarm, on_figures
        self._pid = os.getpid()
        self._silence_seconds = _SILENCE_SECONDS + 2 * settings.interval_secs
        self._is_done, self._has_failed = threading.Event(), False
        self._is_settled = threading.Event()
        host = details.pop("host", None) or socket.gethostname()
        self.path = directory.new_file(directory.create(settings.dir), host)
        self.address = address or os.path.join(
            tempfile.gettempdir(), f"distmem-{os.urandom(8).hex()}"
        )
        os.mkdir(self.address, 0o700)  # Only its owner may reach the socket inside.
        if settings.memray_pause_ms:
            Path(self.address, native_stacks.WANTED).touch()
        plan = spec.Spec(
            dataclasses.replace(settings, dir=None),
            source,
            os.fsencode(self.path),
            host,
            self.address,
            self._pid,
            wants_figures=on_figures is not None,
            **details,
        )
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            reach(self.address, listener.bind)
            listener.listen(BACKLOG)
            self._send(plan)
            self._process = _spawn(theirs.fileno(), listener.fileno())
        if not plan.is_quiet:
            say(f"recording to {self.path.parent}")
        threading.Thread(target=self._listen, name="distmem", daemon=True).start()

    def probe_environment(self) -> dict[str, str]:
        return probe_module("agent").environment(self.address, os.environ)  # type: ignore[no-any-return]

    def wait_for_start(self, seconds: float) -> bool:
        """Whether it is watching by now, or has been given up on."""
        return self._is_settled.wait(seconds)

    def started(self, pid: int) -> None:
        self._send(spec.Started(pid))

    def stopping(self) -> None:
        self._send(spec.Stopping())

    def wait(self, seconds: float | None = None) -> bool:
        return self._is_done.wait(seconds)

    def finish(self, fate: str | None = None, peak_bytes: int = 0) -> None:
        """Waits for the final report, but not for long."""
        if os.getpid() != self._pid:  # A forked child that runs its parent's exit handlers.
            return
        self._send(spec.Finish(fate, peak_bytes))
        if not self.wait(1 if self._has_failed else _FINISH_SECONDS):
            self._fail("the monitor is not responding")
            self._process.kill()
            self.wait(1)

    def _send(self, message: msgspec.Struct) -> None:
        with contextlib.suppress(OSError):
            self._control.send(msgspec.json.encode(message), socket.MSG_NOSIGNAL)

    def _listen(self) -> None:
        self._control.settimeout(self._silence_seconds / 4)
        silences = 0  # Counted, not timed, in case the whole job is suspended.
        while True:
            try:
                packet, silences = self._control.recv(_MAX_MESSAGE_BYTES), 0
            except socket.timeout:
                silences += 1
                if silences >= 4:
                    self._fail("the monitor is not responding")
                continue
            except ConnectionResetError:  # It left a message unread. Its last words still follow.
                continue
            except OSError:
                packet = b""
            if not packet:
                self._fail("the monitor has died")
                shutil.rmtree(self.address, ignore_errors=True)
                break
            message = msgspec.json.decode(packet, type=spec.FromMonitor)
            self._is_settled.set()
            if isinstance(message, spec.Done):
                break
            self._deliver(message)
        self._is_done.set()
        self._process.wait()

    def _deliver(self, message: spec.FromMonitor) -> None:
        try:
            if isinstance(message, spec.Alarm) and self._on_alarm:
                self._on_alarm(message.node)
            elif isinstance(message, spec.Beat) and message.figures and self._on_figures:
                self._on_figures(
                    {k: float("nan") if v is None else v for k, v in message.figures.items()}
                )
        except Exception as error:
            say(
                f"your {'on_alarm' if isinstance(message, spec.Alarm) else 'logger'} "
                f"raised {error!r}"
            )
            if isinstance(message, spec.Beat):
                self._on_figures = None

    def _fail(self, what: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            say(f"{what}; the job carries on, and {self.path.parent} has what was recorded")
        self._is_settled.set()


def _spawn(control: int, listener: int) -> subprocess.Popen[bytes]:
    unwanted = (
        probe_module("agent").ADDRESS_VARIABLE,
        "LD_PRELOAD",
        "PYTHONINSPECT",
        "PYTHONTRACEMALLOC",
    )
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    return subprocess.Popen(
        [sys.executable, "-c", _MAIN, str(Path(__file__).parents[2]), str(control), str(listener)],
        pass_fds=(control, listener),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        cwd="/",  # Away from the user's own random.py or numpy.py.
        env={**environment, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the job; the report comes after.
    )
