"""The best output weights for fixed neurons, from one factorisation of N·K² operations."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, FIT
from varspace.master.rows import inverse_factor
from varspace.model.free.base import without
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import lengths
from varspace.model.problem import Problem
from varspace.pruning.active import ActiveRows

OPERATIONS_PER_SECOND = 4e9

_WELL_CONDITIONED = FIT / 10  # a QR factorisation with no smaller pivot needs no singular values
_TALL = 3  # rows for each column
_RANK = 4.5 * EPSILON  # a singular value below this share of the largest is rounding


@dataclass(frozen=True)
class Factor:
    """What a refit has learnt of its independent columns A: (AᵀA)⁻¹ = T·Tᵀ, and λ."""

    inverse: Array
    penalty: float

    def distance(self, dropped: Indices, weights: Array) -> float:
        """From the sum of these terms to the span of the other columns: the least ‖z‖ for which
        T·z holds their weights."""
        return float(np.linalg.norm(np.linalg.lstsq(self.inverse[dropped], weights[dropped])[0]))


@dataclass(frozen=True)
class Fit:
    """A combination of atoms, with figures recomputed from it."""

    neurons: Neurons
    weights: Array
    free: Array
    dual: Array
    objective: float
    violation: float
    atoms: Array = field(repr=False)
    fitted: Array = field(repr=False)
    factor: Factor | None = field(default=None, repr=False)

    @staticmethod
    def of(problem: Problem, neurons: Neurons, atoms: Array, solution: Array, dual: Array) -> "Fit":
        """`solution` holds the weights, then the coefficients of the free part."""
        weights, free = np.split(solution, [len(neurons)])
        fitted = atoms @ weights + problem.free_basis @ free
        objective = problem.misfit.objective(fitted, float(lengths(weights).sum()))
        violation = problem.misfit.violation(fitted)
        return Fit(neurons, weights, free, dual, objective, violation, atoms, fitted)

    @property
    def seconds(self) -> float:
        """About what a refit takes, during which the clock cannot be read."""
        return self.atoms.size * len(self.neurons) / OPERATIONS_PER_SECOND


class System:
    """The optimality conditions for weights v of given signs:  A·v + λ·p = y  and  Aᵀp = costs.

    A holds the atoms and the free part on the active rows, and y their values. The orthonormal
    columns of `span` span those of A.
    """

    def __init__(self, active: ActiveRows, neurons: Neurons, weights: Array) -> None:
        problem = active.problem
        self.active = active
        self._neurons = neurons
        self._atoms = neurons.values(problem.sigma, problem.design)
        self._start = np.append(weights, np.zeros(problem.free_basis.shape[1]))
        columns = np.hstack([self._atoms, problem.free_basis])
        self._matrix = active.rows @ columns
        self._costs = np.sign(self._start) - active.pull @ columns
        sizes = np.linalg.norm(self._matrix, axis=0)
        sizes[sizes == 0] = 1.0
        self.span, self._inverse = _factorised(self._matrix / sizes)
        self._inverse /= sizes[:, None]

    def solve(self, values: Array, start: Array) -> Array:
        """The v nearest to `start` that minimises ‖A·v − values‖, with one step of refinement."""
        for _ in range(2):
            start = start + self._inverse @ ((values - self._matrix @ start) @ self.span)
        return start

    def dual_near(self, dual: Array) -> Array:
        """The closest p with Aᵀp = costs."""
        return dual + self.span @ ((self._costs - dual @ self._matrix) @ self._inverse)

    @cached_property
    def penalty(self) -> float:
        """λ, which is 0 where the rows are met exactly."""
        model = self.active.model
        if model is None:
            return 0.0
        missed = float(np.linalg.norm(without(self.span, self.active.values)))
        least_dual = float(np.linalg.norm(self._costs @ self._inverse))
        return model.after_missing(missed).multiplier(least_dual)

    def fit(self, dual: Array) -> Fit:
        """Their solution. If λ = 0 they leave a choice of p, and it is the nearest to `dual`."""
        active = self.active
        least_dual = self.dual_near(0 * active.values)
        solution = self.solve(active.values - self.penalty * least_dual, self._start)
        if self.penalty:
            dual = least_dual + without(self.span, active.values) / self.penalty
        else:
            dual = self.dual_near(active.on_rows(dual))
        fit = Fit.of(active.problem, self._neurons, self._atoms, solution, active.on_points(dual))
        are_independent = self.span.shape[1] == len(solution)
        return replace(fit, factor=Factor(self._inverse, self.penalty)) if are_independent else fit


def _factorised(matrix: Array) -> tuple[Array, Array]:
    """Q with orthonormal columns and T, such that T·Qᵀ is the pseudo-inverse."""
    if 0 < _TALL * matrix.shape[1] <= len(matrix) and (found := _by_gram_matrices(matrix)):
        return found
    if 0 < matrix.shape[1] <= len(matrix):
        span, triangle = np.linalg.qr(matrix)
        if np.abs(triangle.diagonal()).min() > _WELL_CONDITIONED:
            return span, lapack.dtrtri(triangle)[0]
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    kept = singular > _RANK * singular.max(initial=0.0)
    return left[:, kept], right[kept].T / singular[kept]


def _by_gram_matrices(matrix: Array) -> tuple[Array, Array] | None:
    """Several times faster for a tall matrix, if its condition allows. The second Cholesky factor
    restores the digits of orthogonality that the first has lost."""
    inverse = np.eye(matrix.shape[1])
    for _ in range(2):
        factor = inverse_factor(matrix.T @ matrix)
        if factor is None:
            return None
        matrix = matrix @ factor.T
        inverse = inverse @ factor.T
    return matrix, inverse


def unchanged(active: ActiveRows, neurons: Neurons, weights: Array, dual: Array) -> Fit:
    """These very weights, with the best free part."""
    problem = active.problem
    atoms = neurons.values(problem.sigma, problem.design)
    missing = active.values - active.rows @ (atoms @ weights)
    free = np.linalg.lstsq(active.rows @ problem.free_basis, missing)[0]
    return Fit.of(problem, neurons, atoms, np.append(weights, free), dual)


def refit_keeping_signs(
    active: ActiveRows, neurons: Neurons, weights: Array, dual: Array, clock: Clock
) -> Fit:
    """The best weights, without the neurons whose weights would pass through 0 on the way there.

    Under a smooth loss nothing else stops an interior point's faint weights from changing sign.
    """
    while True:
        system = System(active, neurons, weights)
        fit = system.fit(dual)
        flips = fit.weights * weights < 0
        if not (system.penalty and flips.any() and clock.allows(fit.seconds)):
            return fit
        shares = np.where(flips, weights / np.where(flips, weights - fit.weights, 1.0), np.inf)
        weights = weights + shares.min() * (fit.weights - weights)
        kept = (shares > shares.min()) & (weights != 0)
        neurons = neurons.take(kept)
        weights = weights[kept]
