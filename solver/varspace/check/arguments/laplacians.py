"""The bound by graph Laplacians. Chapter 15, docs/mathematics/laplacians.md.

Node 0 is the ground, and node k is the k-th of the terms. Each of two graphs gives every node the
same number of edges.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from flint import arb

from varspace.check.arguments.ranges import Terms
from varspace.check.core.errors import require
from varspace.check.core.exact import ZERO, above, balls, rationals
from varspace.check.core.intervals import Array, Interval, concatenate
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

SCOPE = "an activation that is no higher power of ReLU"

_GROUND = 0
_MOST_POINTS = 2**22  # of a net


class _Graph(NamedTuple):
    """An edge of weight conductances[i, k] leads from node i to node neighbours[i, k]."""

    neighbours: Array
    conductances: Array


def applies(problem: Problem) -> bool:
    return problem.sigma.power == 1


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """H = Λ^(L − 1)·(G + ½·Σ |e_j|·reach(A_j)), where Λ = (κ + |β₊|)/2 (Lemma 15.3, Lemma 15.4).

    G bounds J on the linear functions, and e is what the charges of either graph miss of p or −p.
    """
    graphs = _graphs(problem, len(terms.inputs) + 1, witness)
    design = problem.design[terms.inputs]
    at_nodes = concatenate([np.zeros((1, problem.weights.d + 1)), design])
    generators = concatenate([_laplacian(graph, at_nodes, witness) for graph in graphs]) / 2.0
    greatest = _on_net if witness.has("divisions") else _on_ellipsoid

    dual = rationals(terms.dual)
    missed = abs(dual - _charges(graphs[0])) + abs(-dual - _charges(graphs[1]))
    mending = balls(missed) @ balls(problem.weights.reach(design)) / 2

    sigma = problem.sigma
    growth = ((arb(sigma.variation) + abs(sigma.right)) / 2) ** (problem.depth - 1)
    return above(growth * (arb(greatest(problem.weights, generators, witness)) + mending))


def _graphs(problem: Problem, nodes: int, witness: Witness) -> list[_Graph]:
    """No conductance is negative, except to the ground if σ is kinked (Lemma 15.1, Lemma 15.2)."""
    neighbours = witness.indices("neighbours", range(nodes), 2, nodes, ANY)
    conductances = witness.floats("conductances", *neighbours.shape)
    may_be_negative = (neighbours == _GROUND) & problem.sigma.is_kinked
    require(((conductances >= 0) | may_be_negative).all(), "it has a negative conductance")
    return list(map(_Graph, neighbours, conductances))


def _laplacian(graph: _Graph, values: Interval, witness: Witness) -> Interval:
    """(Lu)_i = Σ_j c_ij·(u_i − u_j), for each column u of the values."""
    result = Interval(np.zeros(values.middle.shape))
    for ends, conductances in zip(graph.neighbours.T, graph.conductances.T, strict=True):
        witness.tick()
        result = result + (values - values[ends]) * conductances[:, None]
    return result


def _charges(graph: _Graph) -> Array:
    """The column sums of L, without the ground's: what leaves a node, less what arrives."""
    conductances = rationals(graph.conductances)
    charges = conductances.sum(axis=1, initial=ZERO)
    np.subtract.at(charges, graph.neighbours, conductances)
    return charges[1:]


def _on_net(weights: WeightSet, generators: Interval, witness: Witness) -> float:
    """G is the largest Σ |g_r·ξ| on a net, with 1 for the bias unless that is in the ball.

    The sum is convex and even, and the hull of these points and their negatives holds Θ
    (Lemma 15.5).
    """
    greatest = 0.0
    for points in _net(weights, len(generators.middle), witness):
        if weights.kind != "joint":
            points = concatenate([points, np.ones((len(points.middle), 1))], axis=1)
        greatest = max(greatest, float((points @ generators.T).norm(1).max()))
    return greatest


def _net(weights: WeightSet, entries_each: int, witness: Witness) -> Iterator[Interval]:
    """Batches of points whose hull holds the unit ball (Lemma 15.5)."""
    size = weights.d + (weights.kind == "joint")
    divisions = int(witness.indices("divisions", range(1, _MOST_POINTS)))
    if weights.order == 1:
        for batch in witness.batches(size, entries_each + size):
            vertices = 1.0 * (np.arange(size)[batch, None] == np.arange(size))
            yield Interval(np.vstack([vertices, -vertices]))
    elif weights.order == math.inf:
        require(2**size <= _MOST_POINTS, "its net has too many points")
        yield from map(Interval, _grid(size, 1, entries_each, witness))
    else:
        require(divisions**2 > size - 1, "its net is too coarse")
        count = 2 * size * (divisions + 1) ** (size - 1)
        require(count <= _MOST_POINTS, "its net has too many points")
        for on_face in _grid(size - 1, divisions, entries_each, witness):
            for axis in range(size):
                for side in (divisions, -divisions):
                    yield _pushed_out(np.insert(on_face, axis, side, axis=1))


def _grid(size: int, divisions: int, entries_each: int, witness: Witness) -> Iterator[Array]:
    """Batches of all points whose `size` entries are among −K, −K + 2, …, K, for K divisions."""
    powers = (divisions + 1) ** np.arange(size)
    for batch in witness.batches((divisions + 1) ** size, entries_each + size):
        digits = np.arange(batch.start, batch.stop)[:, None] // powers % (divisions + 1)
        yield 2.0 * digits - divisions


def _pushed_out(corners: Array) -> Interval:
    """c/√(‖c‖² − (n − 1)) for n entries. The radicand is a small integer, and so is exact. The
    root is rounded down, which only moves the point further out."""
    radicands = (corners * corners).sum(axis=1, keepdims=True) - (corners.shape[1] - 1)
    return Interval(corners) / np.nextafter(np.sqrt(radicands), 0.0)


def _on_ellipsoid(weights: WeightSet, generators: Interval, witness: Witness) -> float:
    """G = ‖s‖₂·√(the largest Σ D_k·ξ_k² on Θ), by Lemma 15.6.

    M has the rows g_r/s_r, and D_k is the ℓ¹ norm of row k of MᵀM + F·Fᵀ.
    """
    scales = witness.floats("scales", len(generators.middle))
    require((scales > 0).all(), "it has a scale that is not positive")
    factor = witness.floats("factor", weights.d + 1, weights.d + 1)
    rows = generators / scales[:, None]
    diagonal = (rows.T @ rows + Interval(factor) @ factor.T).norm(1)

    if weights.order == math.inf:
        largest = balls(diagonal).sum()
    elif weights.kind == "joint":
        largest = arb(diagonal.max())
    else:
        largest = arb(diagonal[:-1].max()) + arb(diagonal[-1])
    return above(arb(float(Interval(scales).norm(2))) * largest.sqrt())
