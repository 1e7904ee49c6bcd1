"""The best step of a quadratic model within a ball and a subspace.

Maximise force·u − uᵀ·stiffness·u/2 over ‖u‖₂ ≤ radius with u orthogonal to some normals. The
answer solves (stiffness + λ)·u = force in the subspace, for the least λ ≥ 0 that makes the matrix
positive definite and u short enough. Reflections turn the normals into coordinate axes and the rest
of the matrix into a tridiagonal one, after which trying a λ takes linear time.
"""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import inner_kernel

Array = NDArray[np.float64]

_NEAR_RADIUS = 0.9  # the radius is itself a guess, so this share of it is far enough
_MOST_BISECTIONS = 52  # one for each bit of λ


@inner_kernel
def _reflect(mirror: Array, vector: Array, start: int, size: int) -> None:
    """vector −= (mirror·vector)·mirror, on the coordinates from `start`."""
    overlap = 0.0
    for a in range(start, size):
        overlap += mirror[a] * vector[a]
    for a in range(start, size):
        vector[a] -= overlap * mirror[a]


@inner_kernel
def _to_mirror(vector: Array, start: int, size: int) -> float:
    """Replace the vector by the mirror that turns it onto axis `start`; returns where it lands."""
    square = 0.0
    for a in range(start, size):
        square += vector[a] * vector[a]
    if square == 0:
        for a in range(start, size):
            vector[a] = 0.0
        return 0.0
    image = -math.copysign(math.sqrt(square), vector[start])
    vector[start] -= image
    factor = 1 / math.sqrt(-image * vector[start])
    for a in range(start, size):
        vector[a] *= factor
    return image


@inner_kernel
def _reflect_matrix(mirror: Array, matrix: Array, start: int, size: int, work: Array) -> None:
    """From both sides, on the rows and columns from `start`."""
    # Unsigned indices spare Numba its test for negative ones, which lets these loops vectorise.
    first = np.uintp(start)
    end = np.uintp(size)
    for b in range(first, end):
        work[b] = 0.0
    for a in range(first, end):
        weight = mirror[a]
        for b in range(first, end):
            work[b] += weight * matrix[a, b]
    overlap = 0.0
    for b in range(first, end):
        overlap += mirror[b] * work[b]
    for b in range(first, end):
        work[b] -= overlap / 2 * mirror[b]
    for a in range(first, end):
        weight = mirror[a]
        other = work[a]
        for b in range(first, end):
            matrix[a, b] -= weight * work[b] + other * mirror[b]


@inner_kernel
def _shifted_solve(
    matrix: Array, images: Array, shift: float, start: int, size: int, step: Array
) -> float:
    """Solve the tridiagonal system with this λ. Returns ‖u‖₂, or inf unless it is definite.

    images[start] is the only entry of the force, and the later images are the off-diagonal.
    """
    passed_up = 0.0
    for a in range(size - 1, start - 1, -1):
        pivot = matrix[a, a] + shift - passed_up
        if not pivot > 0:
            return math.inf
        step[a] = -images[a] / pivot
        passed_up = -images[a] * step[a]
    entry = -1.0
    square = 0.0
    for a in range(start, size):
        entry *= step[a]
        step[a] = entry
        square += entry * entry
    return math.sqrt(square)


@inner_kernel
def _solve_within_radius(
    matrix: Array, images: Array, radius: float, start: int, size: int, step: Array
) -> float:
    """`_shifted_solve` for the least λ that keeps ‖u‖₂ ≤ radius, found roughly by bisection."""
    low = 0.0
    high = 0.0
    length = _shifted_solve(matrix, images, high, start, size, step)
    if length <= radius:
        return length
    # By Gershgorin's discs, this λ lifts every eigenvalue to at least ‖force‖/radius.
    for a in range(start, size):
        beside = abs(images[a]) + (abs(images[a + 1]) if a + 1 < size else 0.0)
        high = max(high, beside - matrix[a, a])
    high += abs(images[start]) / radius
    for _ in range(_MOST_BISECTIONS):
        middle = (low + high) / 2
        length = _shifted_solve(matrix, images, middle, start, size, step)
        if length <= radius:
            high = middle
        else:
            low = middle
        if _NEAR_RADIUS * radius <= length <= radius:
            break
    return _shifted_solve(matrix, images, high, start, size, step)


@inner_kernel
def best_step(
    stiffness: Array,
    force: Array,
    size: int,
    normals: Array,
    count: int,
    radius: float,
    step: Array,
    work: Array,
) -> tuple[float, float]:
    """Write u into `step`, and return force·u and ‖u‖₂.

    Only the first `size` coordinates count, and the first `count` rows of the square array
    `normals`, which are independent. The other arrays are overwritten.
    """
    mirrors = normals
    images = work
    for row in range(size):
        if row >= count:
            for a in range(row, size):
                mirrors[row, a] = force[a] if row == count else stiffness[row - 1, a]
        mirror = mirrors[row]
        images[row] = _to_mirror(mirror, row, size)
        _reflect_matrix(mirror, stiffness, row, size, step)
        if row < count:
            _reflect(mirror, force, row, size)
            for later in range(row + 1, count):
                _reflect(mirror, mirrors[later], row, size)
    for a in range(size):
        step[a] = 0.0
    if count == size or images[count] == 0:
        return 0.0, 0.0

    length = _solve_within_radius(stiffness, images, radius, count, size, step)
    gain = images[count] * step[count]
    for row in range(size - 1, -1, -1):
        _reflect(mirrors[row], step, row, size)
    return gain, length
