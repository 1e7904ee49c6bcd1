"""How work is handed to a kernel. This module does not load Numba."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_OPERATIONS = 2 * 10**7  # multiply-adds in one call: some hundredths of a second
_OVERHEAD = 500  # the least that a step costs, in the same unit


def steps_per_call(operations: int) -> int:
    """How many steps of this cost to take before looking at the clock again."""
    return max(1, _OPERATIONS // (operations + _OVERHEAD))


def plain(values: ArrayLike) -> NDArray[np.float64]:
    """Contiguous, writable and in double precision: any other array would compile a kernel anew."""
    return np.require(values, np.float64, ("C", "W", "A", "E"))
