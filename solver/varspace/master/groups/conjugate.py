"""Newton's equations in the weights, for the softmax loss, by conjugate gradients:

    Aᵀ·D(A·ΔV) + S⁻¹·ΔV = R.

D multiplies each row by its curvature, and S is η·(I + 2·w·wᵀ) for each atom. The last columns of A
are the free functions, which have no S. The matrix would have (atoms × classes)² entries, but a
product with it costs only rows × atoms × classes. Adding one number to all classes changes nothing,
so the rows of R and of ΔV sum to 0.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.groups.cones import Scaling
from varspace.master.groups.normal import cholesky, solved
from varspace.master.multinomial import Curvature
from varspace.model.outputs import lengths, times

_MOST_STEPS = 200  # what is left then is made up for by the interior point's next step
_MOST_ENTRIES = 2**24  # in all blocks together; past that, classes share them
_NEGLIGIBLE = 1.0  # beside S⁻¹, the trace of the rows that a block leaves out


class WeightEquations:
    def __init__(
        self, columns: Array, curvature: Curvature, scaling: Scaling, clock: Clock
    ) -> None:
        self._columns = columns
        self._curvature = curvature
        self._scaling = scaling
        self._clock = clock
        self.preconditioner = ByClass(columns, curvature.diagonals, scaling, clock)

    def solve(self, right: Array, errors: Array, guess: Array) -> Array:
        """Until each row of the residual is no longer than its entry of `errors`."""
        change = guess.copy()
        residual = right - self._times(guess)
        direction = np.zeros_like(right)
        last = np.inf
        for _ in range(_MOST_STEPS):
            residual = _centred(residual)
            if (lengths(residual) <= errors).all():
                break
            self._clock.check()
            descent = _centred(self.preconditioner.solve(residual))
            size = float(np.vdot(descent, residual))
            direction = descent + size / last * direction
            product = self._times(direction)
            stiffness = float(np.vdot(direction, product))
            if not (size > 0 and stiffness > 0):  # only rounding is left
                break
            change += size / stiffness * direction
            residual -= size / stiffness * product
            last = size
        return change

    def _times(self, change: Array) -> Array:
        count = len(self._scaling.eta)
        product = self._columns.T @ self._curvature.times(self._columns @ change)
        product[:count] += self._scaling.slopes_for(change[:count])
        return product


class ByClass:
    """The same equations with only the diagonal of each row's curvature, solved directly.

    In units of √η they have a block B_t = I + Aᵀ·diag(D_t)·A for each class, less a term of rank 1
    for each atom. By Woodbury's identity those come down to one equation for each atom, with the
    matrix I + 2·Σ_t (I − B_t⁻¹)∘(w_t·w_tᵀ). So the cost grows only in proportion to the classes.
    """

    def __init__(self, columns: Array, diagonals: Array, scaling: Scaling, clock: Clock) -> None:
        count = len(scaling.eta)
        size = columns.shape[1]
        classes = diagonals.shape[1]
        self._w = scaling.w
        self._roots = np.append(np.sqrt(scaling.eta), np.ones(size - count))
        scaled = columns * self._roots
        reaches = np.square(lengths(scaled[:, :count]))

        sharing = math.ceil(classes / max(_MOST_ENTRIES // size**2, 1))  # classes with one block
        self._blocks = []
        gram = np.eye(count)
        for first in range(0, classes, sharing):
            clock.check()
            own = slice(first, first + sharing)
            inverse = _inverse_block(scaled, count, diagonals[:, own].mean(axis=1), reaches)
            self._blocks.append((own, inverse))
            held = np.eye(count) - inverse[:count, :count]
            gram += held * blas.dsyrk(2.0, self._w[:, own], lower=1)
        self._factor = cholesky(gram)

    def solve(self, right: Array) -> Array:
        count = len(self._w)
        right = times(self._roots, right)
        unbent = self._by_blocks(right)
        along = 2 * solved(self._factor, np.einsum("kt,kt->k", unbent[:count], self._w))
        right[:count] += times(along, self._w)
        return times(self._roots, self._by_blocks(right))

    def _by_blocks(self, right: Array) -> Array:
        return np.hstack([inverse @ right[:, own] for own, inverse in self._blocks])

    def leverages(self) -> Array:
        """As those of `NormalEquations`."""
        return 1 - np.square(lapack.dtrtri(self._factor, lower=1)[0]).sum(axis=0)


def _inverse_block(columns: Array, count: int, curvatures: Array, reaches: Array) -> Array:
    """B⁻¹. Most rows are far from any one class's boundary, and add next to nothing to B. But the
    free functions have no other stiffness, so they keep all rows."""
    traces = curvatures * reaches
    order = np.argsort(traces)
    kept = order[np.cumsum(traces[order]) > _NEGLIGIBLE]
    rows = times(np.sqrt(curvatures[kept]), columns[kept])
    block = rows.T @ rows
    free = columns[:, count:]
    block[count:, count:] = free.T @ times(curvatures, free)
    block[np.diag_indices(count)] += 1.0
    root = lapack.dtrtri(cholesky(block), lower=1)[0]
    return root.T @ root


def _centred(rows: Array) -> Array:
    return rows - rows.mean(axis=1, keepdims=True)
