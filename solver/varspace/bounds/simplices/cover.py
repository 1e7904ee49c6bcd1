"""A bound on ‖Pᵀa‖₂ over the cone of a simplex, and the best place to cut that simplex.

docs/mathematics/several-outputs.md gives the argument. Each function works on many simplices at
once. An array of `corners` has an axis for the simplex, one for its corners, and one for the
coordinates ξ = θ/extent. Every simplex lies in one orthant.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import merged_rows
from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON, TERM_ULPS, TINY
from varspace.model.outputs import lengths
from varspace.model.problem import Problem

_ENTRIES_AT_ONCE = 2**16  # in each array, so that a few of them fit into the cache
_SECONDS_PER_BATCH = 5e-4
_SECONDS_PER_EDGE = 4.5e-7
_FEWEST_EDGES = 8  # a smaller simplex takes no less time
_SECONDS_PER_ENTRY = 1.5e-8
_ULPS_PER_STEP = 4  # the checker's rounding and ours
_UNDERFLOWING = 1e-150  # more than a length whose squares vanish
_TELLING_SHARE = 0.25  # of a bound's excess, which the errors along the edges should explain


class Examined(NamedTuple):
    """Each simplex has an entry or a row in each array."""

    bounds: Array  # on the height of the atoms in its cone
    planes: Array  # the n of that bound
    heights: Array  # of the atom at each corner
    floors: Array  # below which no cuts can bring the bound, as rounding is allowed for


class Cuts(NamedTuple):
    """For each simplex, the point (1 − share)·corner a + share·corner b."""

    edges: Indices  # which of the pairs a < b, in lexicographic order
    shares: Array


class SimplexCover:
    """Pᵀa = `unit`·Σ P_j·σ(A_j·ξ), with a term for each distinct input. B = {0} has no coordinate.

    It covers the convex hull of 0 and W×B.
    """

    def __init__(self, problem: Problem, dual: Array) -> None:
        self.problem = problem
        self.dual = dual
        self.width = problem.d + problem.parameters.has_bias
        self._set = problem.parameters.in_unit_coordinates()
        self._starts, self._ends = np.triu_indices(self.width, 1)

        design, self._terms = merged_rows(problem, dual)
        points = (design * problem.parameters.extent)[:, : self.width]
        self.unit = math.ldexp(1.0, math.frexp(np.abs(points).max(initial=0.0))[1])
        self._points = points / self.unit
        left, right = problem.sigma.at_zero
        self._linear = left * self._points.T @ self._terms
        self._bends = (right - left) * self._terms
        self._bend_sizes = lengths(self._bends)
        self._sizes = (abs(left) + abs(right - left)) * lengths(self._terms) @ np.abs(self._points)

        self._entries = self.width * (len(points) + self.width + dual.shape[1])
        self.batch = 1 + _ENTRIES_AT_ONCE // self._entries
        """How many simplices to take at once."""

    def seconds(self, count: float) -> float:
        """Nominal ones, to examine and cut so many simplices."""
        of_edges = _SECONDS_PER_EDGE * max(len(self._starts), _FEWEST_EDGES)
        of_batches = _SECONDS_PER_BATCH * math.ceil(count / self.batch)
        return of_batches + count * (of_edges + _SECONDS_PER_ENTRY * self._entries)

    def roots(self) -> Array:
        """The orthants that W×B needs, each as the simplex of its unit vectors."""
        signs = [[-1.0, 1.0]] * self.problem.d
        if self._set.has_bias:
            ends = {-1.0: self._set.low, 1.0: self._set.high}
            signs.append([sign for sign, end in ends.items() if sign * end > 0])
        return np.array([np.diag(each) for each in product(*signs)])

    def examine(self, corners: Array, depths: Array) -> Examined:
        """On the cone, ‖Pᵀa‖₂ is at most the linear function with the values f at the corners. So
        the height is at most the largest f/(n·corner), for any plane n below the gauge."""
        t = self._inputs(corners)
        above = np.maximum(t, 0.0)
        linear = corners @ self._linear
        attained = _lengths(linear + self._sum_of_bends(above))

        # On the cone, ReLU lies between α·t and the linear function that is `above` at the corners.
        highest = above.max(axis=0)
        alphas = highest / (highest - np.minimum(t.min(axis=0), 0.0) + TINY)
        radii = (above - alphas * t) / 2
        values = _lengths(linear + self._sum_of_bends(above - radii)) + (radii @ self._bend_sizes).T

        rounding = self._rounding(corners, depths)
        gauges = self._gauges(corners)
        bounds, planes = self._under_best_plane(corners, gauges, values + rounding)
        floors = ((attained + rounding) / gauges).max(axis=1)
        return Examined(
            self.unit * bounds, planes, self.unit * attained / gauges, self.unit * floors
        )

    def _inputs(self, corners: Array) -> Array:
        """The A_j·ξ by corner, simplex and term. NumPy compares fastest along the first axis."""
        flat = corners.swapaxes(0, 1).reshape(-1, self.width)
        return (flat @ self._points.T).reshape(self.width, len(corners), -1)

    def _sum_of_bends(self, factors: Array) -> Array:
        """By simplex, corner and output, from factors in the order of `_inputs`."""
        return (factors @ self._bends).swapaxes(0, 1)

    def _rounding(self, corners: Array, depths: Array) -> Array:
        """Nothing cancels within an orthant, so each cut moves a corner by an ulp, relatively. The
        other roundings are those of sums over coordinates, terms and outputs."""
        steps = depths[:, None] + self.width + sum(self._terms.shape)
        ulps = _ULPS_PER_STEP * steps + TERM_ULPS
        return ulps * EPSILON * (np.abs(corners) @ self._sizes) + _UNDERFLOWING

    def _padded(self, xi: Array) -> Array:
        if self._set.has_bias:
            return xi
        return np.concatenate([xi, np.zeros_like(xi[..., :1])], axis=-1)

    def _gauges(self, xi: Array) -> Array:
        return np.max(self._set.gauges(self._padded(xi)), axis=0)

    def _normals(self, xi: Array) -> Array:
        """Planes below the gauge, along a new first axis. One of them touches it at ξ."""
        return np.array(self._set.normals(self._padded(xi)))[..., : self.width]

    def _under_best_plane(
        self, corners: Array, gauges: Array, values: Array
    ) -> tuple[Array, Array]:
        """The least bounds from the normals at the centres, and the planes that give them.

        The mean of the normals serves a simplex that reaches from the side of W×B to its top.
        """
        normals = self._normals((corners / gauges[..., None]).mean(axis=1))
        normals = np.concatenate([normals, normals.mean(axis=0, keepdims=True)])
        levels = np.einsum("skx,psx->psk", corners, normals)
        ratios = np.divide(values, levels, out=np.full_like(levels, np.inf), where=levels > EPSILON)
        bounds = ratios.max(axis=2)
        return bounds.min(axis=0), normals[bounds.argmin(axis=0), np.arange(len(corners))]

    def cuts(self, corners: Array, examined: Examined) -> Cuts:
        """Through the edge along which the bound errs most, at the kink that adds most to that.

        The gauge counts as one more kink, where its tangents at the two ends meet. If the edges do
        not explain the bound's excess, the longest one is halved. No cut depends on the goal, so
        the tree for a higher goal is a part of this one.
        """
        each = np.arange(len(corners))
        seen = examined.heights.max(axis=1) / self.unit
        t = self._inputs(corners)
        at_start, at_end = self._gauge_as_a_kink(corners)
        of_gauge = seen * _chord_errors(at_start, at_end)
        of_terms = _chord_errors(t[self._starts], t[self._ends])
        errors = of_terms @ self._bend_sizes + of_gauge
        edges = errors.argmax(axis=0)

        starts = np.column_stack([t[self._starts[edges], each], at_start[edges, each]])
        ends = np.column_stack([t[self._ends[edges], each], at_end[edges, each]])
        along = np.column_stack([of_terms[edges, each] * self._bend_sizes, of_gauge[edges, each]])
        worst = along.argmax(axis=1)
        before = np.abs(starts[each, worst])
        shares = before / (before + np.abs(ends[each, worst]) + TINY)

        excess = (examined.bounds / self.unit - seen) * self._gauges(corners).min(axis=1)
        is_explained = errors.sum(axis=0) > _TELLING_SHARE * np.abs(excess)
        longest = _lengths(corners[:, self._starts] - corners[:, self._ends]).argmax(axis=1)
        return Cuts(np.where(is_explained, edges, longest), np.where(is_explained, shares, 0.5))

    def _gauge_as_a_kink(self, corners: Array) -> tuple[Array, Array]:
        """The difference of the tangents at the edge's ends, at each end, by edge and simplex."""
        normals = self._normals(corners)
        touching = (normals * corners).sum(axis=-1).argmax(axis=0)
        tangents = np.take_along_axis(normals, touching[None, ..., None], axis=0)[0]
        differences = tangents[:, self._starts] - tangents[:, self._ends]
        at_start = (differences * corners[:, self._starts]).sum(axis=-1)
        at_end = (differences * corners[:, self._ends]).sum(axis=-1)
        return at_start.T, at_end.T

    def halves(self, corners: Array, cuts: Cuts) -> Array:
        """For each simplex, the half that keeps corner a and then the one that keeps corner b."""
        each = np.arange(len(corners))
        a = self._starts[cuts.edges]
        b = self._ends[cuts.edges]
        shares = cuts.shares[:, None]
        points = (1 - shares) * corners[each, a] + shares * corners[each, b]
        halves = np.repeat(corners, 2, axis=0)
        halves[2 * each, b] = points
        halves[2 * each + 1, a] = points
        return halves

    def weights(self, xi: Array) -> Array:
        """Rows θ on the boundary of W×B."""
        parameters = self.problem.parameters
        return parameters.to_boundary(self._padded(xi) * parameters.extent)[0]


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...t,...t->...", vectors, vectors))


def _chord_errors(start: Array, end: Array) -> Array:
    """How far ReLU(t) falls below its chord, as t runs from start to end."""
    return np.maximum(-start * end, 0.0) / (np.abs(start - end) + TINY)
