"""Names for Ray's actors, which may be on any host and may restart on another."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from distmem.recording.contents import Recording


def named(recordings: Sequence[Recording]) -> list[Recording]:
    """Copies in which each actor has its name, or its class and index, and its earlier life."""
    copies = [dataclasses.replace(each, nodes=dict(each.nodes)) for each in recordings]
    lives = collections.defaultdict(list)
    for recording in copies:
        for node in recording.nodes.values():
            if node.facts and node.facts.actor:
                started = recording.job.started_unix_seconds + node.started_seconds
                # The life that goes on is the last, whatever the hosts' clocks say.
                goes_on = node.ended_seconds is None and not recording.job.is_lost
                lives[node.facts.actor.id].append((goes_on, started, node, recording))
    indexes: dict[str, itertools.count[int]] = collections.defaultdict(itertools.count)
    taken: collections.Counter[str] = collections.Counter()
    for each in sorted(lives.values(), key=lambda each: min(life[1] for life in each)):
        previous = None
        for place, (*_, node, recording) in enumerate(sorted(each, key=lambda life: life[:2])):
            assert node.facts and node.facts.actor
            if not place:
                actor = node.facts.actor
                name = actor.name or f"{actor.kind}/{next(indexes[actor.kind])}"
            taken[name] += 1
            unique = name if taken[name] == 1 else f"{name}#{taken[name]}"
            recording.nodes[node.id] = replace(node, name=unique, restart_of=previous)
            previous = unique
    return copies
