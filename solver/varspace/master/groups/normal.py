"""Newton's equations in the dual, for a loss that treats all outputs alike:

    M·ΔP + Σ_k along_k·a_k·w_kᵀ = R,    along_k = 2·η_k·a_kᵀ·ΔP·w_k,    M = A·diag(η)·Aᵀ + λ·I.

They have N·T unknowns. But M is the same for every output, so they come down to one equation for
each atom, with the matrix diag(1/(2·η)) + (AᵀM⁻¹A)∘(W·Wᵀ). So their cost hardly grows with T.
"""

import numpy as np
from scipy.linalg import blas, lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master.groups.cones import Scaling
from varspace.master.rows import PRODUCT_SPEED

_LIFT_ULPS = (0, 16, 4096)  # of the diagonal, where rounding has made a matrix indefinite


def cholesky(matrix: Array) -> Array:
    """The lower factor, from the lower triangle."""
    diagonal = matrix.diagonal().copy()
    for ulps in _LIFT_ULPS:
        np.fill_diagonal(matrix, diagonal * (1 + ulps * EPSILON))
        factor, failed = lapack.dpotrf(matrix, lower=1)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("the matrix is not positive definite")


def solved(factor: Array, right: Array) -> Array:
    return lapack.dpotrs(factor, right, lower=1)[0]


class NormalEquations:
    """With M = L·Lᵀ, let B have the columns √(2·η_k)·(L⁻¹·a_k) ⊗ w_k. Then Lᵀ·ΔP solves
    (I + B·Bᵀ)·u = L⁻¹·R. Either that matrix is factorised or I + Bᵀ·B, whichever is smaller."""

    def __init__(self, atoms: Array, scaling: Scaling, ridge: float, clock: Clock) -> None:
        rows, count = atoms.shape
        size = min(count, rows * scaling.w.shape[1])
        clock.check_before((size**2 + 2 * rows**2) * count / PRODUCT_SPEED)
        self._w = scaling.w
        self._roots = np.sqrt(2 * scaling.eta)
        weighted = atoms * self._roots
        matrix = weighted @ weighted.T / 2
        matrix[np.diag_indices(rows)] += ridge
        self._inverse_root = lapack.dtrtri(cholesky(matrix), lower=1)[0]
        self._whitened = self._inverse_root @ weighted

        self._is_in_atoms = size == count
        if self._is_in_atoms:
            gram = blas.dsyrk(1.0, self._whitened.T, lower=1)
            gram *= blas.dsyrk(1.0, self._w, lower=1)
        else:
            gram = blas.dsyrk(1.0, self._columns().T, lower=1, trans=1)
        gram[np.diag_indices(size)] += 1.0
        self._factor = cholesky(gram)

    def solve(self, right: Array) -> tuple[Array, Array]:
        """ΔP and `along`."""
        return self._solve_whitened(self._inverse_root @ right)

    def _solve_whitened(self, right: Array) -> tuple[Array, Array]:
        if self._is_in_atoms:
            along = solved(self._factor, self._on_atoms(right))
            change = right - self._whitened @ (along[:, None] * self._w)
        else:
            change = solved(self._factor, right.ravel()).reshape(right.shape)
            along = self._on_atoms(change)
        return self._inverse_root.T @ change, along * self._roots

    def draw(self, random: np.random.Generator) -> Array:
        """A random ΔP whose covariance is the inverse of the equations' matrix."""
        pushes = random.normal(size=(len(self._w), 1)) * self._w
        noise = random.normal(size=(len(self._whitened), self._w.shape[1]))
        return self._solve_whitened(noise + self._whitened @ pushes)[0]

    def _on_atoms(self, rows: Array) -> Array:
        """Bᵀ times these."""
        return np.einsum("kt,kt->k", self._whitened.T @ rows, self._w)

    def _columns(self) -> Array:
        """B itself."""
        return (self._whitened[:, None, :] * self._w.T).reshape(-1, len(self._w))

    def leverages(self) -> Array:
        """The diagonal of Bᵀ·(I + B·Bᵀ)⁻¹·B. It is near 1 for an atom that holds the dual alone,
        is shared among near copies, and is near 0 for an atom that is not tight."""
        inverse = lapack.dtrtri(self._factor, lower=1)[0]
        if self._is_in_atoms:
            return 1 - np.square(inverse).sum(axis=0)
        return np.square(inverse @ self._columns()).sum(axis=0)
