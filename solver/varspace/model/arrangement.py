"""The arrangement of the hyperplanes w·x_i + b = 0, on whose cells a kinked neuron is linear."""

import itertools
import math

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON, NOISE
from varspace.model.weights import ParameterSet
from varspace.model.weights.norms import norm

_ENTRIES_AT_ONCE = 2**21
_PRODUCT_ULPS = 4  # planes whose triangular factor has a smaller entry do not meet in a line
# Vertices are computed in the unit cube, from planes with unit normals.
_PARALLEL = NOISE
_OUTSIDE = 100 * NOISE  # a point further beyond a facet is no vertex
_FAR = 1e3  # beyond the cube
_SAME_VERTEX_BITS = 48


def subsets(count: int, size: int) -> Indices:
    flat = itertools.chain.from_iterable(itertools.combinations(range(count), size))
    return np.fromiter(flat, np.intp).reshape(math.comb(count, size), size)


def subset_masks(numbers: np.ndarray, count: int) -> Mask:
    """The subsets of `count` things whose bits are these numbers."""
    return (numbers[:, None] >> np.arange(count) & 1).astype(bool)


def vertex_work(parameters: ParameterSet, points: int) -> int:
    """How many lines `vertices` clips, for a polytope W×B."""
    return math.comb(points + parameters.facet_count, parameters.d)


def vertices(parameters: ParameterSet, design: Array, tangents: Array | None = None) -> Array:
    """The vertices of a polytope W×B cut by the hyperplanes: an exact dictionary for kinked σ.

    For a round set, those of its enclosing box cut down by `tangents`·θ ≤ 1.
    """
    extent = parameters.extent
    facets, limits = parameters.facets()
    if tangents is not None:
        facets, limits = np.vstack([facets, tangents]), np.append(limits, np.ones(len(tangents)))
    rows = design * np.append(np.ones(parameters.d), parameters.has_bias)
    planes = np.vstack([facets, np.unique(rows[rows.any(axis=1)], axis=0)]) * extent
    planes /= np.append(np.ones(len(facets)), np.abs(planes[len(facets) :]).max(axis=1))[:, None]
    offsets = np.append(limits, np.zeros(len(planes) - len(limits)))
    lengths = norm(planes, 2)
    planes, offsets = planes / lengths[:, None], offsets / lengths
    facets, limits = planes[: len(facets)], offsets[: len(facets)]
    # Every vertex ends the part, inside the polytope, of a line where d planes meet.
    meetings, found = subsets(len(planes), parameters.d), []
    batch = max(1, _ENTRIES_AT_ONCE // len(facets))
    for start in range(0, len(meetings), batch):
        chosen = meetings[start : start + batch]
        basis, triangle = np.linalg.qr(planes[chosen].transpose(0, 2, 1), mode="complete")
        meet = np.abs(np.einsum("kii->ki", triangle[:, :-1])).min(axis=1) > _PRODUCT_ULPS * EPSILON
        basis, lower = basis[meet], triangle[meet, :-1].transpose(0, 2, 1)
        foot = (basis[:, :, :-1] @ np.linalg.solve(lower, offsets[chosen[meet]][:, :, None]))[
            ..., 0
        ]
        along = basis[:, :, -1]
        speed, room = along @ facets.T, limits - foot @ facets.T
        for sign in (1.0, -1.0):
            ahead = sign * speed > _PARALLEL
            distance = np.where(ahead, room / np.where(ahead, sign * speed, 1.0), _FAR).min(axis=1)
            ends = foot + sign * distance[:, None] * along
            found.append(ends[(ends @ facets.T - limits).max(axis=1) <= _OUTSIDE])
    corners = np.vstack(found)
    corners = corners[
        np.unique(np.round(corners * 2.0**_SAME_VERTEX_BITS) + 0.0, axis=0, return_index=True)[1]
    ]
    return corners[np.abs(corners).max(axis=1) > NOISE] * extent


def line_vertices(parameters: ParameterSet, x: Array) -> Array:
    """`vertices` for d = 1, in closed form: the corners, and each knot at a point that W×B has."""
    radius, low, high = parameters.radius, parameters.low, parameters.high
    knots = radius * np.column_stack([np.ones(len(x)), -x])
    knots = np.vstack([knots, -knots])
    gauge = parameters.gauge(knots)
    corners = [(w, b) for w in (radius, -radius) for b in (low, high)]
    inside = np.isfinite(gauge)
    knots = np.clip(knots[inside] / gauge[inside, None], *parameters.corners)
    return np.unique(np.vstack([knots, corners]) + 0.0, axis=0)


def exact_dictionary(parameters: ParameterSet, design: Array) -> Array:
    """Rows θ whose kinked atoms have all of K_2 as their absolute convex hull; W×B a polytope."""
    if parameters.d == 1:
        return line_vertices(parameters, design[:, 0])
    return vertices(parameters, design)
