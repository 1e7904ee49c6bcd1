"""Lower bounds on the width of a minimiser of depth 2, and the one that is proven."""

from typing import NamedTuple

import numpy as np

from varspace.common.tolerances import EPSILON, TINY
from varspace.model.problem import Problem

KNOTS = "knots"
LISTED = "listed atoms"
SEARCHED = "searched atoms"

_SLOPE_ULPS = 4  # two differences and their quotient, and then the difference of two such


class LeastWidth(NamedTuple):
    """No minimiser has fewer than `at_least` neurons. If the fit has no more, its width is least.

    `basis` is what that rests on: the "knots" that data with one input need, which is a proof, or
    the independence of the tight atoms, which are "listed atoms" or "searched atoms".
    """

    at_least: int
    basis: str

    @property
    def is_proven(self) -> bool:
        """An atom is tight only within a tolerance, and search may miss one."""
        return self.basis == KNOTS


def by_knots(problem: Problem, residual: float) -> LeastWidth | None:
    """For every interpolant with one input and a kinked σ at depth 2, whatever its norm.

    Where the slope of the data rises at a point, a convex knot lies between that point's two
    neighbours, and likewise a concave one where it falls. A neuron has one knot, which serves at
    most two points in a row. So a run of m changes of one sign needs ⌈m/2⌉ neurons of its own.
    A change is left out if rounding, or a residual of this size, could explain it.
    """
    is_polyline = problem.d == 1 and problem.sigma.degree == 1 and not problem.free.is_curved
    if not (is_polyline and problem.depth == 2 and problem.loss.interpolates):
        return None
    x, rows = np.unique(problem.X[:, 0], return_index=True)
    with np.errstate(all="ignore"):  # what overflows is left out too
        slopes = np.diff(problem.reading.y[rows]) / np.diff(x)
        errors = _SLOPE_ULPS * EPSILON * np.abs(slopes) + 2 * residual / np.diff(x) + TINY
        changes = np.diff(slopes)
        signs = np.where(np.abs(changes) > errors[:-1] + errors[1:], np.sign(changes), 0.0)
    starts = np.flatnonzero(np.diff(signs, prepend=np.nan) != 0)
    runs = np.diff(starts, append=len(signs))[signs[starts] != 0]
    return LeastWidth(int(((runs + 1) // 2).sum()), KNOTS)
