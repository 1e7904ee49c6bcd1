"""The arrangement of the hyperplanes w·x_i + b = 0, on whose cells a kinked neuron is linear."""

import itertools
import math
import random

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON, NOISE, TINY
from varspace.model.weights import ParameterSet

_BITS, _JITTER_BITS = 120, 56
_ENTRIES_AT_ONCE = 2**21
_SPARE_PATTERNS = 8  # listing all subsets may give this many times more than there are cells
_PRODUCT_ULPS = 4  # per term of a product of rounded rows; within that, integers decide the sign
# Vertices are computed in the unit cube, from planes with unit normals.
_PARALLEL = NOISE
_OUTSIDE = 100 * NOISE  # a point further beyond a facet is no vertex
_FAR = 1e3  # beyond the cube
_SAME_VERTEX_BITS = 48


def subsets(count: int, size: int) -> Indices:
    flat = itertools.chain.from_iterable(itertools.combinations(range(count), size))
    return np.fromiter(flat, np.intp).reshape(math.comb(count, size), size)


def _cofactors(rows: np.ndarray) -> np.ndarray:
    """For stacks of n − 1 rows in n dimensions, a vector orthogonal to them. Exact on integers."""
    n = rows.shape[-1]
    minors: dict[tuple[int, ...], np.ndarray] = {(): np.ones(len(rows), rows.dtype)}
    for k in range(n - 1):
        minors = {
            columns: sum(  # type: ignore[misc]
                (-1) ** j * rows[:, k, column] * minors[columns[:j] + columns[j + 1 :]]
                for j, column in enumerate(columns)
            )
            for columns in itertools.combinations(range(n), k + 1)
        }
    others = (tuple(k for k in range(n) if k != j) for j in range(n))
    return np.column_stack([(-1) ** j * minors[columns] for j, columns in enumerate(others)])


def unit_rows(parameters: ParameterSet, design: Array) -> Array:
    """The same hyperplanes, exactly, for W×B stretched to about a unit cube, with entries of order
    1. An absolute error in a row is then small beside every atom's size at that point."""
    rows = np.ldexp(design, np.frexp(parameters.extent)[1])
    rows[:, -1] *= parameters.low < parameters.high
    return np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])


def pattern_count(points: int, d: int) -> int:
    """How many rows `sign_patterns` returns, at most."""
    return 2**points if _lists_all_subsets(points, d) else _cell_count(points, d)


def _cell_count(points: int, d: int) -> int:
    return 2 * sum(math.comb(points - 1, k) for k in range(d + 1))


def _lists_all_subsets(points: int, d: int) -> bool:
    """Where that is less work than listing the cells, and gives not many more patterns."""
    if points <= d + 1:
        return True
    return 2**points <= min(math.comb(points, d) * 2**d, _SPARE_PATTERNS * _cell_count(points, d))


def sign_patterns(design: Array) -> np.ndarray:
    """Every pattern (x_i·θ > 0)_i, as rows of packed bits.

    The list is exact, in integer arithmetic, for points moved by 2^−64 of each column's size into
    general position. So lattices and collinear points need no special case.
    """
    count, n = design.shape
    if _lists_all_subsets(count, n - 1):
        return np.packbits(subset_masks(np.arange(2**count), count), axis=1)
    size = np.abs(design).max(axis=0)
    unit = np.ldexp(design, _BITS - np.frexp(size)[1])
    for attempt in itertools.count():
        draw = random.Random(attempt).getrandbits
        exact = np.array([[int(x) + draw(_JITTER_BITS) for x in row] for row in unit], object)
        if (patterns := _patterns_in_general_position(exact)) is not None:
            return patterns
    raise AssertionError("unreachable")


def subset_masks(numbers: np.ndarray, count: int) -> Mask:
    """The subsets of `count` things whose bits are these numbers."""
    return (numbers[:, None] >> np.arange(count) & 1).astype(bool)


def _patterns_in_general_position(exact: np.ndarray) -> np.ndarray | None:
    """Each cell touches a ray where n − 1 hyperplanes meet. None if n of them meet."""
    count, n = exact.shape
    rounded, meetings = (exact / 2**_BITS).astype(float), subsets(count, n - 1)
    sides = subset_masks(np.arange(2 ** (n - 1)), n - 1)
    batch, found = max(1, _ENTRIES_AT_ONCE // count), []
    for start in range(0, len(meetings), batch):
        chosen = meetings[start : start + batch]
        rays, members = _cofactors(exact[chosen]), (np.arange(len(chosen))[:, None], chosen)
        rough = (rays / 2 ** (_BITS * (n - 1))).astype(float)
        products = rough @ rounded.T
        errors = _PRODUCT_ULPS * n * EPSILON * (np.abs(rough) @ np.abs(rounded).T)
        unsure = np.abs(products) <= errors + TINY
        unsure[members] = False
        positive = products > 0
        ray, point = np.nonzero(unsure)
        settled = (rays[ray] * exact[point]).sum(axis=1)
        if (settled == 0).any():
            return None
        positive[ray, point] = settled > 0
        cells = []
        for side in sides:
            positive[members] = side
            cells += [np.packbits(positive, axis=1), np.packbits(~positive, axis=1)]
        found.append(_distinct(np.vstack(cells)))
    return _distinct(np.vstack(found))


def _distinct(packed: np.ndarray) -> np.ndarray:
    width = packed.shape[1]
    return np.unique(packed.view(f"V{width}")).view(np.uint8).reshape(-1, width)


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
    rows = design * np.append(np.ones(parameters.d), parameters.low < parameters.high)
    planes = np.vstack([facets, np.unique(rows[rows.any(axis=1)], axis=0)]) * extent
    planes /= np.append(np.ones(len(facets)), np.abs(planes[len(facets) :]).max(axis=1))[:, None]
    offsets = np.append(limits, np.zeros(len(planes) - len(limits)))
    lengths = np.linalg.norm(planes, axis=1)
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
    """`vertices` for d = 1, in closed form: the box's corners and a knot at each point."""
    radius, low, high = parameters.radius, parameters.low, parameters.high
    knots = radius * np.column_stack([np.ones(len(x)), -x])
    knots = np.vstack([knots, -knots])
    gauge = parameters.gauge(knots)
    corners = [(w, b) for w in (radius, -radius) for b in (low, high)]
    inside = np.isfinite(gauge)
    return np.unique(np.vstack([knots[inside] / gauge[inside, None], corners]) + 0.0, axis=0)


def exact_dictionary(parameters: ParameterSet, design: Array) -> Array:
    """Rows θ whose kinked atoms have all of K_2 as their absolute convex hull; W×B a polytope."""
    if parameters.d == 1:
        return line_vertices(parameters, design[:, 0])
    return vertices(parameters, design)
