"""The programme for the softmax loss.

Its curvature differs between the outputs, so Newton's equations are in the weights: T − 1 unknowns
for each atom and each free function.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.master.groups.cones import Cones, Scaling, Vectors
from varspace.master.groups.interior import Conditions, Point, Solver, minimise
from varspace.master.groups.normal import cholesky, solved
from varspace.master.multinomial import Multinomial
from varspace.master.programme import Optimum, Programme
from varspace.master.reach import dual_without_neurons, free_part_alone
from varspace.master.rows import PRODUCT_SPEED
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.outputs import heights, lengths


class GroupSoftmax(Programme):
    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        problem = self._problem
        misfit = problem.misfit
        assert isinstance(misfit, SoftmaxTerms)
        count = atoms.shape[1]
        alone = free_part_alone(problem)
        dual = dual_without_neurons(problem)
        assert dual is not None
        if heights(atoms, dual).max(initial=0.0) <= 1:
            no_weights = np.zeros((count, dual.shape[1]))
            return Optimum(no_weights, dual, misfit.objective(alone, 0.0), alone)

        atoms = without(problem.free_basis, atoms)
        loss = Multinomial(misfit, np.hstack([atoms, problem.free_basis]), alone)
        conditions = _Stationary(loss, atoms, problem.free_basis.shape[1], self._clock)
        point = minimise(conditions, accuracy, self._clock)
        weights = point.cones[0].v @ loss.contrasts
        fitted = loss.fitted(_coefficients(point))
        objective = misfit.objective(fitted, float(lengths(weights).sum()))
        return Optimum(
            weights, misfit.dual_at(fitted), objective, fitted, leverages=conditions.leverages()
        )


def _coefficients(point: Point) -> Array:
    return np.vstack([point.cones[0].v, point.own])


class _Stationary(Conditions):
    """Pᵀa = g for each atom, and 0 for each free function. The point's own unknowns are the
    coefficients of those."""

    def __init__(self, loss: Multinomial, atoms: Array, free_count: int, clock: Clock) -> None:
        self._loss = loss
        self._atoms = atoms
        self._free_count = free_count
        self._clock = clock
        self._last: tuple[Array, Array] | None = None  # a factor, and the blocks of S⁻¹ in it

    def leverages(self) -> Array | None:
        """The share of each atom's stiffness that is the loss's and not its cone's."""
        if self._last is None:
            return None
        factor, blocks = self._last
        count, size, _ = blocks.shape
        root = lapack.dtrtri(factor, lower=1)[0].reshape(len(factor), size, -1)[:, :, :count]
        root = root.transpose(2, 0, 1)
        return 1 - (root @ blocks * root).sum(axis=(1, 2)) / size

    def start(self) -> Point:
        """With room for each atom to change the outputs by about 1."""
        count = self._atoms.shape[1]
        zeros = np.zeros((count + self._free_count, len(self._loss.contrasts)))
        room = np.full(count, 1 / np.abs(self._atoms).max())
        return Point((Cones(room, zeros[:count], zeros[:count]),), zeros[count:])

    def _missing(self, point: Point) -> Array:
        missing = self._loss.descent(_coefficients(point))
        missing[: self._atoms.shape[1]] -= point.cones[0].g
        return missing

    def figures(self, point: Point) -> tuple[float, float]:
        """An error in any Pᵀa changes the dual's height, and with it the worth of the norm."""
        cones = point.cones[0]
        objective = self._loss.value(_coefficients(point)) + float(lengths(cones.v).sum())
        of_atoms, of_free = np.split(lengths(self._missing(point)), [len(cones.t)])
        unmet = of_atoms.max() * cones.t.sum() + of_free @ (1 + lengths(point.own))
        return objective, float(unmet)

    def least_gap(self, point: Point) -> float:
        """The cones must not close before the loss has settled."""
        cones = point.cones[0]
        return 0.1 * float(lengths(self._missing(point))[: len(cones.t)] @ cones.t)

    def linearised(self, point: Point, scalings: Sequence[Scaling]) -> Solver:
        """(Hessian + S⁻¹)·ΔV = missing + S⁻¹·shift, with S = η·(I + 2·w·wᵀ) for each atom."""
        scaling = scalings[0]
        missing = self._missing(point)
        rows, count = self._atoms.shape
        self._clock.check_before(missing.size**2 * (rows + missing.size / 3) / PRODUCT_SPEED)
        matrix = self._loss.hessian(_coefficients(point))
        w = scaling.w
        blocks = np.eye(w.shape[1]) - np.einsum("k,ks,kt->kst", scaling.share, w, w)
        blocks /= scaling.eta[:, None, None]
        every = np.arange(count)
        matrix[:, every, :, every] += blocks
        factor = cholesky(matrix.reshape(missing.size, -1))
        self._last = (factor, blocks)

        def step(shifts: Sequence[Vectors]) -> Point:
            right = missing.copy()
            right[:count] += scaling.slopes_for(shifts[0].tail)
            change = solved(factor, right.T.ravel()).reshape(right.T.shape).T
            return Point((scaling.given_weights(shifts[0], change[:count]),), change[count:])

        return step

    def trusted_step(self, point: Point, change: Point, step: float) -> float:
        return self._loss.trusted_step(_coefficients(point), _coefficients(change), step)
