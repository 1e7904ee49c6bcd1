"""The neurons at the vertices of a subdivided polytope. Chapter 10, docs/mathematics/rules.md."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import is_high_at_corners
from varspace.check.core.errors import require
from varspace.check.core.exact import as_interval, balls, rational_matrix, rationals
from varspace.check.core.intervals import Array, Interval, Range
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

_MOST_INPUTS = 4
_MOST_NORMALS = 1000
_MOST_VERTICES = 2**21


def neurons_at_vertices(problem: Problem, terms: Terms, witness: Witness) -> Interval:
    """Columns σ(A·ξ) of which every neuron of the first layer is a mixture (Lemma 10.6).

    The planes A_j·ξ = 0 cut a polytope around Θ into cells, and on each cell σ(A·ξ) is linear.
    """
    weights = problem.weights
    require(weights.d <= _MOST_INPUTS, f"its vertices need at most {_MOST_INPUTS} inputs")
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
    """The planes n·ξ = support(n). Θ lies on their lower side, whichever n (Lemma 10.4)."""
    normals = witness.floats("normals", ANY, weights.d + 1)
    require(len(normals) <= _MOST_NORMALS, "it has too many planes")
    supports = weights.support(Interval(normals))
    require(np.isfinite(supports).all(), "its normals overflow")
    return rationals(np.column_stack([normals, -supports]))


class _Skeleton(NamedTuple):
    """All vertices and edges of the cells that the planes so far have made."""

    points: Array  # rows (ξ, 1) of rationals
    sides: Array  # for each point and each plane so far, the sign of the plane's value there
    edges: Array  # pairs of points


_MeetInALine = Callable[[tuple[int, ...]], bool]


def vertices(box: Range, facets: Array, kinks: Array, witness: Witness) -> Array:
    """Of the cells of a box that is clipped by the facets and then divided by the kinks.

    A plane is a row (n, c) of rationals, and stands for n·ξ + c = 0. A facet keeps n·ξ + c ≤ 0.
    """
    axes = len(box.low)
    normals_of_walls = np.vstack([np.eye(axes), np.eye(axes)])
    walls = rationals(np.column_stack([normals_of_walls, -np.append(box.low, box.high)]))
    planes = np.vstack([walls, facets, kinks])

    @cache
    def meet_in_a_line(numbers: tuple[int, ...]) -> bool:
        return rational_matrix(planes[list(numbers), :-1]).rank() == axes - 1

    corners = np.unique(np.where(is_high_at_corners(axes), box.high, box.low), axis=0)
    points = rationals(np.column_stack([corners, np.ones(len(corners))]))
    sides = _signs(points @ walls.T)
    skeleton = _Skeleton(points, sides, _edges_among(sides, axes, meet_in_a_line, witness))
    for plane in facets:
        skeleton = _clipped(_with_plane(skeleton, plane, meet_in_a_line, witness))
    for plane in kinks:
        skeleton = _with_plane(skeleton, plane, meet_in_a_line, witness)
    return skeleton.points[:, :-1]


def _signs(values: Array) -> Array:
    return (values > 0).astype(np.int8) - (values < 0)


def _with_plane(
    old: _Skeleton, plane: Array, meet_in_a_line: _MeetInALine, witness: Witness
) -> _Skeleton:
    """The vertices and edges once this plane is added (Lemma 10.5).

    The new vertices are where it crosses an edge. No old plane separates the ends of an edge, so a
    crossing lies on the side of each on which either end lies. The new edges are the halves of the
    crossed ones, and those within the plane.
    """
    witness.tick()
    values = old.points @ plane
    signs = _signs(values)
    of_ends = signs[old.edges]
    is_crossed = of_ends.prod(axis=1) < 0
    first, second = old.edges[is_crossed].T
    shares = values[first] / (values[first] - values[second])
    crossings = old.points[first] + shares[:, None] * (old.points[second] - old.points[first])
    points = np.vstack([old.points, crossings])
    require(len(points) <= _MOST_VERTICES, "it has too many vertices")

    signs = np.pad(signs, (0, len(crossings)))
    old_sides = np.vstack([old.sides, np.sign(old.sides[first] + old.sides[second])])
    sides = np.column_stack([old_sides, signs])

    new = np.arange(len(old.points), len(points))
    halves = np.column_stack([np.append(first, second), np.tile(new, 2)])
    on_plane = np.flatnonzero(signs == 0)
    within = on_plane[_edges_among(sides[on_plane], len(plane) - 1, meet_in_a_line, witness)]
    untouched = old.edges[~is_crossed & of_ends.any(axis=1)]
    return _Skeleton(points, sides, np.vstack([untouched, halves, within]))


def _clipped(skeleton: _Skeleton) -> _Skeleton:
    """Without what lies beyond the last plane."""
    is_kept = skeleton.sides[:, -1] <= 0
    numbers = np.cumsum(is_kept) - 1
    edges = numbers[skeleton.edges[is_kept[skeleton.edges].all(axis=1)]]
    return _Skeleton(skeleton.points[is_kept], skeleton.sides[is_kept], edges)


def _edges_among(sides: Array, axes: int, meet_in_a_line: _MeetInALine, witness: Witness) -> Array:
    """The pairs of vertices that no plane separates, and whose shared planes meet in a line."""
    lies_on = (sides == 0).astype(np.float32)  # which counts this far exactly
    edges = []
    for batch in witness.batches(len(sides), len(sides) // 8):
        first, second = np.nonzero(lies_on[batch] @ lies_on.T >= axes - 1)
        pairs = np.column_stack([first + batch.start, second])[first + batch.start < second]
        is_separated = (sides[pairs[:, 0]] * sides[pairs[:, 1]] < 0).any(axis=1)
        for i, j in pairs[~is_separated].tolist():
            if meet_in_a_line(tuple(np.flatnonzero(lies_on[i] * lies_on[j]).tolist())):
                edges.append((i, j))
    return np.array(edges, int).reshape(-1, 2)
