"""The nodes, edges and directions of the programme: the first ones, and better ones after it."""

import numpy as np

from varspace.bounds.laplacians.graphs import GROUND, SIDES, points_of
from varspace.bounds.laplacians.programme import Optimum
from varspace.bounds.laplacians.zonotope import climbed, farthest
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_CLOSEST = 1e-6  # of the inputs' span: the equations could not tell closer nodes apart
_KEPT_EDGES = 2 / 3  # of a star's
_STARTS = 256  # random points of W×B, from which directions are picked
_LEAST_EXCESS = 1e-3  # of a new direction's J over that of the old ones


def _distances(points: Array, others: Array) -> Array:
    from scipy.spatial.distance import cdist  # slow to load, and a saved fit does without it

    return cdist(points, others)


def _positions(problem: Problem, rows: Indices) -> Array:
    """Of the nodes, such that distances are about the most by which a linear function changes."""
    weights = problem.parameters
    largest_bias = max(weights.high, -weights.low)
    positions = points_of(problem, rows)
    positions[:, -1] *= largest_bias / weights.radius
    return positions / (np.abs(positions[:, :-1]).max() or 1.0)


def lengths(problem: Problem, rows: Indices, neighbours: Indices) -> Array:
    """The most by which a linear function changes along each edge of one graph."""
    points = points_of(problem, rows)
    reach = problem.parameters.reach
    return np.column_stack([reach(points - points[ends]) for ends in neighbours.T])


def node_rows(problem: Problem, count: int, dual: Array | None, clock: Clock) -> Indices:
    """Rows for at most so many nodes. In turn, the next is the farthest from all earlier ones, or
    has the largest entry of the dual."""
    place = problem.distinct_design[1]
    rows = np.unique(place, return_index=True)[1]
    positions = _positions(problem, rows)[1:]
    sizes = None if dual is None else np.abs(np.bincount(place, dual))
    closest = _CLOSEST * np.ptp(positions, axis=0).max()
    distances = np.linalg.norm(positions, axis=1)  # from the ground
    chosen: list[int] = []
    while len(chosen) < count and (is_apart := distances > closest).any():
        clock.check()
        scores = sizes if sizes is not None and len(chosen) % 2 else distances
        chosen.append(int(np.where(is_apart, scores, -1.0).argmax()))
        distances = np.minimum(distances, _distances(positions[chosen[-1:]], positions)[0])
    return rows[chosen]


def nearest_neighbours(problem: Problem, rows: Indices, edges: int) -> Indices:
    """Every node's first neighbour is the ground. The ground's own are the first nodes."""
    positions = _positions(problem, rows)
    distances = _distances(positions, positions)
    distances[GROUND] = np.arange(len(positions))
    distances[:, GROUND] = -1.0
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :edges]
    return np.tile(nearest, (len(SIDES), 1, 1))


def better_neighbours(problem: Problem, optimum: Optimum) -> Indices:
    """Each star keeps the ground and its edges with the most flow. Its other edges go to the nodes
    at which the convex part lies most steeply below the star's tangent."""
    graphs = optimum.graphs
    positions = _positions(problem, graphs.rows)
    distances = _distances(positions, positions)
    np.fill_diagonal(distances, 1.0)
    nodes = np.arange(len(positions))
    edges = graphs.neighbours.shape[2]

    # The tangent of star i, less the convex part, at node j; and then as it is at i itself.
    gaps = optimum.subgradients @ points_of(problem, graphs.rows).T - optimum.convex_parts[:, None]
    scores = (gaps - gaps[:, nodes, nodes, None]) / distances
    busiest = np.argsort(-np.abs(optimum.flows), axis=2)[:, :, : int(_KEPT_EDGES * edges)]
    np.put_along_axis(scores, np.take_along_axis(graphs.neighbours, busiest, 2), np.inf, 2)
    scores[:, :, GROUND] = np.inf
    scores[:, nodes, nodes] = -np.inf
    return np.argpartition(-scores, edges - 1, axis=2)[:, :, :edges]


def first_directions(
    problem: Problem, rows: Indices, count: int, random: np.random.Generator
) -> Array:
    """Points on the rim of W×B whose functions on the nodes are as unlike as they can be.

    They are drawn within the span of the inputs, which matters if there are few rows.
    """
    inputs = problem.inputs[rows]
    span = np.linalg.svd(inputs, full_matrices=False)[2]
    gradients = random.standard_normal((max(_STARTS, 2 * count), len(span))) @ span
    of_bias = random.standard_normal((len(gradients), 1))
    candidates = farthest(problem.parameters, np.hstack([gradients, of_bias]))
    return _unlike(problem, candidates, candidates[:0], count, None)


def further_directions(
    problem: Problem, directions: Array, generators: Array, count: int, random: np.random.Generator
) -> Array:
    """At most `count` new ones, at which J is greater than at any of the old."""
    weights = problem.parameters
    starts = farthest(weights, random.standard_normal((_STARTS, len(generators))) @ generators)
    peaks = climbed(weights, generators, starts)
    reached = np.abs(directions @ generators.T).sum(axis=1).max()
    excess = np.abs(peaks @ generators.T).sum(axis=1) / reached - 1
    is_new = excess > _LEAST_EXCESS
    return _unlike(problem, peaks[is_new], directions, count, excess[is_new])


def _unlike(
    problem: Problem, candidates: Array, others: Array, count: int, merits: Array | None
) -> Array:
    """At most `count` candidates. Each is the one with the most merit times its distance from the
    others and from earlier ones. J is even, so θ and −θ count as one."""
    extent = problem.parameters.extent
    merits = np.ones(len(candidates)) if merits is None else merits

    def distances_from(directions: Array) -> Array:
        known = np.vstack([directions, -directions]) / extent
        return _distances(candidates / extent, known).min(axis=1, initial=len(extent))

    distances = distances_from(others)
    chosen: list[int] = []
    while len(chosen) < count and distances.any():
        chosen.append(int((merits * distances).argmax()))
        distances = np.minimum(distances, distances_from(candidates[chosen[-1:]]))
    return candidates[chosen]
