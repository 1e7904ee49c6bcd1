"""The Newton equations of descent."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from varspace.common.checks import Array


class Equations:
    """H = blocks ⊕ diagonal + AᵀA, factorised on the smaller side of A.

    The first rows of A are those of the Jacobian J, each over the root of its `softness`.
    """

    def __init__(self, blocks: Array, diagonal: Array, rows: Array, softness: Array) -> None:
        self._roots = np.swapaxes(np.linalg.inv(np.linalg.cholesky(blocks)), 1, 2)
        self._lengths, self._n, self._spreads = np.sqrt(diagonal), len(softness), np.sqrt(softness)
        self._rows = rows = self._whitened(rows)
        self._is_wide = rows.shape[1] > len(rows)
        gram = rows @ rows.T if self._is_wide else rows.T @ rows
        np.fill_diagonal(gram, gram.diagonal() + 1)
        self._factor, failed = lapack.dpotrf(gram.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError

    def _whitened(self, rows: Array, back: bool = False) -> Array:
        count, size, _ = self._roots.shape
        first = np.swapaxes(rows[:, : count * size].reshape(len(rows), count, size), 0, 1)
        first = np.swapaxes(first @ (np.swapaxes(self._roots, 1, 2) if back else self._roots), 0, 1)
        return np.hstack([first.reshape(len(rows), -1), rows[:, count * size :] / self._lengths])

    def _solve(self, vector: Array) -> Array:
        return lapack.dpotrs(self._factor, vector, lower=1)[0]

    def step(self, gradient: Array) -> Array:
        """−H⁻¹·gradient."""
        vector = self._whitened(-gradient[None])[0]
        if self._is_wide:
            vector -= self._solve(self._rows @ vector) @ self._rows
        return self._whitened((vector if self._is_wide else self._solve(vector))[None], True)[0]

    def step_towards(self, missed: Array) -> Array:
        """H⁻¹·Jᵀ·missed/softness: the cheapest step that makes up for this much more misfit."""
        padded = np.pad(missed / self._spreads, (0, len(self._rows) - self._n))
        is_wide, rows = self._is_wide, self._rows
        vector = self._solve(padded) @ rows if is_wide else self._solve(padded @ rows)
        return self._whitened(vector[None], True)[0]

    def stiffness(self) -> Array:
        """S such that a change Δ of the fitted values costs ΔᵀSΔ/2, after the best step."""
        unit = np.eye(len(self._rows), self._n)
        half = solve_triangular(
            self._factor, unit if self._is_wide else self._rows[: self._n].T, lower=True
        )
        square = half.T @ half
        return (square if self._is_wide else np.eye(self._n) - square) / np.outer(
            self._spreads, self._spreads
        )
