"""The connect-the-dots interpolant, whose slope changes are all that the programme needs."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.model.outputs import lengths, times
from varspace.model.problem import Problem

_CHORD_ULPS = 4  # a point this near its chord is on it
_STRAIGHT = 0.01  # but never beyond this share of the feasibility tolerance
_ROUNDS = 12  # after these, all the points of a chord that still misses one are kept


@dataclass(frozen=True)
class Polyline:
    x: Array  # distinct and increasing, as the first layer sees it
    y: Array
    rows: Indices  # a row of the problem for each x
    first_slope: float
    changes: Array  # of slope, at each x; 0 at the ends, and where it is only rounding


def polyline(problem: Problem) -> Polyline:
    x, rows = np.unique(problem.inputs[:, 0] + 0.0, return_index=True)
    y = problem.y[rows]
    return through(x, y, rows, bending_points(problem, x, y))


def through(x: Array, y: Array, rows: Indices, bends: Indices) -> Polyline:
    """The one that bends only at these points, which include the ends."""
    changes = np.zeros(len(x))
    if len(x) == 1:
        return Polyline(x, y, rows, 0.0, changes)
    slopes = np.diff(y[bends]) / np.diff(x[bends])
    changes[bends[1:-1]] = np.diff(slopes)
    return Polyline(x, y, rows, float(slopes[0]), changes)


def bending_points(problem: Problem, x: Array, y: Array) -> Indices:
    """The ends, and enough points between that every other lies on its chord up to rounding."""
    most = _STRAIGHT * problem.feasibility_tolerance

    def excess(points: Indices, before: Indices, after: Indices) -> Array:
        slope = ((y[after] - y[before]).T / (x[after] - x[before])).T
        off = lengths(y[points] - y[before] - times(x[points] - x[before], slope))
        reach = np.maximum(np.abs(x[before]), np.abs(x[after]))
        height = np.maximum(lengths(y[before]), lengths(y[after]))
        return off - np.minimum(_CHORD_ULPS * EPSILON * (height + lengths(slope) * reach), most)

    inner = np.arange(1, len(x) - 1)
    kept = np.ones(len(x), bool)
    kept[inner] = excess(inner, inner - 1, inner + 1) > 0
    # Changes that are each only rounding can add up to a real bend, so chords are checked too.
    for attempt in range(_ROUNDS + 1):
        bends = np.flatnonzero(kept)
        others = np.flatnonzero(~kept)
        chord = np.cumsum(kept)[others]
        off = excess(others, bends[chord - 1], bends[chord])
        if not (off > 0).any():
            break
        worst = np.zeros(len(bends))
        np.maximum.at(worst, chord, off)
        kept[others] = (worst[chord] > 0) & ((off == worst[chord]) | (attempt == _ROUNDS))
    return np.flatnonzero(kept)
