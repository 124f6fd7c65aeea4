"""The Launchpad adapter: a node that starts the monitor at launch, and a probe in every other."""

from __future__ import annotations

import atexit
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from distmem import flags, settings, terminal
from distmem.errors import DistmemError
from distmem.hints import probe_module
from distmem.monitor.handle import MonitorProcess
from distmem.report.model import NodeReport

try:
    import launchpad as lp
    from launchpad.launch import worker_manager
    from launchpad.nodes.base import Node
except ImportError as error:
    raise DistmemError(
        f"add_monitor needs Launchpad, which distmem's extra `acme` brings: {error}"
    ) from error

GROUP = "distmem"
_STOP_CHECK_SECONDS = 0.5
_LOCAL_LAUNCH_TYPES = ("local_mp", "local_mt", "test_mp", "test_mt")


def add_monitor(
    program: lp.Program,
    *,
    logger: Any = None,
    on_alarm: Callable[[NodeReport], object] | None = None,
    **arguments: Any,
) -> None:
    """Adds the monitor node. Call it after the last add_node, before lp.launch.

    `arguments` are settings such as `dir` and `limit_mb`; a --distmem_ flag overrides its own.
    `logger` is any Acme logger, which gets a row of figures every few seconds, and `on_alarm`
    gets the report of each node that is called a leak. Both run in a thread of the launcher.
    """
    if not isinstance(program, lp.Program):
        raise DistmemError(f"add_monitor takes an lp.Program, not a {type(program).__name__}")
    if GROUP in program.groups:
        raise DistmemError(f"this program already has a monitor, or another group called {GROUP}")
    if logger is not None and not hasattr(logger, "write"):
        raise DistmemError("add_monitor's logger must have a write method, as Acme's loggers do")
    node = MonitorNode(program, settings.checked(arguments), logger and logger.write, on_alarm)
    program.groups[GROUP] = [node]  # Unlike add_node, this also works inside `with program.group`.


class MonitorNode(Node):  # type: ignore[misc]
    """Its process is the launcher's own child, not one of Launchpad's workers.

    So the program ends when its own nodes do, the monitor has the launcher's terminal under tmux
    too, and it outlives the SIGKILL that ends a stop.
    """

    def __init__(
        self, program: lp.Program, arguments: dict[str, Any], on_figures: Any, on_alarm: Any
    ) -> None:
        super().__init__()
        self._program, self._arguments = program, arguments
        self._on_figures, self._on_alarm = on_figures, on_alarm

    def create_handle(self) -> None:
        return None

    def bind_addresses(self, **kwargs: Any) -> None:
        """Launchpad calls this once it knows the launch type, before it pickles any node."""
        launch_type = self.launch_context.launch_type.value
        resolved = flags.resolve(self._arguments)
        nodes = {
            f"{group}/{index}": node
            for group, members in self._program.groups.items()
            for index, node in enumerate(members)
            if node is not self
        }
        watched = {name: node for name, node in nodes.items() if isinstance(node, lp.PyNode)}
        if launch_type not in _LOCAL_LAUNCH_TYPES:
            terminal.say(
                f"no node is covered: {launch_type} spreads them over machines that this monitor "
                "cannot reach, so there will be no report"
            )
            return
        if others := sorted(nodes.keys() - watched.keys()):
            terminal.say(f"not covered, since they are no PyNodes: {', '.join(others)}")
        names = {name: _member_names(name, node) for name, node in watched.items()}
        monitor = MonitorProcess(
            resolved,
            "launchpad",
            self._on_alarm,
            self._on_figures,
            expected_nodes=list(watched),
            main_script=getattr(sys.modules["__main__"], "__file__", None),
            colocated={name: inner for name, inner in names.items() if inner},
        )
        atexit.register(monitor.finish)  # Runs after Launchpad's own wait, which registers later.
        threading.Thread(target=_await_stop, args=[monitor], name="distmem", daemon=True).start()
        for name, node in watched.items():
            _wrap(node, _Watched, monitor.address, name)
            for inner_name, inner in zip(names[name], getattr(node, "nodes", ())):
                _wrap(inner, _Labelled, monitor.address, inner_name)

    @staticmethod
    def to_executables(nodes: Any, label: str, context: Any) -> list[Any]:
        return []


def _await_stop(monitor: MonitorProcess) -> None:
    """A stop arms Launchpad's countdown. Its own stop handlers would take over the signals."""
    while not monitor.wait(_STOP_CHECK_SECONDS):
        if (getattr(worker_manager, "_SIGNAL_HANDLERS", None) or {}).get(signal.SIGALRM):
            monitor.stopping()
            return


def _member_names(name: str, node: Any) -> list[str]:
    """Colocated nodes have no names of their own, so they get their place and what they run."""
    if not isinstance(node, lp.MultiThreadingColocation):
        return []
    runs = [
        getattr(inner, "_constructor", None)
        or getattr(inner, "_priority_tables_fn", inner._function)
        for inner in node.nodes
    ]
    return [
        f"{name}[{i}:{getattr(run, '__name__', type(run).__name__)}]" for i, run in enumerate(runs)
    ]


def _wrap(node: Any, wrapper: type[_Labelled], address: str, name: str) -> None:
    function = node.function
    # A program may be launched more than once.
    node._partial_function = wrapper(
        function.function if isinstance(function, _Labelled) else function, address, name
    )


class _Labelled:
    """A node's function, whose frame tells the reader which node a thread runs."""

    def __init__(self, function: Callable[[], Any], address: str, name: str) -> None:
        self.function, self.address, self.name = function, address, name

    def __call__(self) -> Any:
        return self.function()


class _Watched(_Labelled):
    """A node's function, which starts the probe and tells the monitor how the node ended."""

    def __call__(self) -> Any:
        agent = probe_module("agent")
        agent.enter_node(self.address, self.name)
        failure = None
        try:
            return self.function()
        except SystemExit as stop:
            failure = (
                f"SystemExit({stop.code})" if isinstance(stop.code, int) and stop.code else None
            )
            raise
        except Exception as crash:
            failure = type(crash).__name__
            raise
        finally:
            agent.leave_node(self.name, failure)
