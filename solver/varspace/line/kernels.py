"""The greedy choice of few knots on a polyline."""

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Vector
from varspace.kernels.compiler import kernel

_LOOKAHEAD = 64  # past the last chord that works, on top of its length: keeps the time linear


@kernel
def knots(x: Vector, values: Vector, low: Vector, high: Vector) -> NDArray[np.bool_]:
    """The ends, and points between such that the chords through them stay within the limits."""
    kept = np.zeros(len(x), np.bool_)
    start = 0
    kept[0] = True
    while start < len(x) - 1:
        least = -np.inf
        most = np.inf
        reached = start + 1
        for end in range(start + 1, len(x)):
            run = x[end] - x[start]
            if least <= (values[end] - values[start]) / run <= most:
                reached = end
            least = max(least, (low[end] - values[start]) / run)
            most = min(most, (high[end] - values[start]) / run)
            if least > most or end - reached > reached - start + _LOOKAHEAD:
                break
        kept[reached] = True
        start = reached
    return kept
