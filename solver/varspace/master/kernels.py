"""The active-set method for the lasso on a Gram matrix G:  min ½·vᵀGv − b·v + penalty·‖v‖₁.

The gradient enters as the correlations c = b − Gv. At the minimum, c_j = penalty·sign(v_j) where
v_j ≠ 0, and |c_j| ≤ penalty elsewhere.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Indices, Matrix, Vector
from varspace.kernels.compiler import inner_kernel, outer_kernel, summing_kernel

Array = NDArray[np.float64]

# Added to G's diagonal, relatively, for the steps alone. Along a dependence among the active atoms
# the step is then long, and ends where one of them leaves, as in the simplex method.
_RIDGE = 1e-13


class ActiveSet(NamedTuple):
    """The first `count` entries of each array are in use; callers keep that count."""

    atoms: Indices
    signs: Vector
    factor: Matrix  # L, lower triangular, with L·Lᵀ = G on these atoms
    step: Vector


@summing_kernel
def _dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@inner_kernel
def _enter(gram: Array, active: ActiveSet, count: int, atom: int, sign: float) -> None:
    """One more row of the Cholesky factor."""
    row = active.factor[count]
    for k in range(count):
        entry = gram[atom, active.atoms[k]] - _dot(active.factor[k], row, k)
        row[k] = entry / active.factor[k, k]
    least = _RIDGE * gram[atom, atom]
    row[count] = math.sqrt(max(gram[atom, atom] - _dot(row, row, count), 0.0) + least)
    active.atoms[count] = atom
    active.signs[count] = sign


@inner_kernel
def _leave(active: ActiveSet, count: int, place: int) -> None:
    """Without that row the factor has one entry above its diagonal in each later row. Givens
    rotations of its columns remove them."""
    factor = active.factor
    for k in range(place, count - 1):
        active.atoms[k] = active.atoms[k + 1]
        active.signs[k] = active.signs[k + 1]
        for j in range(k + 2):
            factor[k, j] = factor[k + 1, j]
    for k in range(place, count - 1):
        length = math.hypot(factor[k, k], factor[k, k + 1])
        cosine = factor[k, k] / length
        sine = factor[k, k + 1] / length
        for i in range(k, count - 1):
            left = factor[i, k]
            right = factor[i, k + 1]
            factor[i, k] = cosine * left + sine * right
            factor[i, k + 1] = cosine * right - sine * left


@inner_kernel
def _solve(active: ActiveSet, count: int) -> None:
    """Replace `step` by (L·Lᵀ)⁻¹·step."""
    step = active.step
    factor = active.factor
    for k in range(count):
        step[k] = (step[k] - _dot(factor[k], step, k)) / factor[k, k]
    for k in range(count - 1, -1, -1):
        step[k] /= factor[k, k]
        for j in range(k):
            step[j] -= step[k] * factor[k, j]


@inner_kernel
def _move(gram: Array, correlations: Array, weights: Array, active: ActiveSet, count: int) -> int:
    """Along `step`, until a weight reaches 0. Returns its place, or −1 after a whole step."""
    share = 1.0
    blocking = -1
    for k in range(count):
        size = weights[active.atoms[k]] * active.signs[k]
        fall = -active.step[k] * active.signs[k]
        if fall * share > size:
            share = max(size, 0.0) / fall
            blocking = k
    for k in range(count):
        change = share * active.step[k]
        weights[active.atoms[k]] += change
        row = gram[active.atoms[k]]
        for j in range(len(correlations)):
            correlations[j] -= change * row[j]
    if blocking >= 0:
        weights[active.atoms[blocking]] = 0.0
    return blocking


@inner_kernel
def _most_violated(correlations: Array, weights: Array, level: float) -> int:
    """The unused atom whose correlation is furthest above the level; −1 if there is none."""
    found = -1
    for j in range(len(correlations)):
        if weights[j] == 0 and abs(correlations[j]) > level:
            level = abs(correlations[j])
            found = j
    return found


@outer_kernel
def minimise(
    gram: Matrix,
    correlations: Vector,
    weights: Vector,
    active: ActiveSet,
    penalty: float,
    accuracy: float,
    most_steps: int,
) -> float:
    """From these weights and their correlations, which it updates. Returns sᵀG⁻¹s over the active
    atoms with their signs s, which is how fast the squared residual grows with penalty²."""
    count = 0
    for atom in range(len(weights)):
        if weights[atom] != 0:
            _enter(gram, active, count, atom, math.copysign(1.0, weights[atom]))
            count += 1

    for _ in range(most_steps):
        for k in range(count):
            active.step[k] = correlations[active.atoms[k]] - penalty * active.signs[k]
        _solve(active, count)
        blocking = _move(gram, correlations, weights, active, count)
        if blocking >= 0:
            _leave(active, count, blocking)
            count -= 1
            continue
        atom = _most_violated(correlations, weights, penalty * (1 + accuracy))
        if atom < 0 or count == len(weights):
            break
        _enter(gram, active, count, atom, math.copysign(1.0, correlations[atom]))
        count += 1

    for k in range(count):
        active.step[k] = active.signs[k]
    _solve(active, count)
    return _dot(active.step, active.signs, count)
