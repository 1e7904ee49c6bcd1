"""The Newton equations of a dense programme, in as many unknowns as it has rows or atoms,
whichever are fewer.

Either way the matrix is a weighted sum of outer products. It is held in whitened coordinates, in
which it was lately the identity. There single precision gives a good step, and rows that nearly
coincide cost no digits. The residuals that the steps correct are in double precision.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import blas, lapack

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.master.form import Form, SolverFailure
from varspace.master.interior import NewtonEquations, Terms

Single = NDArray[np.float32]

# Of a Cholesky factor in single precision, as one random vector shows it. That overstates it by up
# to the root of the size, so the limit grows from this size on.
_MOST_CONDITION = 500
_SMALL_SIZE = 70
_MOST_WHITENED = 1e5  # the condition that one pass removes, from vectors in single precision
_TALL_PASSES = 4  # each gains about five digits, and rows that bind cost up to twelve
_MOST_PASSES = 4  # they remove any condition that doubles can hold
_ROWS_PER_CORRECTOR = 150
_MOST_CORRECTORS = 4


class NormalEquations:
    """Σ w_j·b_j·b_jᵀ, for the rows b_j of `vectors`. With the whitening W, `rough` holds W·b_j."""

    def __init__(self, vectors: Array) -> None:
        size = vectors.shape[1]
        self._vectors = vectors
        self._whitening = np.eye(size, order="F")
        self._rough = vectors.astype(np.float32, order="C")
        self._factor = np.eye(size, dtype=np.float32, order="F")
        self._probe = np.random.default_rng(0).standard_normal((size,), np.float32)
        self._most_condition = _MOST_CONDITION * math.sqrt(max(size / _SMALL_SIZE, 1.0))

    def change(self, vectors: Array, kept: Indices) -> None:
        """To vectors of which the first are those `kept`."""
        self._vectors = vectors
        self._rough = stacked(self._rough, kept, self._whitened(vectors[len(kept) :]))

    def factorise(self, weights: Array, further: Array | None = None) -> None:
        """`further` vectors have the weight 1, and count for this step alone."""
        self._weights = weights
        self._unit = float(weights.max())
        roots = np.sqrt(weights / self._unit)[:, None]
        further = None if further is None else further / math.sqrt(self._unit)
        normal = self._matrix(roots.astype(np.float32), further)
        largest = np.sqrt(normal.diagonal().max())
        self._factor, failed = lapack.spotrf(normal, lower=1, overwrite_a=1)
        if failed or not largest * blas.snrm2(self._forward(self._probe)) < self._most_condition:
            self._whiten(roots, further)

    def solve(self, right_side: Array) -> tuple[Array, Array]:
        """The solution x, and each product b_j·x."""
        whitened = self._whitening @ right_side
        size = float(np.abs(whitened).max()) or 1.0
        half_way = self._forward((whitened / size).astype(np.float32))
        step = blas.strsv(self._factor, half_way, lower=1, trans=1)
        factor = np.float64(size / self._unit)
        return (factor * step) @ self._whitening, factor * (self._rough @ step)

    def solve_twice(self, right_side: Array) -> tuple[Array, Array]:
        """With a correction for what single precision left. That is small in the whitened
        coordinates, but in the given ones only if these were nearly orthonormal."""
        solution, products = self.solve(right_side)
        correction, more = self.solve(right_side - (self._weights * products) @ self._vectors)
        return solution + correction, products + more

    def inverse_root(self, draws: Array) -> Array:
        """Rows with the covariance of the inverse, up to a factor, from white ones."""
        return blas.dtrsm(1.0, self._factor, draws, side=1, lower=1) @ self._whitening

    def _forward(self, vector: Single) -> Single:
        return blas.strsv(self._factor, vector, lower=1)

    def _whitened(self, vectors: Array) -> Array:
        return blas.dtrmm(1.0, self._whitening, vectors.T, lower=1).T

    def _matrix(self, roots: np.ndarray, further: Array | None) -> np.ndarray:
        """In the precision of `roots`, and in LAPACK's order."""
        weighted = self._rough * roots
        if further is not None:
            weighted = np.vstack([weighted, self._whitened(further)], dtype=roots.dtype)
        return (weighted.T @ weighted).T

    def _whiten(self, roots: Array, further: Array | None) -> None:
        """Move to coordinates in which the matrix is the identity."""
        for _ in range(_MOST_PASSES):
            normal = self._matrix(roots, further)
            diagonal = normal.diagonal().copy()
            np.fill_diagonal(normal, diagonal * (1 + 4 * len(normal) * EPSILON))
            factor, failed = lapack.dpotrf(normal, lower=1, overwrite_a=1)
            if failed:
                raise SolverFailure("the normal equations are singular")
            self._whitening = blas.dtrsm(1.0, factor, self._whitening, lower=1)
            self._rough = self._whitened(self._vectors).astype(np.float32)
            if (np.sqrt(diagonal) < _MOST_WHITENED * factor.diagonal()).all():
                break
        self._factor = np.eye(len(factor), dtype=np.float32, order="F")


def stacked(rows: np.ndarray, kept: Indices, new: Array) -> np.ndarray:
    """The rows that are kept and then the new ones, with a single copy."""
    result = np.empty((len(kept) + len(new), rows.shape[1]), rows.dtype)
    np.take(rows, kept, axis=0, out=result[: len(kept)], mode="clip")
    result[len(kept) :] = new
    return result


class RowEquations(NewtonEquations):
    """One unknown for each row. With Z a basis of the rows orthogonal to F, Δp = Z·x, and the
    vectors are Zᵀ times each slack's column and each atom's."""

    def __init__(self, form: Form) -> None:
        count = form.free.shape[1]
        self._basis = np.linalg.qr(form.free, mode="complete")[0][:, count:] if count else None
        self._normal = NormalEquations(self._take(form))

    def change(self, form: Form, kept: Indices) -> None:
        """To a form whose atoms begin with those `kept`."""
        slacks = len(form.cone.price)
        self._normal.change(self._take(form), np.append(np.arange(slacks), slacks + kept))

    def _take(self, form: Form) -> Array:
        self._form = form
        self._columns = form.atoms.T
        if form.cone.has_slacks:
            self._columns = np.vstack([form.cone.slacks.T, self._columns])
        self._free_parts = self._columns @ form.free
        return self._columns if self._basis is None else self._columns @ self._basis

    def factorise(self, terms: Terms) -> None:
        self.emphasis = terms.emphasis
        self._weights = np.append(terms.give, terms.emphasis)
        cone = self._form.cone
        is_curved = cone.is_quadratic or cone.has_ball
        self._normal.factorise(self._weights, _square_root(terms) if is_curved else None)

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        slacks = len(self._form.cone.price)
        solve = self._normal.solve_twice if slacks else self._normal.solve
        if self._basis is None:
            step, products = solve(missing)
            return step, products[slacks:], np.zeros(0)
        step, products = solve(missing @ self._basis)
        free = missing @ self._form.free - (self._weights * products) @ self._free_parts
        return self._basis @ step, products[slacks:], free

    @property
    def size(self) -> int:
        return self._form.free.shape[0] - self._form.free.shape[1]

    @property
    def correctors(self) -> int:
        return min(self.size // _ROWS_PER_CORRECTOR, _MOST_CORRECTORS)

    def inverse_root(self, draws: Array) -> Array:
        """Moves of p with the covariance M⁻¹, up to a factor, from white rows of this `size`."""
        moves = self._normal.inverse_root(draws)
        return moves if self._basis is None else moves @ self._basis.T


def _square_root(terms: Terms) -> Array:
    """B with BᵀB = diag(softness) − spike·spikeᵀ.

    With t = spike/√softness, that is (I − t·tᵀ/(1 + √(1 − t·t)))·diag(√softness).
    """
    roots = np.sqrt(terms.softness)
    if terms.spike is None:
        return np.diag(roots)
    along = terms.spike / roots
    left = math.sqrt(max(1 - float(along @ along), EPSILON))
    return np.diag(roots) - np.outer(along / (1 + left), terms.spike)


class AtomEquations(NewtonEquations):
    """One unknown for each atom and free function, where every row has a slack of its own.

    The slacks give a diagonal matrix D. With w = emphasis∘AᵀΔp and B = [A F],

        (BᵀD⁻¹B + diag(1/emphasis, 0))·x = BᵀD⁻¹·missing + (0, Fᵀp),     Δp = D⁻¹·(missing − B·x),

    where x = (w, Δc). It takes the first `rows` of the form.
    """

    def __init__(self, form: Form, rows: int) -> None:
        self._count = form.atoms.shape[1]
        self._columns = np.hstack([form.atoms[:rows], form.free[:rows]])
        self._squared_slacks = sparse.csr_array(form.cone.slacks)[:rows].power(2)
        of_atoms = np.eye(self._count, self._columns.shape[1])
        self._normal = NormalEquations(np.vstack([self._columns, of_atoms]))

    def factorise(self, terms: Terms) -> None:
        self._emphasis = terms.emphasis
        self._stiffness = 1 / (self._squared_slacks @ terms.give)
        self._normal.factorise(np.append(self._stiffness, 1 / terms.emphasis))

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        """Each pass corrects what the last left of BᵀΔp = (w/emphasis, −Fᵀp). Where a row binds,
        D⁻¹ is huge, so Δp is corrected and never recomputed."""
        count = self._count
        step = self._stiffness * missing
        unknowns = np.zeros(self._columns.shape[1])
        wanted = np.append(np.zeros(count), -dual @ self._columns[:, count:])
        for _ in range(_TALL_PASSES):
            correction = self._normal.solve(step @ self._columns - wanted)[0]
            unknowns += correction
            step -= self._stiffness * (self._columns @ correction)
            wanted[:count] = unknowns[:count] / self._emphasis
        return step, wanted[:count], unknowns[count:]


class WithBudget(NewtonEquations):
    """The form has one more row, which sums slacks. It is eliminated last."""

    def __init__(self, others: NewtonEquations, slacks: sparse.csr_array) -> None:
        self._others = others
        self._slacks = slacks
        self._budget = slacks[[-1]].toarray()[0]

    def factorise(self, terms: Terms) -> None:
        self._others.factorise(terms)
        self._column = (self._slacks @ (terms.give * self._budget))[:-1]
        self._response = self._others.solve(self._column, 0 * self._column)
        step, heights, _ = self._response
        # The pivot as a sum of squares: as a difference, it would cancel near the optimum.
        of_slacks = np.append(-step, 1.0) @ self._slacks
        self._pivot = terms.give @ of_slacks**2 + terms.emphasis @ heights**2

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        parts = self._others.solve(missing[:-1], dual[:-1])
        amount = (missing[-1] - self._column @ parts[0]) / self._pivot
        step, heights, free = (a - amount * b for a, b in zip(parts, self._response, strict=True))
        return np.append(step, amount), heights, free
