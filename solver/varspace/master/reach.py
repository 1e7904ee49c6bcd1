"""How close given functions can come to what the loss asks, whatever the norm."""

from weakref import WeakKeyDictionary

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT
from varspace.master.models import Iterate, Newton
from varspace.master.multinomial import with_best_of
from varspace.model.free.base import without
from varspace.model.losses.entropy import Entropic
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.linear import Budget, Limits, Slopes
from varspace.model.losses.logistic import LogisticTerms
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.losses.squares import Squares
from varspace.model.problem import Problem

REACHED = 0.1
"""The share of the feasibility tolerance that may be out of reach. Solvers need the rest."""

# A solve asks for these several times, and on long data each takes seconds.
_NEAREST_FREE_PARTS: WeakKeyDictionary[Problem, tuple[Array, Array]] = WeakKeyDictionary()


class OutOfReach(Exception):
    """No combination of the atoms fits. An atom a helps only if direction·a ≠ 0."""

    def __init__(self, direction: Array, violation: float) -> None:
        if direction.ndim > 1:  # of several outputs, the combination that is missed most
            direction = np.linalg.svd(direction, full_matrices=False)[0][:, 0]
        self.direction = direction / np.abs(direction).max()
        self.violation = violation  # of the closest fit


def check_reach(problem: Problem, direction: Array, violation: float) -> None:
    """Raise `OutOfReach` if the closest fit, which misses in this direction, is too far off."""
    if violation > REACHED * problem.feasibility_tolerance:
        raise OutOfReach(direction, violation)


def check_span(problem: Problem, span: Array, clock: Clock) -> None:
    """Raise `OutOfReach` unless this span and the free part can meet a linear constraint."""
    misfit = problem.misfit
    target = problem.remainder
    if np.abs(without(span, target)).max() <= REACHED * problem.feasibility_tolerance:
        return
    basis = np.hstack([span, problem.free_basis])
    if isinstance(misfit, Limits):
        unit = float(np.abs(target).max())
        low, high = ((limit - (problem.y - target)) / unit for limit in misfit.intervals)
        widening, _, direction = _least_widening(basis, low, high, clock)
        check_reach(problem, direction, widening * unit)
    elif isinstance(misfit, Budget):
        fitted, direction = _least_deviations(basis, target, misfit.slopes, clock)
        check_reach(problem, direction, misfit.excess(target - fitted))


def with_best_free_part(problem: Problem, values: Array) -> Array:
    """The values plus the free part that suits the loss best."""
    basis = problem.free_basis
    misfit = problem.misfit
    if not basis.shape[1]:
        return values + 0.0
    if isinstance(misfit, SoftmaxTerms):
        return with_best_of(basis, misfit, values)
    if not isinstance(misfit, Limits | Budget | Slopes):
        return _by_newton_steps(problem, values)

    values = values + basis @ (basis.T @ (problem.y - values))
    if not isinstance(misfit, Limits):
        return values + _least_deviations(basis, problem.y - values, misfit.slopes, Clock())[0]
    if problem.loss.interpolates:
        return values
    unit = float(np.abs(problem.y - values).max()) or 1.0
    low, high = ((limit - values) / unit for limit in misfit.intervals)
    return values + unit * basis @ _least_widening(basis, low, high, Clock())[1]


def _by_newton_steps(problem: Problem, values: Array) -> Array:
    def closest(model: LeastSquares, accuracy: float) -> tuple[Iterate, Array]:
        fitted = model.closest(problem.free_basis, values)
        return Iterate(fitted, 0.0), fitted

    # A large free part within the values would start the steps where a logistic loss is flat.
    start = Iterate(without(problem.free_basis, values), 0.0)
    return Newton[Array](problem, Clock(), start).run(closest, FINEST**2)


def free_part_alone(problem: Problem) -> Array:
    """The best fitted values without neurons."""
    if isinstance(problem.misfit, Slopes) and problem.free_basis.shape[1]:
        fitted = _nearest_free_part(problem, problem.misfit)[0]
    else:
        fitted = with_best_free_part(problem, np.zeros_like(problem.y))
    # Classes that it separates get a margin of 1 that rounding cannot take away.
    if problem.loss.takes_labels and (margin := float((problem.y * fitted).min())) > FIT:
        return fitted * max(1.0, (1 + FIT) / margin)
    return fitted


def _nearest_free_part(problem: Problem, misfit: Slopes) -> tuple[Array, Array]:
    """Its values, and a dual that shows it."""
    if problem not in _NEAREST_FREE_PARTS:
        basis = problem.free_basis
        closest = basis @ (basis.T @ problem.y)
        shift, dual = _least_deviations(basis, problem.y - closest, misfit.slopes, Clock())
        _NEAREST_FREE_PARTS[problem] = closest + shift, dual
    fitted, dual = _NEAREST_FREE_PARTS[problem]
    return fitted.copy(), dual.copy()


def is_unbeatable(problem: Problem, fitted: Array) -> bool:
    """Whether, up to rounding, no other fitted values would serve the loss better."""
    if isinstance(problem.misfit, Entropic):
        return False
    if problem.loss.is_penalised:
        return problem.loss.residuals(problem.y, fitted).max() <= problem.rounding
    return problem.misfit.violation(fitted) <= problem.rounding


def needs_no_neurons(problem: Problem) -> bool:
    """At any penalty."""
    return is_unbeatable(problem, free_part_alone(problem))


def dual_without_neurons(problem: Problem) -> Array | None:
    """Under a penalty, a p whose height is at most 1 only if the free part alone is best."""
    misfit = problem.misfit
    basis = problem.free_basis
    if isinstance(misfit, Slopes):
        return _nearest_free_part(problem, misfit)[1] / misfit.penalty
    if isinstance(misfit, SoftmaxTerms):
        return misfit.dual_at(free_part_alone(problem))
    if isinstance(misfit, Squares | LogisticTerms):
        fitted = free_part_alone(problem)
        return without(basis, misfit.least_squares(fitted).dual_at(fitted))
    return None


def has_minimum(problem: Problem) -> bool:
    """The logistic and softmax losses have none if the free part splits some class from another.

    They overlap exactly if that part is orthogonal to some dual whose errors are all positive. The
    unknowns are the least of these errors, and the excess of each over it.
    """
    if not (isinstance(problem.misfit, Entropic) and problem.free_basis.shape[1]):
        return True
    if problem.loss.takes_classes and problem.free_basis.shape[1] == 1:  # a constant
        return bool(problem.y.any(axis=0).all())
    signed = problem.misfit.free_conditions(problem.free_basis)
    n = signed.shape[1]
    matrix = np.column_stack([signed.sum(axis=1), signed])
    cost = np.append(-1.0, np.zeros(n))
    return _in_null_space(matrix, cost, (np.zeros(n + 1), np.ones(n + 1)), Clock())[0][0] > FIT


def _least_deviations(
    basis: Array, target: Array, slopes: tuple[Array, Array], clock: Clock
) -> tuple[Array, Array]:
    """The combination nearest to the target under these slopes, and a dual that shows it."""
    low, high = slopes
    if not basis.shape[1]:
        return 0 * target, np.select([target > 0, target < 0], [high, low])
    unit = float(np.abs(target).max()) or 1.0
    steepest = float((high - low).max())
    limits = (low / steepest, high / steepest)
    dual, multipliers = _in_null_space(basis.T, -target / unit, limits, clock)
    return -unit * basis @ multipliers, steepest * dual


def _in_null_space(
    matrix: Array, cost: Array, limits: tuple[Array, Array], clock: Clock
) -> tuple[Array, Array]:
    """A programme with one row per function, so that it stays small on long data."""
    from varspace.master.backends.with_highs import LinearProgramme

    zeros = np.zeros(len(matrix))
    return LinearProgramme(matrix, (zeros, zeros), limits, clock).minimise(cost)


def _least_widening(
    basis: Array, low: Array, high: Array, clock: Clock
) -> tuple[float, Array, Array]:
    """The least t ≥ 0 with low − t ≤ basis·c ≤ high + t; that c; and a dual that shows it."""
    from varspace.master.backends.with_highs import LinearProgramme

    n, k = basis.shape
    ones = np.ones((n, 1))
    unbounded = np.full(n, np.inf)
    programme = LinearProgramme(
        np.block([[basis, ones], [basis, -ones]]),
        (np.concatenate([low, -unbounded]), np.concatenate([unbounded, high])),
        (np.append(np.full(k, -np.inf), 0.0), np.full(k + 1, np.inf)),
        clock,
    )
    values, dual = programme.minimise(np.append(np.zeros(k), 1.0))
    return float(values[-1]), values[:-1], dual[:n] + dual[n:]
