"""References between objects, as columns, and samples of long runs of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distmem.reader.pages import Mask, Words, spread

Weights = NDArray[Any]  # Of floats, which is what np.bincount gives, though not by its stubs.
_RUN = 64  # Neighbours are sampled together, so that what they share is seen to be shared.


class Edges(NamedTuple):
    owners: Words  # Places in the batch.
    labels: Words
    targets: Words
    weights: Weights  # How many references like it each stands for.
    slots: Words  # Where a named reference is held, else 0.

    def where(self, chosen: Mask | Words) -> Edges:
        return Edges(*(column[chosen] for column in self))  # type: ignore[arg-type]


def edges(owners: Any, labels: Any, targets: Any, weights: Any = 1.0, slots: Any = 0) -> Edges:
    kinds = (np.int64, np.int64, np.int64, np.float64, np.int64)
    columns = [
        np.asarray(c, kind) for c, kind in zip((owners, labels, targets, weights, slots), kinds)
    ]
    return Edges(*(c if c.ndim else np.full(len(columns[2]), c) for c in columns))  # type: ignore[arg-type]


def joined(parts: list[Edges]) -> Edges:
    return Edges(*map(np.concatenate, zip(*parts))) if parts else edges([], [], [])


def sample(counts: Words, quotas: Words) -> tuple[Words, Words, Weights]:
    """The owner, place and weight of each item: all up to the quota, else runs evenly spread."""
    runs = np.minimum(quotas, _RUN)
    taken = np.where(counts > quotas, quotas // runs * runs, counts)
    owners, places = spread(taken)
    weights = (counts / np.maximum(taken, 1))[owners]
    if (counts > quotas).any():
        run, within = np.divmod(places, runs[owners])
        starts = ((run + 0.5) * weights - 0.5) * runs[owners]
        places = np.where(weights > 1, starts.astype(np.int64) + within, places)
    return owners, places, weights
