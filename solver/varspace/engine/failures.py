"""Say why a solve gives no answer: the data cannot be fitted, or our solvers have failed."""

import numpy as np

from varspace.bounds.rounding import ranges
from varspace.bounds.schedule import Schedule
from varspace.common import limits
from varspace.common.checks import Array
from varspace.common.digits import rounded_up
from varspace.common.errors import InfeasibleError, InputError, NumericalError
from varspace.common.messages import joined, name_rows, option, spelled
from varspace.common.tolerances import EPSILON, FIT, NOISE, ROUNDING
from varspace.master.reach import OutOfReach, has_minimum
from varspace.model.losses import Hinge, Squared, Within
from varspace.model.outputs import length, lengths
from varspace.model.problem import Problem
from varspace.pricing.selection import most_dimension
from varspace.pruning.pruned import Pruned

_SHARE_FOR_TIES = 0.01  # of the slack of a fit; the solvers need the rest
_OFFERED_DIGITS = 10  # of a radius in a message: finer than the tolerance of a fit
_MISSED_SHARE = 0.1  # of the worst miss: rows missed by less are not named
_FAR_CLOSER = 0.01  # of a violation
_CLOSE_ROWS = 1e-4  # of the inputs' size: only closer rows can explain a loss of precision
_MOSTLY_FREE = 100 * FIT  # what the free part may leave of y before cancellation matters
_OBJECTIVE_ROUNDING = 100 * NOISE  # of a sum of weights, and of rows just outside their sets
_MOST_OWED = 100 * FIT  # the share of the objective that any `tol` lets the residual account for
_SECONDS_PER_CUBED_ROW = 2.4e-9  # for a first programme and its pruning, with some to spare

_REPORT = "please report it, with the data and the options"
ENDED_EARLY = (
    "the solvers failed in double precision before search had ended, so a better network may be "
    f"near; the fit and its lower bound are valid. This is a failure of varspace: {_REPORT}"
)


def check_posed(problem: Problem) -> None:
    """Refuse a problem that plainly has no minimiser."""
    if not problem.loss.is_penalised:
        _check_ties(problem)
    if problem.loss.takes_classes and not has_minimum(problem):
        raise InputError(
            "the free part alone separates some of the classes, so " + problem.loss.usage()
            + " falls for ever as that part grows and has no minimum; choose a smaller "
            + option("free") + ", and give every class a row"
        )  # fmt: skip
    if problem.loss.takes_labels and not has_minimum(problem):
        raise InputError(
            "the free part alone separates the classes, but for any rows on its boundary, so "
            + problem.loss.usage() + " falls for ever as that part grows and has no minimum; "
            "choose a smaller " + option("free") + ", or use " + Hinge.usage()
        )  # fmt: skip


def _check_ties(problem: Problem) -> None:
    """Refuse rows with one x and different y, unless the loss allows for them."""
    if not problem.has_ties:
        return
    y = problem.y
    group = problem.distinct_design[1]
    violation = problem.misfit.violation(problem.misfit.centres(y, group))
    if violation <= max(_SHARE_FOR_TIES * problem.feasibility_tolerance, problem.rounding):
        return
    low = np.full((group.max() + 1, *y.shape[1:]), np.inf)
    high = -low
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    rows = np.flatnonzero(group == lengths(high - low).argmax())
    others = int((lengths(high - low) > problem.rounding).sum()) - 1
    is_exact = (problem.reading.X[rows] == problem.reading.X[rows[0]]).all()
    cause = name_rows(rows) + " have the same x" + ("" if is_exact else ", up to rounding,")
    cause += " but different y"
    if others > 0:
        cause += f" (as do the rows at {others} other value{'s' * (others > 1)} of x)"
    raise InfeasibleError(cause + ", so " + _consequence_of_ties(problem, violation), rows)


def _consequence_of_ties(problem: Problem, violation: float) -> str:
    loss = problem.loss
    if isinstance(loss, Within):
        return f"radius {loss.radius:g} is too small; {_least_radius(problem, loss, violation)}"
    if loss.takes_labels:
        return "no margin separates them; drop some, or use " + Hinge.usage()
    average = spelled("average the ties", "average them with --ties mean")
    noisy = Squared.usage() + " or " + Within.usage()
    return "no function interpolates them; " + average + ", or allow for noise with " + noisy


def _least_radius(problem: Problem, loss: Within, violation: float) -> str:
    """A violation is measured on the heaviest row."""
    least = loss.radius + violation * float(problem.misfit.weights.max()) ** (1 / loss.ord)
    least *= 1 - ROUNDING  # so that an error in its last bits does not raise the last digit
    return f"the smallest radius that works is {rounded_up(least, _OFFERED_DIGITS)}"


def out_of_time(problem: Problem, time_limit: float) -> TimeoutError:
    message = "no network fitted within " + option("time_limit", time_limit) + " seconds; "
    rows = len(problem.y)
    usual = _SECONDS_PER_CUBED_ROW * rows**3
    if not (problem.loss.interpolates and rows <= limits.MAX_ROWS and usual > max(time_limit, 1)):
        return TimeoutError(message + "raise it")
    return TimeoutError(
        message + f"a first interpolant of {rows:,} rows takes about {usual:.0f}. Raise it, fit a "
        "subsample, or allow for noise with " + Squared.usage()
    )


def too_wide(problem: Problem) -> str:
    rows = len(problem.y)
    return (
        f"search ended at its limit of {most_dimension(rows):,} neurons for {rows:,} rows; "
        "allow for more noise, or fit a subsample"
    )


def unreachable(
    problem: Problem, failure: OutOfReach, refine: bool
) -> InfeasibleError | NumericalError:
    """The error for data that no atom at hand, or found by search, brings within reach."""
    parameters, sigma = problem.parameters, problem.sigma
    rows = np.flatnonzero(np.abs(failure.direction) > _MISSED_SHARE)
    missed = "the closest fit misses " + name_rows(rows)
    if isinstance(problem.loss, Within):
        missed += ", and " + _least_radius(problem, problem.loss, failure.violation)
    if not refine:
        return InfeasibleError(
            "no combination of the dictionary's atoms fits the data: " + missed
            + "; use more atoms, or " + spelled("refine=True", "leave out --no-refine"),
            rows,
        )  # fmt: skip
    if sigma.is_linear:
        remedy = f"{problem.activation} is linear, so choose another activation"
    elif not parameters.low < 0 < parameters.high:
        wider = option(
            "bias", "cover" if parameters.is_hollow and problem.inputs.any() else (-1, 1)
        )
        remedy = "give the bias an interval with 0 inside it, such as " + wider
    elif parameters.is_hollow and not _biases_cover(problem):
        remedy = "on the sphere, a kink lies at most max |b| / ‖w‖ from 0, so pass "
        remedy += option("bias", "cover")
    else:
        return beyond_precision(problem)
    if sigma.degree is None:  # its tails reach every point, but may be too faint to use
        missed = "in double precision, " + missed
    return InfeasibleError("the class holds no network that fits: " + missed + "; " + remedy, rows)


def is_refuted(failure: OutOfReach, best: Pruned | None) -> bool:
    """Whether a later network has come far closer to the data than all atoms together could.

    Tiny atoms may do so once the large ones are left out. But a deep atom may also be tiny because
    its inputs cancel. It is then mere rounding, which seems to reach anything and fits nothing.
    """
    return best is not None and best.violation < _FAR_CLOSER * failure.violation


def beyond_precision(problem: Problem) -> NumericalError:
    """The error for data that can be fitted in theory, but that our solvers have not fitted.

    It speaks of the data only where something in them is known to be hard for floating point.
    """
    hints, rows, spans = [], [], np.ptp(problem.inputs, axis=0)
    if np.abs(problem.remainder).max() < _MOSTLY_FREE * np.abs(problem.y).max():
        hints.append("y is nearly all free part, so subtract that from y first")
    if problem.is_badly_scaled:
        hints.append(
            f"the inputs span {spans.min():.3g} to {spans.max():.3g} and reach "
            f"{np.abs(problem.inputs).max():.3g}, so try "
            + option("rescale", True)
            + " with the default "
            + option("bias")
        )
    first, second, distance = _steepest_neighbours(problem)
    if 0 < distance < _CLOSE_ROWS * np.abs(problem.X).max():
        rows = [first, second]
        rise = length(np.diff(problem.y[rows], axis=0))
        hints.append(
            name_rows(rows)
            + f" are only {distance:.3g} apart, while their y differ by {rise:.3g}, "
            "so merge or drop one of them, or allow for noise with " + Squared.usage()
        )
    ours = "this is a failure of varspace: try another " + option("backend") + " or "
    advice = joined("; or ", hints) if hints else ours + option("seed") + f", and {_REPORT}"
    return NumericalError(
        "the solvers found no network that fits closely enough in double precision; " + advice, rows
    )


def consistent(problem: Problem, bound: Schedule, best: Pruned, tol: float) -> float:
    """The lower bound to report, once the network is seen not to contradict it.

    By weak duality a bound exceeds the objective by at most what the violation is worth, which is
    ‖p‖₁/H for each unit, and more on light rows. Only so much is taken off the bound.
    """
    excess = bound.value - best.objective * (1 + _OBJECTIVE_ROUNDING)
    certificate = bound.certificate
    if excess > 0:
        # The values are sums of terms as large as the weights, and hide as much rounding.
        terms = best.network.norm * float(ranges(problem)[0].max())
        violation = best.violation + problem.rounding + EPSILON * terms
        worth = (lengths(certificate.dual) / problem.misfit.shares).sum()
        if excess * certificate.height > worth * violation:
            raise NumericalError(
                f"the bound {bound.value!r} from the proof {certificate.method!r} is above the "
                f"objective {best.objective!r} of a network that fits; this is a failure of "
                f"varspace, so {_REPORT}"
            )
        if excess > max(tol, _MOST_OWED) * best.objective:
            raise beyond_precision(problem)
    return min(bound.value, best.objective)


def _steepest_neighbours(problem: Problem) -> tuple[int, int, float]:
    from scipy.spatial import KDTree

    points, rows = np.unique(problem.X, axis=0, return_index=True)
    if len(points) < 2:
        return 0, 0, 0.0
    distances, nearest = (part[:, 0] for part in KDTree(points).query(points, k=[2]))
    rises: Array = lengths(problem.y[rows] - problem.y[rows[nearest]])
    distances = np.where(distances > 0, distances, np.abs(points - points[nearest]).max(axis=1))
    worst = int((rises / distances).argmax())
    first, second = sorted((int(rows[worst]), int(rows[nearest[worst]])))
    return first, second, float(distances[worst])


def _biases_cover(problem: Problem) -> bool:
    """Whether, for each w, some b puts the kink at any of the points."""
    parameters = problem.parameters
    reach = parameters.weight_support(problem.inputs).max() * (1 - ROUNDING)
    return bool(parameters.low <= -reach and reach <= parameters.high)
