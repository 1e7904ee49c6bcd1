"""The exact line search on a concave, piecewise linear function."""

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import inner_kernel

Array = NDArray[np.float64]
Indices = NDArray[np.int64]


@inner_kernel
def kinks_passed(kinks: Indices, count: int, distances: Array, drops: Array, slope: float) -> int:
    """How many of the first `count` kinks lie before the maximum. Kink j lowers the slope by
    drops[j] at distances[j]. Those passed move to the front, and the one at the maximum next.

    A weighted quickselect, since sorting them all would cost more than the rest of a step.
    """
    low = 0
    high = count
    while low < high:
        middle = (low + high) // 2
        last = high - 1
        pivot = kinks[middle]
        kinks[middle] = kinks[last]
        split = low
        total = 0.0
        for place in range(low, last):
            kink = kinks[place]
            if distances[kink] < distances[pivot]:
                kinks[place] = kinks[split]
                kinks[split] = kink
                split += 1
                total += drops[kink]
        kinks[last] = kinks[split]
        kinks[split] = pivot
        if split > low and total >= slope:
            high = split
        elif total + drops[pivot] >= slope:
            return split
        else:
            low = split + 1
            slope = slope - total - drops[pivot]
    return low
