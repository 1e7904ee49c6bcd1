"""How the data are read: what is taken to be rounding, and where y is measured from.

Every route, loss and proof sees only the data as read, so they all solve the same problem. A saved
fit holds its reading, and the checker encloses the minimum of that problem.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from varspace.common.checks import Array, frozen
from varspace.model import ties
from varspace.model.free.base import Affine, spans_of
from varspace.model.free.monomials import exact_rank, exponents_up_to
from varspace.model.problem import Problem

_FAR = 64  # times their spread: from there on, a common offset of the targets costs digits


def read(literal: Problem) -> Problem:
    """The problem that is solved, for one that holds the user's numbers as they stand."""
    X = ties.tied(literal.X)
    dependent_inputs = _dependent_inputs(replace(literal, X=X))
    return read_as(literal, X, dependent_inputs, _y_shift(literal))


def read_as(
    literal: Problem, X: Array, dependent_inputs: tuple[int, ...], y_shift: float | Array
) -> Problem:
    """With these inputs in place of the user's, and this reading."""
    return replace(
        literal,
        X=frozen(X),
        y=frozen(literal.y - y_shift),
        reading=replace(literal.reading, dependent_inputs=dependent_inputs, y_shift=y_shift),
    )


def _dependent_inputs(problem: Problem) -> tuple[int, ...]:
    """Inputs that are affine functions of the others but for rounding, as when shares sum to 1.

    Taken literally, their rounding errors would be free functions. An exact dependence does no
    harm, and is left alone.
    """
    if not problem.free.has_slope:
        return ()
    X = problem.X_as_rounded
    rank = Affine().span(problem.inputs, X).basis.shape[1]
    if rank == problem.d + 1:
        return ()
    points = np.unique(problem.inputs, axis=0)
    if rank == len(points) or rank == exact_rank(points, exponents_up_to(1, problem.d)):
        return ()
    spans = spans_of(X)
    standardised = (X - X.mean(axis=0)) / np.where(spans > 0, spans, np.inf)
    most_independent_first = qr(standardised, mode="r", pivoting=True)[1]
    return tuple(sorted(most_independent_first[rank - 1 :].tolist()))


def _y_shift(problem: Problem) -> float | Array:
    if problem.has_several_outputs:
        return frozen([_shift_of(y, problem) for y in problem.y.T])
    return _shift_of(problem.y, problem)


def _shift_of(y: Array, problem: Problem) -> float:
    """A target from the middle, if the targets are far from 0 and a free constant can carry it."""
    if not problem.free.has_constant or problem.loss.takes_labels or problem.loss.takes_classes:
        return 0.0
    middle = float(np.quantile(y, 0.5, method="lower"))
    deviations = np.abs(y - middle)
    spread = deviations.max()
    if problem.loss.is_penalised and spread:  # it may leave outliers unfitted
        spread = np.median(deviations[deviations > 0])
    return middle if abs(middle) > _FAR * spread else 0.0
