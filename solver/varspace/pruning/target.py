"""What pruning refits to: the conditions that the loss sets near one optimum."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, SAME_OBJECTIVE
from varspace.master.choice import programme_for
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, with_best_free_part
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.linear import Budget, Limits, Slopes
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Target:
    """`rows` @ f should be `values`: exactly, or as closely as the `model` asks.

    No two of the rows share a point. Where a point is in none, the objective is linear in its
    fitted value, and `pull` is its entry of the dual.
    """

    problem: Problem
    rows: sparse.csr_array
    values: Array
    pull: Array
    model: LeastSquares | None = None

    @cached_property
    def _columns(self) -> sparse.csc_array:
        return self.rows.T

    @cached_property
    def _squared_lengths(self) -> Array:
        return self.rows.power(2).sum(axis=1)

    def on_rows(self, dual: Array) -> Array:
        """The multipliers of the rows, from a dual with an entry for each point."""
        return self.rows @ dual / self._squared_lengths

    def on_points(self, multipliers: Array) -> Array:
        return self._columns @ multipliers + self.pull


def target_of(problem: Problem, atoms: Array, weights: Array, clock: Clock) -> tuple[Target, Array]:
    """Also the weights to go on with: for a loss that is not smooth, those of a vertex."""
    misfit = problem.misfit
    y = problem.y
    if problem.loss.interpolates:
        return _holding(problem, y), weights
    if misfit.least_squares(y) is not None:
        model = misfit.least_squares(with_best_free_part(problem, atoms @ weights))
        assert model is not None
        rows = sparse.diags_array(model.scales, format="csr")
        return Target(problem, rows, rows @ model.target, 0 * y, model), weights
    used, weights, dual, fitted = weights != 0, weights.copy(), np.zeros(len(y)), None
    with clock.child(), contextlib.suppress(SolverFailure, OutOfReach):
        if used.any():
            vertex = programme_for(problem, "highs", clock).solve(atoms[:, used], SAME_OBJECTIVE)
            weights[used], dual, fitted = vertex.weights, vertex.dual, vertex.fitted
    if isinstance(misfit, Limits):
        # A vertex's slacks show exactly which rows bind, while large weights only roughly do.
        fitted = with_best_free_part(problem, atoms @ weights) if fitted is None else fitted
        return _at_limits(problem, fitted, dual, *misfit.intervals), weights
    if fitted is None:
        return _holding(problem, with_best_free_part(problem, atoms @ weights)), weights
    if isinstance(misfit, Slopes | Budget):
        target = _at_kinks(problem, fitted, dual)
        matrix = target.rows @ np.hstack([atoms[:, weights != 0], problem.free_basis])
        if matrix.size and np.linalg.matrix_rank(matrix) == matrix.shape[1]:
            return target, weights
    return _holding(problem, fitted), weights


def _holding(problem: Problem, values: Array, held: Mask | slice = slice(None)) -> Target:
    rows = sparse.eye_array(len(values), format="csr")[held]
    return Target(problem, rows, values[held], np.zeros(len(values)))


def _at_limits(problem: Problem, fitted: Array, dual: Array, low: Array, high: Array) -> Target:
    """Under inequalities, the rows that bind."""
    above, below = fitted - low, high - fitted
    room = np.minimum(above, below)
    # Rows whose multiplier outweighs their room bind, so they show how exactly the vertex is known.
    pressed = np.abs(dual) > np.maximum(FIT, room / np.abs(problem.y).max()) * np.abs(dual).max()
    binding = room <= max(problem.feasibility_tolerance, 2 * np.abs(room[pressed]).max(initial=0.0))
    if not binding.any():
        return _holding(problem, fitted)
    return _holding(problem, np.where(above < below, low, high), binding)


def _at_kinks(problem: Problem, fitted: Array, dual: Array) -> Target:
    """Rows at their kinks stay there. The others are priced or, under a constraint, summed."""
    y = problem.y
    misfit = problem.misfit
    is_held = np.abs(fitted - y) <= problem.feasibility_tolerance
    held = _holding(problem, y, is_held)
    if not isinstance(misfit, Budget) or is_held.all():
        return Target(problem, held.rows, held.values, dual * ~is_held)
    total = misfit.shares * np.sign(y - fitted) * ~is_held
    rows = sparse.vstack([held.rows, sparse.csr_array(total[None])], format="csr")
    value = total @ y - misfit.budget
    return Target(problem, rows, np.append(held.values, value), held.pull)
