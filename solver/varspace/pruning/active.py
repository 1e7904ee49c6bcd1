"""What pruning refits to: the conditions that the loss sets near one optimum."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, SAME_OBJECTIVE
from varspace.master.form import SolverFailure
from varspace.master.programme import Optimum
from varspace.master.reach import OutOfReach, with_best_free_part
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.linear import Budget, Limits
from varspace.model.problem import Problem
from varspace.pruning.vertex import Vertex


@dataclass(frozen=True)
class ActiveRows:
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


def active_rows(
    problem: Problem, atoms: Array, weights: Array, clock: Clock
) -> tuple[ActiveRows, Array]:
    """Also the weights to go on with: for a loss that is not smooth, those of a vertex."""
    if problem.loss.interpolates:
        return _holding(problem, problem.y), weights
    if problem.misfit.least_squares(problem.y) is not None:
        return _under_model(problem, with_best_free_part(problem, atoms @ weights)), weights

    vertex = _vertex(problem, atoms, weights, clock)
    if vertex is None or vertex.fitted is None:
        return _without_a_vertex(problem, atoms, weights)

    # A vertex's slacks show exactly which rows bind, while large weights only roughly do.
    weights = weights.copy()
    weights[weights != 0] = vertex.weights
    if isinstance(problem.misfit, Limits):
        return _at_limits(problem, vertex.fitted, vertex.dual, *problem.misfit.intervals), weights
    active = _at_kinks(problem, vertex.fitted, vertex.dual)
    if _settle_the_weights(active, atoms[:, weights != 0]):
        return active, weights
    return _holding(problem, vertex.fitted), weights


def _vertex(problem: Problem, atoms: Array, weights: Array, clock: Clock) -> Optimum | None:
    """Among the atoms in use, unless time runs out or they fall short of the constraint."""
    if weights.any():
        with clock.child(), suppress(SolverFailure, OutOfReach):
            programme = Vertex(problem, atoms @ weights, clock)
            return programme.solve(atoms[:, weights != 0], SAME_OBJECTIVE)
    return None


def _without_a_vertex(problem: Problem, atoms: Array, weights: Array) -> tuple[ActiveRows, Array]:
    """The fitted values stay, but for what they lack of their limits. Margins that a loose solve
    has left below 1 are made good by scaling, which can break no other row."""
    misfit = problem.misfit
    fitted = with_best_free_part(problem, atoms @ weights)
    if not isinstance(misfit, Limits):
        return _holding(problem, fitted), weights
    margin = float((problem.y * fitted).min())
    if misfit.has_labels and margin > 0:
        return _holding(problem, fitted / margin), weights / margin
    return _at_limits(problem, fitted, np.zeros(len(fitted)), *misfit.intervals), weights


def _settle_the_weights(active: ActiveRows, atoms: Array) -> bool:
    """Whether the rows leave only one choice of weights and free part."""
    matrix = active.rows @ np.hstack([atoms, active.problem.free_basis])
    return bool(matrix.size and np.linalg.matrix_rank(matrix) == matrix.shape[1])


def _holding(problem: Problem, values: Array, held: Mask | slice = slice(None)) -> ActiveRows:
    rows = sparse.eye_array(len(values), format="csr")[held]
    return ActiveRows(problem, rows, values[held], np.zeros(len(values)))


def _under_model(problem: Problem, fitted: Array) -> ActiveRows:
    """Under a smooth loss, every row of its weighted least-squares model at these values."""
    model = problem.misfit.least_squares(fitted)
    assert model is not None
    rows = sparse.diags_array(model.scales, format="csr")
    return ActiveRows(problem, rows, rows @ model.target, np.zeros(len(fitted)), model)


def _at_limits(problem: Problem, fitted: Array, dual: Array, low: Array, high: Array) -> ActiveRows:
    """Under inequalities, the rows that bind."""
    above = fitted - low
    below = high - fitted
    room = np.minimum(above, below)
    # Rows whose multiplier outweighs their room bind, so they show how exactly the vertex is known.
    pressed = np.abs(dual) > np.maximum(FIT, room / np.abs(problem.y).max()) * np.abs(dual).max()
    binding = room <= max(problem.feasibility_tolerance, 2 * np.abs(room[pressed]).max(initial=0.0))
    if not binding.any():
        return _holding(problem, fitted)
    return _holding(problem, np.where(above < below, low, high), binding)


def _at_kinks(problem: Problem, fitted: Array, dual: Array) -> ActiveRows:
    """Rows at their kinks stay there. The others are priced or, under a constraint, summed."""
    y = problem.y
    misfit = problem.misfit
    is_held = np.abs(fitted - y) <= problem.feasibility_tolerance
    held = _holding(problem, y, is_held)
    if not isinstance(misfit, Budget) or is_held.all():
        return ActiveRows(problem, held.rows, held.values, dual * ~is_held)
    total = misfit.shares * np.sign(y - fitted) * ~is_held
    rows = sparse.vstack([held.rows, sparse.csr_array(total[None])], format="csr")
    value = total @ y - misfit.budget
    return ActiveRows(problem, rows, np.append(held.values, value), held.pull)
