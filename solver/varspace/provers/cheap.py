"""Bounds on h_L(p) that hold at any depth and size, and duals for which they are good."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.model.problem import Problem
from varspace.provers.height import ranges


def lipschitz_height(problem: Problem, dual: Array) -> float:
    """Move the mass p along a spanning tree: atoms change by at most Π·sup |w·(x_i − x_j)| along an
    edge, and what is left at a root meets an atom's largest value."""
    (reach, product), rows = ranges(problem), np.flatnonzero(dual)
    if not np.isfinite(product) or not np.isfinite(reach).all():
        return np.inf
    inputs, mass, support = problem.inputs[rows], dual[rows], problem.parameters.weight_support
    if problem.d == 1:
        order = np.argsort(inputs[:, 0])
        carried, lengths = np.cumsum(mass[order]), support(np.diff(inputs[order], axis=0))
        return float(
            product * np.abs(carried[:-1]) @ lengths + abs(carried[-1]) * reach[rows[order[-1]]]
        )
    cost, parent = reach[rows], np.full(len(rows), -1)
    outside, order = np.ones(len(rows), bool), np.empty(len(rows), np.intp)
    for step in range(len(rows)):  # Prim's algorithm
        node = order[step] = np.where(outside, cost, np.inf).argmin()
        outside[node] = False
        lengths = product * support(inputs - inputs[node])
        closer = outside & (lengths < cost)
        cost[closer], parent[closer] = lengths[closer], node
    for node in order[::-1]:
        if parent[node] >= 0:
            mass[parent[node]] += mass[node]
    return float(np.abs(mass) @ cost)


def variation_height(problem: Problem, dual: Array) -> float:
    """For kinked σ and d = 1: p·a sums a potential ψ against the slope changes of a, whose total
    size each layer raises by at most a known factor."""
    if problem.d != 1 or problem.sigma.degree != 1:
        return np.inf
    left, right = problem.sigma.at_zero
    first = problem.parameters.radius * (abs(left) + abs(right - left) + abs(right))
    later = max(left, right) if min(left, right) >= 0 else abs(left) + abs(right - left)
    order = np.argsort(problem.inputs[:, 0])
    carried = np.cumsum(dual[order])
    potential = np.append(0.0, np.cumsum(carried[:-1] * np.diff(problem.inputs[order, 0])))
    variation = first * later ** (problem.depth - 2)
    return float(
        variation * np.ptp(potential) / 2 + abs(carried[-1]) * ranges(problem)[0][order[-1]]
    )


def simple_duals(problem: Problem) -> Iterator[Array]:
    """The duals of the classical bounds: the highest point, the steepest pair, and for d = 1 the
    slope changes of the connect-the-dots interpolant."""
    y, inputs, parameters = problem.y, problem.inputs, problem.parameters
    highest = np.argmax(np.abs(y) / np.maximum(parameters.reach(problem.design), 1e-150))
    yield np.bincount([highest], [np.sign(y[highest])], len(y)).astype(float)
    if problem.d == 1:
        knots, rows = np.unique(inputs[:, 0], return_index=True)
        if len(knots) > 1:
            gaps = np.diff(knots)
            slopes = np.diff(y[rows]) / gaps
            steepest = np.abs(slopes).argmax()
            yield _pair(y, rows[steepest], rows[steepest + 1])
            turns = np.sign(np.diff(slopes, prepend=0.0, append=0.0))
            if problem.free == "affine":
                turns[[0, -1]] = 0.0
            flow = np.diff(turns) / gaps
            yield np.bincount(rows, np.diff(flow, prepend=0.0, append=0.0), len(y)).astype(float)
        return
    best, pair = 0.0, (0, 0)
    for row in range(1, len(y)):
        lengths = parameters.weight_support(inputs[:row] - inputs[row])
        steepness = np.abs(y[:row] - y[row]) / np.where(lengths > 0, lengths, np.inf)
        if steepness.max() > best:
            best, pair = steepness.max(), (row, int(steepness.argmax()))
    yield _pair(y, *pair)


def _pair(y: Array, first: int, second: int) -> Array:
    side = np.sign(y[first] - y[second])
    return np.bincount([first, second], [side, -side], len(y)).astype(float)
