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


def facets(parameters: ParameterSet) -> tuple[Array, Array]:
    """G and h such that Gθ ≤ h is the hull of a polytope W×B, or else the enclosing box."""
    identity = np.eye(parameters.d + 1)
    low, high = parameters.corners
    if parameters.order != 1:
        return np.vstack([identity, -identity]), np.concatenate([high, -low])
    signs = np.array([(*row, 0.0) for row in itertools.product((1.0, -1.0), repeat=parameters.d)])
    offsets = np.append(np.full(len(signs), parameters.radius), [high[-1], -low[-1]])
    return np.vstack([signs, identity[-1], -identity[-1]]), offsets


def vertex_work(parameters: ParameterSet, points: int) -> int:
    """How many lines `vertices` clips, for a polytope W×B."""
    d = parameters.d
    facet_count = 2**d + 2 if parameters.order == 1 else 2 * (d + 1)
    return math.comb(points + facet_count, d)


def vertices(parameters: ParameterSet, design: Array, tangents: Array | None = None) -> Array:
    """The vertices of a polytope W×B cut by the hyperplanes: an exact dictionary for kinked σ.

    For a round set, those of its enclosing box cut down by `tangents`·θ ≤ 1.
    """
    sides, limits = facets(parameters)
    if tangents is not None:
        sides = np.vstack([sides, tangents])
        limits = np.append(limits, np.ones(len(tangents)))
    count = len(sides)
    planes, offsets = _unit_planes(parameters, sides, limits, design)

    # Every vertex ends the part, inside the polytope, of a line where d planes meet.
    meetings = subsets(len(planes), parameters.d)
    batch = max(1, _ENTRIES_AT_ONCE // count)
    found = []
    for start in range(0, len(meetings), batch):
        chosen = meetings[start : start + batch]
        foot, along = _lines(planes[chosen], offsets[chosen])
        found += _ends_of_lines(foot, along, planes[:count], offsets[:count])

    corners = np.vstack(found)
    rounded = np.round(corners * 2.0**_SAME_VERTEX_BITS) + 0.0
    corners = corners[np.unique(rounded, axis=0, return_index=True)[1]]
    return corners[np.abs(corners).max(axis=1) > NOISE] * parameters.extent


def _unit_planes(
    parameters: ParameterSet, sides: Array, limits: Array, design: Array
) -> tuple[Array, Array]:
    """The unit normals and offsets of the sides, and then of the data, in unit coordinates."""
    rows = design * np.append(np.ones(parameters.d), parameters.has_bias)
    rows = np.unique(rows[rows.any(axis=1)], axis=0) * parameters.extent
    rows /= np.abs(rows).max(axis=1)[:, None]
    planes = np.vstack([sides * parameters.extent, rows])
    lengths = norm(planes, 2)
    return planes / lengths[:, None], np.append(limits, np.zeros(len(rows))) / lengths


def _lines(planes: Array, offsets: Array) -> tuple[Array, Array]:
    """For each set of d planes that meet in a line, its point nearest to 0 and its direction."""
    basis, triangle = np.linalg.qr(planes.transpose(0, 2, 1), mode="complete")
    meet = np.abs(np.einsum("kii->ki", triangle[:, :-1])).min(axis=1) > _PRODUCT_ULPS * EPSILON
    basis = basis[meet]
    lower = triangle[meet, :-1].transpose(0, 2, 1)
    foot = basis[:, :, :-1] @ np.linalg.solve(lower, offsets[meet][:, :, None])
    return foot[..., 0], basis[:, :, -1]


def _ends_of_lines(foot: Array, along: Array, sides: Array, limits: Array) -> list[Array]:
    """Where the lines foot + t·along leave the polytope sides·ξ ≤ limits, in each direction."""
    speed = along @ sides.T
    room = limits - foot @ sides.T
    found = []
    for sign in (1.0, -1.0):
        ahead = sign * speed > _PARALLEL
        distance = np.where(ahead, room / np.where(ahead, sign * speed, 1.0), _FAR).min(axis=1)
        ends = foot + sign * distance[:, None] * along
        found.append(ends[(ends @ sides.T - limits).max(axis=1) <= _OUTSIDE])
    return found


def line_vertices(parameters: ParameterSet, x: Array) -> Array:
    """`vertices` for d = 1, in closed form: the corners, and each knot at a point that W×B has."""
    radius = parameters.radius
    low = parameters.low
    high = parameters.high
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
