"""W×B in unit coordinates, for one vector ξ at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]


@inner_kernel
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


@inner_kernel
def _threshold(xi: Array, size: int) -> float:
    """The t with Σ max(|ξ_k| − t, 0) = 1, for a ξ outside the ℓ¹ ball.

    Michelot's iteration raises t until the entries above it stay the same.
    """
    cut = 0.0
    for _ in range(size):
        total = 0.0
        count = 0
        for k in range(size):
            if abs(xi[k]) > cut:
                total += abs(xi[k])
                count += 1
        if not count or (total - 1) / count <= cut:
            break
        cut = (total - 1) / count
    return cut


@inner_kernel
def project(xi: Array, geometry: Geometry) -> None:
    """Move ξ to the nearest point of the set."""
    size = geometry.size
    length = norm(xi, size, geometry.order)
    if geometry.is_hollow and length == 0:
        xi[0] = 1.0
        length = 1.0
    if length > 1 or geometry.is_hollow:
        if geometry.order == 2:
            for k in range(size):
                xi[k] /= length
        else:
            cut = _threshold(xi, size) if geometry.order == 1 else 0.0
            for k in range(size):
                xi[k] = math.copysign(min(max(abs(xi[k]) - cut, 0.0), 1.0), xi[k])
    if size < len(xi):
        xi[size] = min(max(xi[size], geometry.low), geometry.high)


@inner_kernel
def to_boundary(xi: Array, geometry: Geometry) -> float:
    """As `ParameterSet.to_boundary`, in place. Returns the divisor."""
    size = geometry.size
    low = geometry.low
    high = geometry.high
    gauge = norm(xi, size, geometry.order)
    if size < len(xi):
        end = max(high, 0.0) if xi[size] > 0 else min(low, 0.0)
        if end == 0:
            xi[size] = 0.0
        else:
            gauge = max(gauge, xi[size] / end)
    gauge = gauge if gauge > 0 else 1.0
    for k in range(len(xi)):
        xi[k] /= gauge
    if geometry.is_hollow or low > 0 or high < 0:
        project(xi, geometry)
    return gauge
