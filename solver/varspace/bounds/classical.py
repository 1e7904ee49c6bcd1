"""Duals for which the bounds that need no search are good."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.model.problem import Problem

# This runs even after time is up. With more, only the most extreme y are paired with the rest.
_MOST_DIFFERENCES = 50_000_000
_DIFFERENCES_UNDER_NOISE = 200_000  # a steep pair is then mostly noise, and bounds little


def classical_duals(problem: Problem) -> Iterator[Array]:
    """The duals of the classical bounds: the highest point, the steepest pair, and for d = 1 the
    slope changes of the connect-the-dots interpolant."""
    y = problem.y
    reach = problem.parameters.reach(problem.design)
    highest = np.argmax(np.abs(y) / np.where(reach > 0, reach, np.inf))
    yield np.bincount([highest], [np.sign(y[highest])], len(y)).astype(float)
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
    slopes = np.diff(y[rows]) / gaps
    steepest = np.abs(slopes).argmax()
    yield _pair(y, rows[steepest], rows[steepest + 1])
    turns = np.sign(np.diff(slopes, prepend=0.0, append=0.0))
    if problem.free.has_slope:
        turns[[0, -1]] = 0.0
    flow = np.diff(turns) / gaps
    yield np.bincount(rows, np.diff(flow, prepend=0.0, append=0.0), len(y)).astype(float)


def _steepest_pair(problem: Problem) -> Array:
    """With the largest |y_i − y_j| / sup w·(x_i − x_j)."""
    y = problem.y
    order = np.argsort(-np.abs(y - np.median(y)), kind="stable")
    inputs = problem.inputs[order]
    ranked = y[order]
    best = 0.0
    pair = (0, 0)
    most = _MOST_DIFFERENCES if problem.loss.interpolates else _DIFFERENCES_UNDER_NOISE
    for row in range(min(len(y) - 1, max(most // inputs.size, 1))):
        lengths = problem.parameters.weight_support(inputs[row:] - inputs[row])
        steepness = np.abs(ranked[row:] - ranked[row]) / np.where(lengths > 0, lengths, np.inf)
        if steepness.max() > best:
            best = steepness.max()
            pair = (order[row], order[row + steepness.argmax()])
    return _pair(y, *pair)


def _pair(y: Array, first: int, second: int) -> Array:
    side = np.sign(y[first] - y[second])
    return np.bincount([first, second], [side, -side], len(y)).astype(float)
