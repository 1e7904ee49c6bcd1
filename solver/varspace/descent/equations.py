"""The Newton equations of descent."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from varspace.common.checks import Array

Stiffness = Callable[[Array], Array]
"""Δ ↦ S·Δ, where a change Δ of the fitted values costs ΔᵀSΔ/2 after the best step."""


class Equations:
    """H = blocks ⊕ diagonal + AᵀA, factorised on the smaller side of A.

    The first rows of A are those of the Jacobian J, each over the root of its `softness`. In
    whitened unknowns the first two terms are I, and (I + AᵀA)⁻¹ = I − Aᵀ(I + A·Aᵀ)⁻¹A.
    """

    def __init__(self, blocks: Array, diagonal: Array, rows: Array, softness: Array) -> None:
        self._roots = np.swapaxes(np.linalg.inv(np.linalg.cholesky(blocks)), 1, 2)
        self._lengths = np.sqrt(diagonal)
        self._n = len(softness)
        self._spreads = np.sqrt(softness)
        rows = self._whitened(rows)
        self._rows = rows
        self._is_wide = rows.shape[1] > len(rows)
        gram = rows @ rows.T if self._is_wide else rows.T @ rows
        np.fill_diagonal(gram, gram.diagonal() + 1)
        self._factor, failed = lapack.dpotrf(gram.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError

    def _whitened(self, rows: Array, back: bool = False) -> Array:
        """rows·R, or rows·Rᵀ on the way back, where R·Rᵀ inverts blocks ⊕ diagonal."""
        count, size, _ = self._roots.shape
        roots = np.swapaxes(self._roots, 1, 2) if back else self._roots
        by_block = np.swapaxes(rows[:, : count * size].reshape(len(rows), count, size), 0, 1)
        first = np.swapaxes(by_block @ roots, 0, 1).reshape(len(rows), -1)
        return np.hstack([first, rows[:, count * size :] / self._lengths])

    def _solve(self, vector: Array) -> Array:
        return lapack.dpotrs(self._factor, vector, lower=1)[0]

    def step(self, gradient: Array) -> Array:
        """−H⁻¹·gradient."""
        vector = self._whitened(-gradient[None])[0]
        if self._is_wide:
            vector -= self._solve(self._rows @ vector) @ self._rows
        else:
            vector = self._solve(vector)
        return self._whitened(vector[None], back=True)[0]

    def step_towards(self, missed: Array) -> Array:
        """H⁻¹·Jᵀ·missed/softness: the cheapest step that makes up for this much more misfit."""
        padded = np.pad(missed / self._spreads, (0, len(self._rows) - self._n))
        if self._is_wide:
            vector = self._solve(padded) @ self._rows
        else:
            vector = self._solve(padded @ self._rows)
        return self._whitened(vector[None], back=True)[0]

    def stiffness(self) -> Stiffness:
        """S is the leading block of (I + A·Aᵀ)⁻¹, over the roots of the softness on both sides.

        It is formed only if that makes its products cheaper, so never for many rows.
        """
        n = self._n
        right = np.eye(len(self._rows), n) if self._is_wide else self._rows[:n].T
        half = solve_triangular(self._factor, right, lower=True, check_finite=False)
        if n > 2 * len(half):
            half /= self._spreads
            softness = self._spreads[:, None] ** 2
            return lambda changes: changes / softness - half.T @ (half @ changes)
        block = half.T @ half if self._is_wide else np.eye(n) - half.T @ half
        matrix = block / np.outer(self._spreads, self._spreads)
        return lambda changes: matrix @ changes
