"""For d = 1: the points that settle uniqueness, and those that draw the band."""

import itertools
from collections.abc import Callable

import numpy as np

from varspace.common.checks import Array
from varspace.model.problem import Problem

RangeAt = Callable[[float], tuple[float, float]]

_HALVINGS = 5  # of a stretch where an edge of the band is curved
_ALONG_A_CURVE = 65  # points, between which chords look smooth
_UNSEEN = 1e-3  # a bend this small, as a share of the band's width, is not drawn
_SAME_CORNER = 1e-9  # of the interval
_SLOPE_STEP = 2.0**-10  # of a stretch, for the slopes of an edge at its ends


def breaks(problem: Problem, start: float, end: float) -> Array:
    """The ends of the interval, and the knots of the exact dictionary between them."""
    box = problem.parameters
    corners = np.array([box.low, box.high]) / box.radius
    knots = np.concatenate([problem.inputs[:, 0], corners, -corners, [start, end]]) + 0.0
    return np.unique(knots[(start <= knots) & (knots <= end)])


def probes(knots: Array) -> Array:
    """Minimisers that agree here agree everywhere between the first knot and the last.

    Weight on a neuron between two knots can be spread onto them, which changes f at the midpoint.
    So if no midpoint can change, every minimiser is straight between knots.
    """
    return np.union1d(knots, (knots[:-1] + knots[1:]) / 2)


def for_polynomials(knots: Array, degree: int) -> Array:
    """Further points for a free part of this degree: enough in the widest stretch to settle it,
    since minimisers differ there by such a polynomial, and enough everywhere to draw its curve."""
    if degree < 2 or len(knots) < 2:
        return np.zeros(0)
    widest = np.diff(knots).argmax()
    settling = np.linspace(knots[widest], knots[widest + 1], degree + 1)
    return np.union1d(settling, np.linspace(knots[0], knots[-1], _ALONG_A_CURVE))


def outline(knots: Array, range_at: RangeAt, closed: float) -> Array:
    """The probes, and the band's corners wherever it is wider than `closed`."""
    points = list(probes(knots))
    for start, end in itertools.pairwise(knots):
        low, high = range_at((start + end) / 2)
        if closed < high - low < np.inf:
            for side in (0, 1):
                points += _bends(start, end, range_at, side, _UNSEEN * (high - low), _HALVINGS)
    drawn = np.unique(points)
    # The two edges may find one corner twice, a rounding error apart.
    is_new = np.diff(drawn, prepend=-np.inf) > _SAME_CORNER * np.ptp(knots)
    return np.union1d(drawn[is_new], knots)


def _bends(
    start: float, end: float, range_at: RangeAt, side: int, unseen: float, halvings: int
) -> list[float]:
    """Where one edge of the band bends between two knots: at the point where its tangents from
    both ends meet, if it passes through that, and otherwise wherever halving finds."""

    def edge(share: float) -> float:
        return range_at(start + share * (end - start))[side]

    def is_straight(first: float, last: float) -> bool:
        return abs(edge((first + last) / 2) - (edge(first) + edge(last)) / 2) <= unseen / 4

    if is_straight(0.0, 1.0):
        return []
    step = _SLOPE_STEP
    middle = (start + end) / 2
    leaving = (edge(step) - edge(0.0)) / step
    arriving = (edge(1.0) - edge(1 - step)) / step
    if leaving != arriving:
        meet = (edge(1.0) - edge(0.0) - arriving) / (leaving - arriving)
        if 0 < meet < 1 and abs(edge(meet) - edge(0.0) - leaving * meet) <= unseen:
            return [start + meet * (end - start)]
    halves = [(start, middle), (middle, end)] if halvings else []
    return [middle, *(x for h in halves for x in _bends(*h, range_at, side, unseen, halvings - 1))]
