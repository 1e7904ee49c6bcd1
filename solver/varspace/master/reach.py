"""How close given functions can come to what the loss asks, whatever the norm."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT
from varspace.master.form import SolverFailure
from varspace.master.newton import Iterate, Newton
from varspace.model.free import without
from varspace.model.losses import Loss
from varspace.model.losses.radial import Radial
from varspace.model.problem import Problem

REACHED = 0.1
"""The share of a fit's slack that may be out of reach; solving and pruning need the rest."""


class OutOfReach(Exception):
    """No combination of the atoms fits. An atom a helps only if direction·a ≠ 0."""

    def __init__(self, direction: Array, violation: float) -> None:
        self.direction = direction / np.abs(direction).max()
        self.violation = violation  # of the closest fit


def check_reach(
    problem: Problem, loss: Loss, unreached: Array, scales: Array | float = 1.0
) -> None:
    """Raise `OutOfReach` unless the loss allows for this part of y, in rows with these scales."""
    violation = loss.violation(unreached, 0 * unreached)
    if violation > REACHED * problem.slack:
        raise OutOfReach(scales * unreached, violation)


def check_limits_in_reach(problem: Problem, span: Array, clock: Clock) -> None:
    """Raise `OutOfReach` unless this span and the free part can meet a loss that is not smooth."""
    loss, y, target = problem.loss, problem.y, problem.remainder
    if loss.is_penalised or np.abs(without(span, target)).max() <= REACHED * problem.slack:
        return
    unit, basis = float(np.abs(target).max()), np.hstack([span, problem.free_basis])
    if (limits := loss.row_limits(y)) is not None:
        low, high = ((limit - (y - target)) / unit for limit in limits)
        widening, _, direction = _least_widening(basis, low, high, clock)
        violation = widening * unit
    elif (slopes := loss.slopes(y)) is not None:
        fitted, direction = _least_deviations(basis, target, slopes, clock)
        violation = loss.violation(target, fitted)
    else:
        return
    if violation > REACHED * problem.slack:
        raise OutOfReach(direction, violation)


def with_best_free_part(problem: Problem, values: Array) -> Array:
    """The values plus the free part that suits the loss best."""
    basis, y, loss = problem.free_basis, problem.y, problem.loss
    if not basis.shape[1]:
        return values + 0.0
    if loss.radial_form(y, values) is not None:

        def closest(model: Radial, accuracy: float) -> tuple[Iterate, Array]:
            return Iterate(fitted := model.closest(basis, values), 0.0), fitted

        # A large free part within the values would start the steps where a logistic loss is flat.
        start = Iterate(without(basis, values), 0.0)
        return Newton[Array](problem, Clock(), start).run(closest, FINEST**2)
    values = values + basis @ ((y - values) @ basis)
    if (slopes := loss.slopes(y)) is not None:
        return values + _least_deviations(basis, y - values, slopes, Clock())[0]
    if (limits := loss.row_limits(y)) is None or loss.interpolates:
        return values
    unit = float(np.abs(y - values).max()) or 1.0
    low, high = ((limit - values) / unit for limit in limits)
    return values + unit * basis @ _least_widening(basis, low, high, Clock())[1]


def free_part_alone(problem: Problem) -> Array:
    """The best fitted values without neurons."""
    fitted = with_best_free_part(problem, np.zeros(len(problem.y)))
    # Classes that it separates get a margin of 1 that rounding cannot take away.
    if problem.loss.takes_labels and (margin := float((problem.y * fitted).min())) > FIT:
        return fitted * max(1.0, (1 + FIT) / margin)
    return fitted


def dual_without_neurons(problem: Problem) -> Array | None:
    """Under a penalty, a p whose height is at most 1 only if the free part alone is best."""
    y, loss = problem.y, problem.loss
    if not loss.is_penalised:
        return None
    if (slopes := loss.slopes(y)) is not None:
        dual = _least_deviations(problem.free_basis, problem.remainder, slopes, Clock())[1]
        return dual / loss.norm_price
    model = loss.radial_form(y, fitted := free_part_alone(problem))
    return None if model is None else without(problem.free_basis, model.dual_at(fitted))


def has_minimum(problem: Problem) -> bool:
    """Classes overlap, for the free part, exactly if it is orthogonal to some dual with every
    p_i·y_i > 0. The unknowns are the least of these products, and the excess of each over it."""
    if not (problem.loss.needs_overlap and problem.free_basis.shape[1]):
        return True
    signed, n = problem.free_basis.T * problem.y, len(problem.y)
    matrix, cost = np.column_stack([signed.sum(axis=1), signed]), np.append(-1.0, np.zeros(n))
    return _in_null_space(matrix, cost, (np.zeros(n + 1), np.ones(n + 1)), Clock())[0][0] > FIT


def _least_deviations(
    basis: Array, target: Array, slopes: tuple[Array, Array], clock: Clock
) -> tuple[Array, Array]:
    """The combination nearest to the target under these slopes, and a dual that shows it."""
    low, high = slopes
    if not basis.shape[1]:
        return 0 * target, np.select([target > 0, target < 0], [high, low])
    unit, steepest = float(np.abs(target).max()) or 1.0, float((high - low).max())
    limits = low / steepest, high / steepest
    dual, multipliers = _in_null_space(basis.T, -target / unit, limits, clock)
    return -unit * basis @ multipliers, steepest * dual


def _in_null_space(
    matrix: Array, cost: Array, limits: tuple[Array, Array], clock: Clock
) -> tuple[Array, Array]:
    """A programme with one row per function, so that it stays small on long data."""
    from varspace.master.with_highs import LinearProgramme

    zeros = np.zeros(len(matrix))
    try:
        return LinearProgramme(matrix, (zeros, zeros), limits, clock).minimise(cost)
    except SolverFailure:
        clock.check()
        raise


def _least_widening(
    basis: Array, low: Array, high: Array, clock: Clock
) -> tuple[float, Array, Array]:
    """The least t ≥ 0 with low − t ≤ basis·c ≤ high + t; that c; and a dual that shows it."""
    from varspace.master.with_highs import LinearProgramme

    n, k = basis.shape
    ones, unbounded = np.ones((n, 1)), np.full(n, np.inf)
    try:
        values, dual = LinearProgramme(
            np.block([[basis, ones], [basis, -ones]]),
            (np.concatenate([low, -unbounded]), np.concatenate([unbounded, high])),
            (np.append(np.full(k, -np.inf), 0.0), np.full(k + 1, np.inf)),
            clock,
        ).minimise(np.append(np.zeros(k), 1.0))
    except SolverFailure:
        clock.check()
        raise
    return float(values[-1]), values[:-1], dual[:n] + dual[n:]
