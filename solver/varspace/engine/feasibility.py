"""Say why data cannot be fitted."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.digits import rounded_up
from varspace.common.errors import InfeasibleError, InputError
from varspace.common.messages import name_rows
from varspace.common.tolerances import EPSILON
from varspace.master.programme import OutOfReach
from varspace.model import losses
from varspace.model.losses import Margin, Squared, Within
from varspace.model.problem import Problem, is_badly_scaled


def check_ties(problem: Problem) -> None:
    """Refuse rows with one x and different y, unless the loss allows for them."""
    loss, y = problem.loss, problem.y
    if isinstance(loss, Squared):
        return
    group = np.unique(problem.X + 0.0, axis=0, return_inverse=True)[1].ravel()
    low, high = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    conflicts = high - low > 4 * EPSILON * np.abs(y).max()
    if not conflicts.any():
        return
    rows = np.flatnonzero(group == (high - low).argmax())
    others = int(conflicts.sum()) - 1
    cause = f"{name_rows(rows)} have the same x but different y"
    cause += f" (as do the rows at {others} other value{'s' * (others > 1)} of x)" if others else ""
    if isinstance(loss, Margin):
        raise InfeasibleError(
            f"{cause}, so no margin separates them; drop some, or use Squared", rows
        )
    if not isinstance(loss, Within):
        raise InfeasibleError(
            f"{cause}, so no function interpolates them; average the ties, or allow for noise with "
            "the loss Squared(penalty) or Within(radius)",
            rows,
        )
    means = (np.bincount(group, y) / np.bincount(group))[group]
    least = float(np.linalg.norm(y - means) if loss.ord == 2 else (high - low).max() / 2)
    if least > loss.radius + problem.slack / 100:
        raise InfeasibleError(
            f"{cause}, so radius {loss.radius:g} is too small; the smallest radius that works is "
            f"{rounded_up(least, 10)}",
            rows,
        )


def unreachable(problem: Problem, failure: OutOfReach, refine: bool) -> InputError:
    """The error for data that no atom at hand, or found by search, brings within reach."""
    parameters, sigma = problem.parameters, problem.sigma
    rows = np.flatnonzero(np.abs(failure.direction) > 0.1)
    missed = f"the closest fit misses {name_rows(rows)}"
    if isinstance(problem.loss, Within):
        missed += f", and the smallest radius that works is {rounded_up(failure.distance, 10)}"
    if not refine:
        return InfeasibleError(
            f"no combination of the dictionary's atoms fits the data: {missed}; use more atoms, "
            "or refine=True",
            rows,
        )
    if sigma.degree == 1 and sigma.at_zero[0] == sigma.at_zero[1]:
        remedy = f"{problem.activation} is linear, so choose another activation"
    elif problem.bias != "cover" and not parameters.low < 0 < parameters.high:
        remedy = "give the bias an interval with 0 inside it, such as bias=(-1, 1)"
    else:
        return beyond_precision(problem)
    return InfeasibleError(f"the class holds no network that fits: {missed}; {remedy}", rows)


def beyond_precision(problem: Problem) -> InputError:
    """The error for data that can be fitted in theory, but not in floating point."""
    first, second, distance = _steepest_neighbours(problem)
    spans = np.ptp(problem.inputs, axis=0)
    remedy = "merge or drop one of them, or allow for noise with the loss Squared(penalty)"
    if is_badly_scaled(problem):
        remedy = (
            f"the inputs span {spans.min():.3g} to {spans.max():.3g} and reach "
            f"{np.abs(problem.inputs).max():.3g}, so try rescale=True; or {remedy}"
        )
    if np.abs(problem.remainder).max() < 1e-6 * np.abs(problem.y).max():
        remedy = f"y is nearly all free part, so subtract that from y first; or {remedy}"
    cause = (
        f"{name_rows([first, second])} are only {distance:.3g} apart, while their y differ by "
        f"{abs(problem.y[first] - problem.y[second]):.3g}"
    )
    return InputError(
        f"no network that fits closely enough was found in double precision: {cause}; {remedy}",
        [first, second],
    )


def capped(problem: Problem, bound: float, objective: float, tol: float) -> float:
    """The lower bound to report. A network far below it owes its norm to its residual."""
    if bound > objective * (1 + max(tol, 1e-5)) > 0:
        raise beyond_precision(problem)
    return min(bound, objective)


def _steepest_neighbours(problem: Problem) -> tuple[int, int, float]:
    from scipy.spatial import KDTree

    points, rows = np.unique(problem.X, axis=0, return_index=True)
    if len(points) < 2:
        return 0, len(problem.y) - 1, 0.0
    distances, nearest = KDTree(points).query(points, k=[2])
    rises: Array = np.abs(problem.y[rows] - problem.y[rows[nearest[:, 0]]])
    worst = int((rises / np.maximum(distances[:, 0], 1e-150)).argmax())
    first, second = sorted((int(rows[worst]), int(rows[nearest[worst, 0]])))
    return first, second, float(distances[worst, 0])


def needs_no_neurons(problem: Problem, fitted: Array) -> bool:
    """Whether the free part alone, with these values, fits up to rounding."""
    loss = None if isinstance(problem.loss, Squared) else problem.loss
    return losses.violation(loss, problem.y, fitted) <= problem.rounding
