"""How close given functions can come to what the loss asks, whatever the norm."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import SolverFailure
from varspace.model.free import without
from varspace.model.problem import Problem

REACHED = 0.1
"""The share of a fit's slack that may be out of reach; solving and pruning need the rest."""


class OutOfReach(Exception):
    """No combination of the atoms fits. An atom a helps only if direction·a ≠ 0."""

    def __init__(self, direction: Array, violation: float) -> None:
        self.direction = direction / np.abs(direction).max()
        self.violation = violation  # of the closest fit


def check_limits_in_reach(problem: Problem, span: Array, clock: Clock) -> None:
    """Raise `OutOfReach` unless this span and the free part can meet the loss's row limits."""
    if (limits := problem.loss.row_limits(problem.y)) is None:
        return
    target = problem.remainder
    if np.abs(without(span, target)).max() > REACHED * problem.slack:
        unit, basis = float(np.abs(target).max()), np.hstack([span, problem.free_basis])
        low, high = ((limit - (problem.y - target)) / unit for limit in limits)
        widening, _, direction = _least_widening(basis, low, high, clock)
        if widening * unit > REACHED * problem.slack:
            raise OutOfReach(direction, widening * unit)


def with_best_free_part(problem: Problem, values: Array) -> Array:
    """The values plus the free part that suits the loss best."""
    basis, y = problem.free_basis, problem.y
    values = values + basis @ ((y - values) @ basis)
    limits = problem.loss.row_limits(y)
    if limits is None or problem.loss.interpolates or not basis.shape[1]:
        return values
    unit = float(np.abs(y - values).max()) or 1.0
    low, high = ((limit - values) / unit for limit in limits)
    return values + unit * basis @ _least_widening(basis, low, high, Clock())[1]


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
