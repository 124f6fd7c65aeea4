"""What distmem could not see or judge, and what the user can do about it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from distmem.collection.nodes import DENIED, Node
from distmem.recording.contents import Recording

_MAX_NAMES = 3
_PERMISSION = (
    " To allow it, run distmem as root, or as the job's user after `sysctl "
    "kernel.yama.ptrace_scope=0`; a container needs SYS_PTRACE. `distmem run` needs no permission."
)


def of(recording: Recording, nodes: Iterable[Node]) -> dict[str, list[str]]:
    """The nodes' names, by what is missing for them."""
    found: dict[str, list[str]] = {}
    for node in nodes:
        if node.unread:
            text = f"judged from /proc alone, with no holders, buffers or slack: {node.unread}."
            found.setdefault(text + _PERMISSION * (node.unread == DENIED), []).append(node.name)
        if node.facts and node.facts.empty_hint:
            text = "given a hint that does nothing: track_parameters found no arrays in the "
            text += f"{node.facts.empty_hint} that it was passed."
            found.setdefault(text, []).append(node.name)
        if error := recording.finding(node).assessment.error:
            found.setdefault(f"not judged, since distmem raised {error}.", []).append(node.name)
    return found


def sentence(gap: str, names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" * (len(names) > _MAX_NAMES)
    return f"{', '.join(names[:_MAX_NAMES])}{more} {'are' if names[1:] else 'is'} {gap}"
