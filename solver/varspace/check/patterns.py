"""Kinked σ at depth 3, by every activation pattern of the last neuron's convex terms.

For the worst pattern, and any α in [0, 1] on the concave terms, ±p·σ(u) is at most g·u. The input u
is a mixture of atoms of depth 2. Those are linear on each cell that the planes a_i·ξ = 0 cut from a
polytope around W×B, so |g·u| is largest at a vertex.
"""

from functools import cache

import numpy as np

from varspace.check.arithmetic import Array, Interval, ball, bits, enclosed, matrix, rational
from varspace.check.problem import Problem
from varspace.check.witness import Witness, require

_MOST_INPUTS, _MOST_NORMALS, _MOST_ROWS = 4, 1000, 64


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights = problem.sigma, problem.weights
    require(problem.depth == 3 and sigma.is_kinked, "patterns need a kinked σ at depth 3")
    normals = witness.floats("normals", None, weights.d + 1)
    require(weights.d <= _MOST_INPUTS and len(normals) <= _MOST_NORMALS, "it has too many planes")
    require(len(rows) <= _MOST_ROWS, "it has too many patterns")
    limits = weights.support(Interval(normals))
    require(np.isfinite(limits).all(), "its normals overflow")
    facets = rational(np.column_stack([normals, -limits]))
    kinks = np.column_stack([problem.inputs[rows], np.ones(len(rows)), np.zeros(len(rows))])
    kinks = rational(kinks) * rational(np.append(weights.extent, 0.0))
    boxes = [np.array(weights.corners)]
    if weights.is_sphere and weights.d == 1:  # two segments
        boxes = [np.column_stack([(w, w), boxes[0][:, 1]]) for w in (-1.0, 1.0)]
    points = np.vstack([vertices(low, high, facets, kinks, witness) for low, high in boxes])
    t = problem.design[rows] @ enclosed(ball(points)).T
    bend, found = Interval(1) - sigma.left, 0.0
    atoms = t * sigma.left + t.relu() * bend
    for name, signed in (("plus", dual), ("minus", -dual)):
        is_convex = np.sign(signed) * np.sign(1 - sigma.left) > 0
        count = int(is_convex.sum())
        alphas = witness.floats(name, 2**count, len(rows) - count)
        for piece in witness.pieces(len(alphas), t.middle.shape[1] // 8):
            shares = np.empty((len(alphas[piece]), len(rows)))
            shares[:, is_convex] = bits(np.arange(piece.start, piece.stop), count)
            shares[:, ~is_convex] = np.clip(alphas[piece], 0, 1)
            found = max(found, ((bend * shares + sigma.left) * signed @ atoms).norm(np.inf).max())
    return float(found)


def vertices(low: Array, high: Array, facets: Array, kinks: Array, witness: Witness) -> Array:
    """Of a box that is clipped by the facets and then divided by the kinks, in rationals.

    A plane is a row (n, c) for n·ξ + c = 0. Each new vertex lies where it crosses an edge, and the
    ends of an edge share planes that meet in a line.
    """
    size = len(low)
    sides = np.column_stack([np.vstack([np.eye(size)] * 2), -np.append(low, high)])
    planes = np.vstack([rational(sides), facets, kinks])
    corners = np.unique(np.where(bits(np.arange(2**size), size), high, low), axis=0)
    points = rational(np.column_stack([corners, np.ones(len(corners))]))
    lies_on = points @ planes[: len(sides)].T == 0

    @cache
    def meet_in_a_line(shared: tuple[int, ...]) -> bool:
        return matrix(planes[list(shared), :-1]).rank() == size - 1

    for number, plane in enumerate(planes[len(sides) :]):
        values, crossings = points @ plane, {}
        before, beyond = np.flatnonzero(values < 0), np.flatnonzero(values > 0)
        others = lies_on[beyond].T.astype(np.float32)
        for piece in witness.pieces(len(before), len(beyond) // 64):
            for i, j in np.argwhere(lies_on[before[piece]] @ others >= size - 1):
                i, j = before[piece][i], beyond[j]
                if meet_in_a_line(tuple(np.flatnonzero(lies_on[i] & lies_on[j]).tolist())):
                    point = points[i] + (points[j] - points[i]) / (1 - values[j] / values[i])
                    crossings[tuple(point)] = lies_on[i] & lies_on[j]
        for point in points[values == 0]:
            crossings.pop(tuple(point), None)
        is_kept = np.append((values <= 0) | (number >= len(facets)), np.ones(len(crossings), bool))
        is_on = np.append(values == 0, np.ones(len(crossings), bool))
        points = np.vstack([points, *crossings])[is_kept]
        lies_on = np.column_stack([np.vstack([lies_on, *crossings.values()]), is_on])[is_kept]
    return points[:, :-1]
