"""What an adapter and its monitor process say to each other."""

from __future__ import annotations

from typing import Optional, Union

import msgspec

from distmem.report.model import NodeReport
from distmem.settings import Settings


class Spec(msgspec.Struct):
    settings: Settings
    source: str
    path: bytes  # Of the recording.
    host: str
    socket_directory: str
    owner_pid: int  # The process that started the monitor.
    watch_pid: Optional[int] = None
    expected_nodes: list[str] = []
    colocated: dict[str, list[str]] = {}  # The nodes inside each MultiThreadingColocation.
    main_script: Optional[str] = None  # Pickled functions lose the name of their file.
    wants_figures: bool = False
    is_quiet: bool = False


class _Message(msgspec.Struct, tag=True):
    pass


class Started(_Message):
    """To the monitor: the job's first process."""

    pid: int


class Finish(_Message):
    """To the monitor: the job has ended."""

    fate: Optional[str] = None
    peak_bytes: int = 0  # Of the largest process that the command's end accounts for.


class Stopping(_Message):
    """To the monitor: Launchpad has begun to stop the program, and will kill what lingers."""


class Beat(_Message):
    figures: dict[str, Optional[float]] = {}


class Alarm(_Message):
    node: NodeReport


class Done(_Message):
    """From the monitor: the report is out."""


ToMonitor = Union[Started, Stopping, Finish]
FromMonitor = Union[Beat, Alarm, Done]
