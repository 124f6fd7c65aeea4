"""What the rows of every stream share."""

from __future__ import annotations

from collections.abc import Sized

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]  # Exact to the page up to 64 GiB. NaN is a value that was not measured.
KEYS = ("node", "seconds", "peak")
NODE, SECONDS, PEAK = range(3)


def blank(count: int, columns: Sized) -> Rows:
    return np.full((count, len(KEYS) + len(columns)), np.nan, np.float32)
