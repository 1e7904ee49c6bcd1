"""A QR factorisation that gains and loses vectors, by Givens rotations.

`basis` has orthonormal rows. Vector k is Σ_{i ≤ k} triangle[k, i]·basis[i], so the first `rank`
rows span the vectors, and the others their orthogonal complement.
"""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import inner_kernel

Array = NDArray[np.float64]

_NEGLIGIBLE = 1e-100  # in a unit vector: far below rounding, yet its square does not underflow


@inner_kernel
def _rotate(basis: Array, triangle: Array, first: int, stop: int, i: int) -> None:
    """Turn basis rows i and i + 1 so that triangle[first, i + 1] vanishes. The vectors from `first`
    to `stop` are rewritten in the new basis."""
    x = triangle[first, i]
    y = triangle[first, i + 1]
    if abs(y) > _NEGLIGIBLE:
        length = math.sqrt(x * x + y * y)
        cosine = x / length
        sine = y / length
        for k in range(first, stop):
            x = triangle[k, i]
            y = triangle[k, i + 1]
            triangle[k, i] = cosine * x + sine * y
            triangle[k, i + 1] = cosine * y - sine * x
        for k in range(len(basis)):
            x = basis[i, k]
            y = basis[i + 1, k]
            basis[i, k] = cosine * x + sine * y
            basis[i + 1, k] = cosine * y - sine * x
    triangle[first, i + 1] = 0.0


@inner_kernel
def coordinates(basis: Array, first: int, stop: int, vector: Array, out: Array) -> None:
    """out[i] = basis[i]·vector, for i from `first` to `stop`."""
    for i in range(first, stop):
        total = 0.0
        for k in range(len(vector)):
            total += basis[i, k] * vector[k]
        out[i] = total


@inner_kernel
def append(basis: Array, triangle: Array, rank: int) -> None:
    """Add the vector whose coordinates stand in triangle[rank]."""
    for i in range(len(basis) - 2, rank - 1, -1):
        _rotate(basis, triangle, rank, rank + 1, i)


@inner_kernel
def remove(basis: Array, triangle: Array, rank: int, place: int) -> None:
    """Take out one of the `rank` vectors. Those after it move up."""
    for k in range(place, rank - 1):
        for i in range(rank):
            triangle[k, i] = triangle[k + 1, i]
    for k in range(place, rank - 1):
        _rotate(basis, triangle, k, rank - 1, k)


@inner_kernel
def solve(triangle: Array, rank: int, values: Array) -> None:
    """Turn coordinates in the basis into coefficients of the vectors, in place."""
    for k in range(rank - 1, -1, -1):
        coefficient = values[k] = values[k] / triangle[k, k]
        for i in range(k):
            values[i] -= coefficient * triangle[k, i]
