"""The line that allocates: a few seconds of tracemalloc."""

from __future__ import annotations

import _tracemalloc
import ctypes
import sys
from collections import Counter
from collections.abc import Iterator
from time import monotonic
from typing import Any

from . import containers, paths
from .objects import Layouts
from .origins import OWN_DIRECTORY, is_users
from .pace import Pace

_ROUND_SECONDS = 1.0
_POLL_SECONDS = 0.05
_ROUNDS_WITHOUT_HOLDER = 4
_FRAMES = 17  # Enough to get from inside JAX back to the user's line.
_MAX_TABLE_BYTES = 4 * 2**20  # About 60,000 traces, which take 10 ms to copy.
_MIN_BUFFER_BYTES = 2**20
_RAW_DOMAIN = 0
_python = ctypes.PyDLL(None)


class Tracer:
    def __init__(self) -> None:
        self._is_ours = False
        self._end = 0.0

    def site(self, labels: list[str], seconds: float, pace: Pace) -> str | None:
        """Where the newest items at a path come from or, with no path, the steadiest growth."""
        self._end = monotonic() + seconds
        try:
            self._start()
            if labels and _newest_contents(labels):
                return self._site_of_items(labels, pace)
            return self._site_of_growth(pace) if self._is_ours else None
        finally:
            self.stop()

    def stop(self) -> None:
        # A different depth means that the job has since started tracing for itself.
        if self._is_ours and _tracemalloc.get_traceback_limit() == _FRAMES:
            _tracemalloc.stop()
        self._is_ours = False

    def _start(self) -> None:
        if _tracemalloc.is_tracing():
            return
        # Stopping tracemalloc crashes a thread that waits in its hook for the GIL (CPython issue
        # 128679). Only the raw allocator is called without the GIL, so leave that one unhooked.
        raw = (ctypes.c_void_p * 5)()
        _python.PyMem_GetAllocator(_RAW_DOMAIN, raw)
        self._is_ours = True
        _tracemalloc.start(_FRAMES)
        _python.PyMem_SetAllocator(_RAW_DOMAIN, raw)

    def _rounds(self, pace: Pace) -> Iterator[None]:
        while monotonic() < self._end:
            round_end = monotonic() + _ROUND_SECONDS
            while monotonic() < round_end:
                pace.rest(_POLL_SECONDS)
                if self._is_ours and _tracemalloc.get_tracemalloc_memory() > _MAX_TABLE_BYTES:
                    yield
                    return
            yield

    def _site_of_items(self, labels: list[str], pace: Pace) -> str | None:
        votes: Counter[str] = Counter()
        for _ in self._rounds(pace):
            largest = _vote(_newest_contents(labels), votes)
            if votes:
                return votes.most_common(1)[0][0]
            may_move = self._is_ours and largest >= _MIN_BUFFER_BYTES
            if may_move and (site := _site_of_buffer(largest, pace)):
                return site
        return None

    def _site_of_growth(self, pace: Pace) -> str | None:
        history: list[Counter[str]] = [Counter()]
        for _ in self._rounds(pace):
            history.append(_bytes_by_line(pace))
            if len(history) > _ROUNDS_WITHOUT_HOLDER:
                break
        gains = {
            site: size
            for site, size in history[-1].items()
            if all(later[site] > earlier[site] for earlier, later in zip(history, history[1:]))
        }
        return max(gains, key=gains.__getitem__, default=None)


def _vote(contents: list[tuple[Any, int, bool]], votes: Counter[str]) -> int:
    """Each votes for its line, by its size unless it is a container. Returns the largest size."""
    for value, size, is_container in contents:
        if site := _line(_frames_of(value)):
            votes[site] += 1 if is_container else size
    return max((size for _, size, _ in contents), default=0)


def _newest_contents(labels: list[str]) -> list[tuple[Any, int, bool]]:
    layouts = Layouts()
    level: list[Any] = []
    contents = []
    try:
        level = [value for value, _ in paths.follow([labels], layouts)[0]]
        for _ in range(5):
            below = []
            for value in level[-64:]:
                layout = layouts.of(value)
                size = layout.array.storage(value)[1] if layout.array else layout.bytes(value)
                contents.append((value, size, bool(layout.base)))
                if layout.base:
                    below += containers.newest(value, layout.base, 4)
                elif not layout.is_leaf and not layout.is_class:
                    below += [child for _, child, _ in layout.edges(value, 16, 8)]
            level = below
    except RuntimeError:  # A container changed as we read it; the next round tries again.
        pass
    return contents


def _frames_of(value: object) -> Any:
    frames = _tracemalloc._get_object_traceback(value)
    if frames is None and sys.version_info[:2] == (3, 11):
        # Its tracemalloc overlooks the two words in front of an instance (CPython issue 101430).
        _python._PyTraceMalloc_GetTraceback.restype = ctypes.py_object
        block = id(value) - 4 * ctypes.sizeof(ctypes.c_void_p)
        frames = _python._PyTraceMalloc_GetTraceback(0, ctypes.c_size_t(block))
    return frames or ()


def _site_of_buffer(size: int, pace: Pace) -> str | None:
    """An old object, such as a BytesIO, grows by moving to a new block of about its own size."""
    for _, traced, frames, *_ in _tracemalloc._get_traces():
        if abs(traced - size) <= size / 100:
            return _line(frames)
        pace.step()
    return None


def _bytes_by_line(pace: Pace) -> Counter[str]:
    sizes: Counter[str] = Counter()
    lines: dict[int, str | None] = {}
    traces = _tracemalloc._get_traces()
    for _, size, frames, *_ in traces:
        if id(frames) not in lines:
            lines[id(frames)] = _line(frames)
        site = lines[id(frames)]
        if site:
            sizes[site] += size
        pace.step()
    return sizes


def _line(frames: Any) -> str | None:
    """The innermost line of the user's own code, else the innermost of all. Never our own."""
    # Code that dataclasses or namedtuple generate has the file name of a `python -c` script.
    unreal = ("<unknown",) if sys.argv[:1] == ["-c"] else ("<unknown", "<string>")
    real = [frame for frame in frames if not frame[0].startswith(unreal)]
    if not real or real[0][0].startswith(OWN_DIRECTORY):
        return None
    file, line = next((frame for frame in real if is_users(frame[0])), real[0])
    return f"{file}:{line}"
