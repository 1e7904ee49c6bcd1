"""Changes of rows that make the equations well conditioned, and sparse where they can be."""

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, FINEST, ROUNDING

_NOISE = FINEST  # of the largest entry in a column
_RANK_ULPS = 4  # a singular value within this many roundings of the matrix counts as 0


def differences(x: Array) -> sparse.csr_array:
    """From values at x to the first value, the first slope and the slope changes."""
    points, rows = np.unique(x, return_index=True)
    values = sparse.eye_array(len(x), format="csr")[rows]
    if len(points) == 1:
        return values
    slopes = sparse.diags_array(1 / np.diff(points)) @ (values[1:] - values[:-1])
    return sparse.vstack([values[:1], slopes[:1], slopes[1:] - slopes[:-1]], format="csr")


def whitening(matrix: Array) -> Array:
    """T such that T·matrix has orthonormal rows, leaving out directions that are only rounding."""
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    kept = singular > _RANK_ULPS * EPSILON * np.linalg.norm(matrix)
    return left[:, kept].T / singular[kept, None]


def pivoting(columns: Array) -> sparse.csr_array:
    """T that turns a basis of the columns into the identity, which leaves no spare row."""
    if not columns.size:
        return sparse.csr_array((0, len(columns)))
    left, triangle, _ = qr(columns, mode="economic", pivoting=True)
    rank = int((np.abs(np.diag(triangle)) > 10 * _NOISE * abs(triangle[0, 0])).sum())
    inverse = solve_triangular(triangle[:rank, :rank], left[:, :rank].T)
    return sparse.csr_array(without_noise(inverse, ROUNDING))


def without_noise(columns: Array, noise: float = _NOISE) -> Array:
    sizes = np.abs(columns)
    return np.where(sizes > noise * sizes.max(axis=0, initial=0.0), columns, 0.0)


def above(floor: Array) -> tuple[Array, Array]:
    """The limits of unknowns that have no ceiling."""
    return floor, np.full(len(floor), np.inf)
