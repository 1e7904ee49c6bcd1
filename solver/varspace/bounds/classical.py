"""Duals for which the bounds that need no search are good."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.model.outputs import lengths, totals, units
from varspace.model.problem import Problem

# This runs even after time is up. With more, only the most extreme y are paired with the rest.
_MOST_DIFFERENCES = 50_000_000
_DIFFERENCES_UNDER_NOISE = 200_000  # a steep pair is then mostly noise, and bounds little


def classical_duals(problem: Problem) -> Iterator[Array]:
    """The duals of the classical bounds: the highest point, the steepest pair, and for d = 1 the
    slope changes of the connect-the-dots interpolant."""
    y = problem.y
    reach = problem.parameters.reach(problem.design)
    highest = np.argmax(lengths(y) / np.where(reach > 0, reach, np.inf))
    yield totals(np.array([highest]), units(y[[highest]]), len(y))
    if problem.d == 1:
        yield from _of_the_broken_line(problem)
    else:
        yield _steepest_pair(problem)


def _of_the_broken_line(problem: Problem) -> Iterator[Array]:
    """Its steepest piece, and the p for which p·y is the total variation of its slope."""
    y = problem.y
    knots, rows = np.unique(problem.inputs[:, 0], return_index=True)
    if len(knots) < 2:
        return
    gaps = np.diff(knots)
    slopes = (np.diff(y[rows].T) / gaps).T
    steepest = lengths(slopes).argmax()
    yield _pair(y, rows[steepest], rows[steepest + 1])
    turns = units(np.diff(slopes, axis=0, prepend=0.0, append=0.0))
    if problem.free.has_slope:
        turns[[0, -1]] = 0.0
    flow = np.diff(turns.T) / gaps
    yield totals(rows, np.diff(flow, prepend=0.0, append=0.0).T, len(y))


def _steepest_pair(problem: Problem) -> Array:
    """With the largest |y_i − y_j| / sup w·(x_i − x_j)."""
    y = problem.y
    order = np.argsort(-lengths(y - np.median(y, axis=0)), kind="stable")
    inputs = problem.inputs[order]
    ranked = y[order]
    best = 0.0
    pair = (0, 0)
    most = _MOST_DIFFERENCES if problem.loss.interpolates else _DIFFERENCES_UNDER_NOISE
    for row in range(min(len(y) - 1, max(most // max(inputs.size, y.size), 1))):
        steps = problem.parameters.weight_support(inputs[row + 1 :] - inputs[row])
        steepness = lengths(ranked[row + 1 :] - ranked[row]) / np.where(steps > 0, steps, np.inf)
        if steepness.max() > best:
            best = steepness.max()
            pair = (order[row], order[row + 1 + steepness.argmax()])
    return _pair(y, *pair)


def _pair(y: Array, first: int, second: int) -> Array:
    rows = np.array([first, second])
    return totals(rows, units(y[rows] - y[rows[::-1]]), len(y))
