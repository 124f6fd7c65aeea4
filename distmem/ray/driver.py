"""The driver's side: follows the cluster's nodes, gathers their recordings and tells the user."""

from __future__ import annotations

import atexit
import collections
import contextlib
import dataclasses
import functools
import os
import pkgutil
import signal
import threading
from collections.abc import Callable
from typing import Any

from distmem import flags, terminal
from distmem.errors import DistmemError
from distmem.recording import actors, directory, store
from distmem.report import announcer
from distmem.report.model import NodeReport
from distmem.settings import Settings

try:
    import ray
except ImportError as error:
    raise DistmemError(
        f"monitor_ray needs Ray, which distmem's extra `ray` brings: {error}"
    ) from error

from distmem.ray import host
from distmem.ray.mirror import Mirror

_HOOK_VARIABLE = "RAY_RUNTIME_ENV_HOOK"
_SETUP_HOOK = "worker_process_setup_hook"
_POLL_SECONDS = 2.0
_FINISH_SECONDS = 10.0
_cluster: _Cluster | None = None


def monitor_ray(
    *, on_alarm: Callable[[NodeReport], object] | None = None, **arguments: Any
) -> None:
    """Watches this Ray job on every node of its cluster. Call it in the driver, before ray.init.

    `arguments` are settings such as `dir` and `limit_mb`, which applies to each host.
    """
    global _cluster
    if ray.is_initialized():
        raise DistmemError(
            "call distmem.monitor_ray before ray.init, which fixes how the job's workers start"
        )
    if _cluster and not _cluster.is_done.is_set():
        raise DistmemError("distmem.monitor_ray has been called already")
    _cluster = _Cluster(flags.resolve(arguments), on_alarm)


def with_probe(runtime_env: dict[str, Any] | None) -> dict[str, Any]:
    """Ray's hook for the job's runtime environment. The user's own hooks still run."""
    assert _cluster
    earlier, token = _cluster.restore_hook(), _cluster.token
    result = dict((pkgutil.resolve_name(earlier)(runtime_env) if earlier else runtime_env) or {})
    users = result.get(_SETUP_HOOK)

    def set_up_worker() -> None:  # Pickled by value: a host without distmem still runs the job.
        with contextlib.suppress(Exception):
            pkgutil.resolve_name("distmem.ray.host:start_probe")(token)
        if users:
            (pkgutil.resolve_name(users) if isinstance(users, str) else users)()

    return {**result, _SETUP_HOOK: set_up_worker}


class _Cluster:
    def __init__(self, settings: Settings, on_alarm: Callable[[NodeReport], object] | None) -> None:
        self.token = os.urandom(12).hex()
        self.is_done = threading.Event()
        self._run = directory.create(settings.dir)
        self._settings = dataclasses.replace(
            settings, job=settings.job or f"ray-{os.urandom(4).hex()}"
        )
        self._on_alarm = on_alarm
        self._mirrors: dict[str, Mirror] = {}
        self._has_stopped_job = False
        self._pid = os.getpid()
        self._earlier_hook = os.environ.get(_HOOK_VARIABLE)
        os.environ[_HOOK_VARIABLE] = f"{__name__}.{with_probe.__name__}"
        self._shutdown = shutdown = ray.shutdown

        @functools.wraps(shutdown)
        def finish_then_shut_down(*args: Any, **kwargs: Any) -> Any:
            self.finish()
            return shutdown(*args, **kwargs)

        ray.shutdown = finish_then_shut_down
        atexit.register(self.finish)  # Before Ray's own, which registered on import.
        self._thread = threading.Thread(target=self._follow, name="distmem", daemon=True)
        self._thread.start()
        terminal.say(f"recording to {self._run}")

    def restore_hook(self) -> str | None:
        """So that the processes which Ray starts do not inherit ours."""
        os.environ.pop(_HOOK_VARIABLE, None)
        if self._earlier_hook:
            os.environ[_HOOK_VARIABLE] = self._earlier_hook
        return self._earlier_hook

    def finish(self) -> None:
        if self.is_done.is_set() or os.getpid() != self._pid or not self._mirrors:
            return
        self.is_done.set()
        ray.shutdown = self._shutdown
        self._thread.join(2 * _FINISH_SECONDS)

    def _follow(self) -> None:
        try:
            while not ray.is_initialized():
                self.is_done.wait(0.2)
            host.start_probe(self.token)
            while ray.is_initialized() and not self.is_done.is_set():
                self._add_hosts()
                self._gather(0)
                self._announce()
                self.is_done.wait(_POLL_SECONDS)
            is_connected = ray.is_initialized()
            if is_connected:
                self._gather(_FINISH_SECONDS, is_last=True)
                self._announce()
            self._conclude(is_connected)
        except Exception as error:
            terminal.say(
                f"the monitor has failed ({error!r}); the job carries on, and {self._run} "
                "has what was recorded"
            )
        finally:
            self.is_done.set()

    def _add_hosts(self) -> None:
        nodes = ray.nodes()
        hostnames = collections.Counter(node["NodeManagerHostname"] for node in nodes)
        for node in nodes:
            key, name = node["NodeID"], node["NodeManagerHostname"]
            if node["Alive"] and key not in self._mirrors:
                taken = {mirror.host for mirror in self._mirrors.values()}
                address = node["NodeManagerAddress"]
                choices = [name] * (hostnames[name] == 1) + [
                    f"{name}-{address}",
                    f"{name}-{key[:8]}",
                ]
                unique = next(choice for choice in choices if choice not in taken)
                self._mirrors[key] = Mirror(key, unique, self.token, self._settings, self._run)
            elif not node["Alive"] and key in self._mirrors and not self._mirrors[key].is_lost:
                self._mirrors[key].lose("Ray has given it up")

    def _gather(self, seconds: float, is_last: bool = False) -> None:
        mirrors = [mirror for mirror in self._mirrors.values() if not mirror.is_lost]
        for mirror in mirrors if is_last else ():
            mirror.ask(is_last=True)
        requests = {mirror.request: mirror for mirror in mirrors}
        for request in (
            ray.wait(list(requests), num_returns=len(requests), timeout=seconds)[0]
            if requests
            else ()
        ):
            requests[request].collect()
            if not is_last and not requests[request].is_lost:
                requests[request].ask()

    def _announce(self) -> None:
        mirrors = [mirror for mirror in self._mirrors.values() if mirror.recording]
        recordings = actors.named([mirror.recording for mirror in mirrors if mirror.recording])
        for mirror, recording in zip(mirrors, recordings):
            mirror.announcer.catch_up(recording, self._alarm)
            if recording.job.stop_note and not self._has_stopped_job:
                self._has_stopped_job = True
                terminal.say(recording.job.stop_note)
                os.kill(self._pid, signal.SIGTERM)

    def _alarm(self, node: NodeReport) -> None:
        try:
            if self._on_alarm:
                self._on_alarm(node)
        except Exception as error:
            terminal.say(f"your on_alarm raised {error!r}")

    def _conclude(self, is_connected: bool) -> None:
        mirrors = [mirror for mirror in self._mirrors.values() if mirror.recording]
        for mirror in mirrors:
            mirror.conclude(is_finished=not is_connected)
        if mirrors:
            announcer.conclude([store.read(mirror.path) for mirror in mirrors], mirrors[0].path)
        for mirror in self._mirrors.values():
            if not mirror.recording:
                terminal.say(f"host {mirror.host} never reported, so it is not covered")
