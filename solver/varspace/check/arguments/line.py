"""The sweep along the line, in rationals. Chapter 6, docs/mathematics/line.md.

With one input, an atom of depth 2 is σ(w·x + b), and F(w, b) = Σ q_j·σ(w·x_j + b) is to be bounded
in size. The inputs x_j are in rising order. With several outputs q_j and F are vectors, and the
same candidates serve, since a length is convex (Lemma 16.5).
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from flint import fmpq

from varspace.check.core.duality import Dual
from varspace.check.core.exact import rational, rationals, tail_sums
from varspace.check.core.intervals import Array
from varspace.check.core.outputs import root_above, squared_length, times
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import Witness

SCOPE = "one input and a kinked activation at depth 2"


def applies(problem: Problem) -> bool:
    return problem.weights.d == 1 and problem.depth == 2 and problem.sigma.is_kinked


class Tails(NamedTuple):
    """Entry k of each is a sum over the inputs from x_k on."""

    mass: Array  # of q_j
    moment: Array  # of q_j·x_j

    @staticmethod
    def of(x: Array, dual: Array) -> "Tails":
        return Tails(tail_sums(dual), tail_sums(times(x, dual)))


class _Point(NamedTuple):
    w: fmpq  # never 0
    b: fmpq


def height(problem: Problem, dual: Dual, witness: Witness) -> float:
    """The largest |F| at the candidates of Lemma 6.1."""
    x = rationals(problem.inputs[:, 0])
    tails = Tails.of(x, dual.exact)
    left = rational(problem.sigma.left)
    values = (_value(point, x, tails, left) for point in _candidates(problem.weights, x))
    return root_above(max(map(squared_length, values)))


def _candidates(weights: WeightSet, x: Array) -> Iterator[_Point]:
    """Points of W×B, among which |F| is largest (Lemma 6.1).

    F is linear between the lines b = −w·x_j, on which a knot meets an input. So on the rectangle
    [−R, R]×B it is largest in size at a corner, or at an end of such a line's stretch within the
    rectangle. As F is homogeneous, only the end that is farthest from 0 on each ray counts. The
    sphere has only the rectangle's two sides w = ±R, and the joint ball lies in the rectangle.
    """
    radius = rational(weights.radius)
    lowest = rational(weights.outer_biases.low)
    highest = rational(weights.outer_biases.high)
    for w in (radius, -radius):
        yield _Point(w, lowest)
        yield _Point(w, highest)
        for b in -w * x:
            if lowest <= b <= highest:
                yield _Point(w, b)
            elif not weights.is_sphere:
                # The ray through (w, b) may leave the rectangle sooner, through an end of B.
                end = lowest if b < lowest else highest
                if 0 < end * b < b * b:
                    yield _Point(w * end / b, end)


def _value(point: _Point, x: Array, tails: Tails, left: fmpq) -> Any:
    """F at this point, from two tails (Lemma 6.2).

    σ(t) is β·t + (1 − β)·ReLU(t). The sum of q_j·(w·x_j + b) over the inputs right of the knot −b/w
    is w·moment + b·mass. Those are the positive terms if w > 0, and otherwise the others are.
    """
    first_beyond = bisect_right(x, -point.b / point.w)
    whole = point.w * tails.moment[0] + point.b * tails.mass[0]
    beyond = point.w * tails.moment[first_beyond] + point.b * tails.mass[first_beyond]
    positive_terms = beyond if point.w > 0 else whole - beyond
    return left * whole + (1 - left) * positive_terms
