"""W×B in unit coordinates, for one vector ξ at a time. `geometry` is `ParameterSet.geometry`."""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import kernel

Array = NDArray[np.float64]


@kernel
def norm(vector: Array, size: int, order: float) -> float:
    """Of the first `size` entries."""
    total = 0.0
    for k in range(size):
        if order == 2:
            total += vector[k] * vector[k]
        elif order == 1:
            total += abs(vector[k])
        else:
            total = max(total, abs(vector[k]))
    return math.sqrt(total) if order == 2 else total


@kernel
def project(xi: Array, geometry: Array) -> None:
    """Move ξ to the nearest point of the set."""
    order, size = geometry[0], int(geometry[1])
    length, cut, is_hollow = norm(xi, size, order), 0.0, geometry[4] > 0
    if is_hollow and length == 0:
        xi[0] = length = 1.0
    if length > 1 and order == 1:
        # Michelot's iteration: the cut rises until the entries above it stay the same.
        for _ in range(size):
            total, count = 0.0, 0
            for k in range(size):
                if abs(xi[k]) > cut:
                    total, count = total + abs(xi[k]), count + 1
            if not count or (total - 1) / count <= cut:
                break
            cut = (total - 1) / count
    for k in range(size if length > 1 or is_hollow else 0):
        if order == 2:
            xi[k] /= length
        else:
            xi[k] = math.copysign(min(max(abs(xi[k]) - cut, 0.0), 1.0), xi[k])
    if size < len(xi):
        xi[size] = min(max(xi[size], geometry[2]), geometry[3])


@kernel
def to_boundary(xi: Array, geometry: Array) -> float:
    """As `ParameterSet.to_boundary`, in place. Returns the divisor."""
    size, low, high = int(geometry[1]), geometry[2], geometry[3]
    gauge = norm(xi, size, geometry[0])
    if size < len(xi):
        end = max(high, 0.0) if xi[size] > 0 else min(low, 0.0)
        if end == 0:
            xi[size] = 0.0
        else:
            gauge = max(gauge, xi[size] / end)
    gauge = gauge if gauge > 0 else 1.0
    for k in range(len(xi)):
        xi[k] /= gauge
    if geometry[4] > 0 or low > 0 or high < 0:
        project(xi, geometry)
    return gauge
