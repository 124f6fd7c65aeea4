"""Stands between a shell and a command, so that neither can tell."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping

from distmem.collection.processes import procfs
from distmem.collection.processes.naming import WITNESS

_PR_SET_CHILD_SUBREAPER = 36
_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
    *(
        signal.SIGALRM,
        signal.SIGWINCH,
        signal.SIGCONT,
        signal.SIGURG,
        signal.SIGXCPU,
        signal.SIGABRT,
    ),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_DELIVERY_SECONDS = 0.02  # For the kernel to reach the rest of the process group.


def find_program(name: str) -> None:
    if not shutil.which(name):
        is_there = os.sep in name and os.path.exists(name)
        raise (
            OSError(errno.EACCES, "it is not executable")
            if is_there
            else OSError(errno.ENOENT, "no such command")
        )


class Supervisor:
    """The command shares our process group, and so our terminal.

    A signal for the whole group, such as Ctrl-C, reaches it directly and must not reach it twice.
    An idle witness in the group, with all signals blocked, shows which ones those are.
    """

    _witness: subprocess.Popen[bytes] | None = None
    peak_bytes = 0

    def __enter__(self) -> Supervisor:
        # Daemons then become our children in place of init's, and stay in sight.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})
        return self

    def __exit__(self, *_: object) -> None:
        self._end_witness()
        while signal.sigtimedwait(_FORWARDED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    @property
    def has_signal(self) -> bool:
        """Whether one is waiting to be passed on."""
        return bool(signal.sigpending() & _FORWARDED)

    def start(self, command: list[str], environment: Mapping[str, str]) -> int:
        restore_mask = functools.partial(signal.pthread_sigmask, signal.SIG_SETMASK, self._mask)
        self._job = subprocess.Popen(
            command, env=environment, close_fds=False, preexec_fn=restore_mask
        )
        self._pid = self._job.pid
        self._start_witness()  # Only now: an earlier signal to the group has missed the command.
        # Whoever is at the other end of a pipe must see it close when the command closes it.
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        return self._pid

    def wait(self) -> int:
        """The command's exit status, or minus the signal that killed it."""
        while True:
            number = signal.sigwait({*_FORWARDED, signal.SIGCHLD})
            if number != signal.SIGCHLD and not self._reached_the_group(number):
                os.kill(self._pid, number)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.wait4(-1, os.WNOHANG))[0]:
                    if ended[0] == self._pid:
                        # Before its exec, the command was a copy of this process.
                        peak, own = ended[2], resource.getrusage(resource.RUSAGE_SELF)
                        self.peak_bytes = peak.ru_maxrss * 1024 * (peak.ru_maxrss > own.ru_maxrss)
                        self._job.returncode = os.waitstatus_to_exitcode(ended[1])
                        return self._job.returncode

    def _reached_the_group(self, number: int) -> bool:
        if not self._witness:
            return False
        time.sleep(_DELIVERY_SECONDS)
        try:
            status = procfs.read(f"/proc/{self._witness.pid}/status")
            pending = int(status.partition(b"ShdPnd:")[2].split()[0], 16)
            is_in_group = os.getpgid(self._pid) == os.getpgrp()
        except OSError:
            return False
        if pending >> (number - 1) & 1:
            self._end_witness()
            self._start_witness()
            return is_in_group
        return False

    def _start_witness(self) -> None:
        self._witness = None
        with contextlib.suppress(OSError):  # The command runs by now, and must not be left.
            self._witness = subprocess.Popen(
                [WITNESS],
                executable="/bin/cat",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def _end_witness(self) -> None:
        if self._witness:
            self._witness.kill()
            self._witness.communicate()


def die_of(number: int) -> int:
    """Ends this process as the command ended, since a shell tells the two apart."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number
