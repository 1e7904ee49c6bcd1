"""The proof by patterns, for a kinked σ at depth 3. Chapter 10, docs/mathematics/patterns.md.

An atom is σ(u), where u is a mixture of the first layer's neurons σ(A·ξ). Finitely many of those,
at the vertices of a subdivided polytope, bound every linear function of u. And ±p·σ(u) is at most
one of finitely many linear functions, one for each pattern of signs.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import binary_digits, is_high_at_corners
from varspace.check.core.errors import require
from varspace.check.core.exact import as_interval, balls, rational_matrix, rationals
from varspace.check.core.intervals import Array, Interval, Range
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

_MOST_INPUTS = 4
_MOST_NORMALS = 1000
_MOST_TERMS = 64

SCOPE = f"a kinked activation at depth 3, and at most {_MOST_INPUTS} inputs"


def applies(problem: Problem) -> bool:
    return problem.depth == 3 and problem.sigma.is_kinked and problem.weights.d <= _MOST_INPUTS


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    require(len(terms.dual) <= _MOST_TERMS, "it has too many patterns")
    left = problem.sigma.left
    neurons = _neurons_at_vertices(problem, terms, witness)
    for_plus = _by_patterns(left, terms.dual, neurons, witness, "plus")
    for_minus = _by_patterns(left, -terms.dual, neurons, witness, "minus")
    return max(for_plus, for_minus)


def _by_patterns(left: float, dual: Array, neurons: Interval, witness: Witness, name: str) -> float:
    """p·σ(u) is at most the largest |g·neuron| over the patterns and the vertices (Lemma 10.4).

    Write p_j·σ(u_j) = p_j·(β·u_j + (1 − β)·ReLU(u_j)). If the term is convex, ReLU(u_j) is α_j·u_j,
    where α_j is 1 or 0 by the pattern of u's signs. If it is concave, any α_j in [0, 1] makes it no
    smaller. So p·σ(u) ≤ g·u, with g_j = p_j·(β + (1 − β)·α_j), and Lemma 10.3 bounds g·u.
    """
    is_convex = np.sign(dual) * np.sign(1 - left) > 0
    convex_terms = int(is_convex.sum())
    of_concave = witness.floats(name, 2**convex_terms, len(dual) - convex_terms)
    vertex_count = neurons.middle.shape[1]
    highest = 0.0
    for batch in witness.batches(len(of_concave), vertex_count // 8):
        patterns = np.arange(batch.start, batch.stop)
        alphas = np.empty((len(patterns), len(dual)))
        alphas[:, is_convex] = binary_digits(patterns, convex_terms)
        alphas[:, ~is_convex] = np.clip(of_concave[batch], 0, 1)
        g = ((Interval(1) - left) * alphas + left) * dual
        highest = max(highest, float((g @ neurons).norm(np.inf).max()))
    return highest


def _neurons_at_vertices(problem: Problem, terms: Terms, witness: Witness) -> Interval:
    """Columns σ(A·ξ) such that no input u of the last layer has a larger |g·u| (Lemma 10.3).

    The planes A_j·ξ = 0 cut a polytope around Θ into cells. On each cell g·σ(A·ξ) is linear, so it
    is largest in size at a vertex. A mixture of neurons gives no more than the best of them.
    """
    weights = problem.weights
    count = len(terms.inputs)
    inputs_and_one = np.column_stack([problem.inputs[terms.inputs], np.ones(count)])
    exact_design = rationals(inputs_and_one) * rationals(weights.extent)
    kinks = np.column_stack([exact_design, rationals(np.zeros(count))])
    facets = _facets(weights, witness)
    points = np.vstack([vertices(box, facets, kinks, witness) for box in _boxes(weights)])

    t = problem.design[terms.inputs] @ as_interval(balls(points)).T
    left = problem.sigma.left
    return t * left + t.relu() * (Interval(1) - left)


def _boxes(weights: WeightSet) -> list[Range]:
    """Together they hold Θ. The sphere with one input is two segments."""
    box = weights.box
    if weights.is_sphere and weights.d == 1:
        return [Range(np.array([w, box.low[1]]), np.array([w, box.high[1]])) for w in (-1.0, 1.0)]
    return [box]


def _facets(weights: WeightSet, witness: Witness) -> Array:
    """The planes n·ξ = support(n). Θ lies on their lower side, whichever n (Lemma 10.1)."""
    normals = witness.floats("normals", ANY, weights.d + 1)
    require(len(normals) <= _MOST_NORMALS, "it has too many planes")
    supports = weights.support(Interval(normals))
    require(np.isfinite(supports).all(), "its normals overflow")
    return rationals(np.column_stack([normals, -supports]))


class _Vertices(NamedTuple):
    """All vertices of the cells that the planes so far have made."""

    points: Array  # rows (ξ, 1) of rationals
    lies_on: Array  # for each point and each plane so far, whether the point lies on it

    def take(self, is_kept: Array) -> "_Vertices":
        return _Vertices(self.points[is_kept], self.lies_on[is_kept])


_MeetInALine = Callable[[tuple[int, ...]], bool]


def vertices(box: Range, facets: Array, kinks: Array, witness: Witness) -> Array:
    """Of the cells of a box that is clipped by the facets and then divided by the kinks.

    A plane is a row (n, c) of rationals, and stands for n·ξ + c = 0. A facet keeps n·ξ + c ≤ 0.
    """
    axes = len(box.low)
    normals_of_sides = np.vstack([np.eye(axes), np.eye(axes)])
    sides = rationals(np.column_stack([normals_of_sides, -np.append(box.low, box.high)]))
    planes = np.vstack([sides, facets, kinks])

    @cache
    def meet_in_a_line(numbers: tuple[int, ...]) -> bool:
        return rational_matrix(planes[list(numbers), :-1]).rank() == axes - 1

    corners = np.unique(np.where(is_high_at_corners(axes), box.high, box.low), axis=0)
    points = rationals(np.column_stack([corners, np.ones(len(corners))]))
    found = _Vertices(points, lies_on=points @ sides.T == 0)
    for plane in facets:
        found = _with_plane(found, plane, meet_in_a_line, witness, clips=True)
    for plane in kinks:
        found = _with_plane(found, plane, meet_in_a_line, witness, clips=False)
    return found.points[:, :-1]


def _with_plane(
    old: _Vertices, plane: Array, meet_in_a_line: _MeetInALine, witness: Witness, clips: bool
) -> _Vertices:
    """The vertices once this plane is added (Lemma 10.2).

    A new vertex is where the plane crosses an edge. It lies on just those old planes that hold both
    ends of the edge. A pair of old vertices on one line need not be the ends of an edge, but then
    its crossing is that of an edge on the same line, or an old vertex.
    """
    values = old.points @ plane
    crossings = {}
    for i, j in _pairs_across(old, values, witness):
        shared = old.lies_on[i] & old.lies_on[j]
        if meet_in_a_line(tuple(np.flatnonzero(shared).tolist())):
            step = (old.points[j] - old.points[i]) / (1 - values[j] / values[i])
            crossings[tuple(old.points[i] + step)] = np.append(shared, True)
    for point in old.points[values == 0]:
        crossings.pop(tuple(point), None)

    kept = _Vertices(old.points, np.column_stack([old.lies_on, values == 0]))
    if clips:
        kept = kept.take(values <= 0)
    points = np.vstack([kept.points, *crossings.keys()])
    lies_on = np.vstack([kept.lies_on, *crossings.values()])
    return _Vertices(points, lies_on)


def _pairs_across(old: _Vertices, values: Array, witness: Witness) -> Iterator[tuple[int, int]]:
    """The pairs of vertices on opposite sides of a plane that share enough planes for a line."""
    planes_for_a_line = old.points.shape[1] - 2
    below = np.flatnonzero(values < 0)
    above = np.flatnonzero(values > 0)
    planes_of_above = old.lies_on[above].T.astype(np.float32)  # which counts this far exactly
    for batch in witness.batches(len(below), len(above) // 64):
        shared_planes = old.lies_on[below[batch]] @ planes_of_above
        i, j = np.nonzero(shared_planes >= planes_for_a_line)
        yield from zip(below[batch][i], above[j], strict=True)
