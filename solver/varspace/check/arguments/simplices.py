"""The proof by simplices, for several outputs and a kinked σ at depth 2. Chapter 16,
docs/mathematics/several-outputs.md.

With β the left slope of σ, the atom at ξ meets the rows P_j of the dual in the vector

    F(ξ) = β·Σ P_j·A_j·ξ + (1 − β)·Σ P_j·ReLU(A_j·ξ).

A *simplex* is a list of D corners v_k, and its *cone* holds the points Σ λ_k·v_k with λ ≥ 0. An
array of `corners` has an axis for the simplex, one for its corners, and one for the D coordinates.
"""

import math
from itertools import product

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, where
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

SCOPE = "a kinked activation at depth 2, with at most 8 inputs"

_MOST_INPUTS = 8
_LEAF = -1  # in place of an edge
_MOST_NODES = 2**25
_MOST_LEVELS = 2**12


def applies(problem: Problem) -> bool:
    return problem.depth == 2 and problem.sigma.is_kinked and problem.weights.d <= _MOST_INPUTS


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """The largest bound of any leaf. The cones of the leaves cover Θ (Lemma 16.7).

    The tree is read level by level. Each simplex is either bounded as a leaf or replaced by two
    halves, and the reading goes on until no simplex is left.
    """
    level = Interval(_roots(problem.weights))
    axes = level.middle.shape[-1]
    require(witness.length("edges") <= _MOST_NODES, "its tree is too large")
    edges = witness.indices("edges", range(_LEAF, math.comb(axes, 2)), ANY)
    shares = np.clip(witness.floats("shares", int((edges != _LEAF).sum())), 0, 1)
    planes = witness.floats("planes", len(edges) - len(shares), axes)

    highest = 0.0
    levels = 0
    while count := len(level.middle):
        levels += 1
        require(count <= len(edges), "its tree lacks a leaf")
        require(levels <= _MOST_LEVELS, f"its tree has more than {_MOST_LEVELS:,} levels")
        own_edges, edges = np.split(edges, [count])
        is_cut = own_edges != _LEAF
        own_shares, shares = np.split(shares, [is_cut.sum()])
        own_planes, planes = np.split(planes, [count - is_cut.sum()])

        leaves = level[~is_cut]
        for batch in witness.batches(len(own_planes), axes * sum(terms.dual.shape)):
            values = _values_at_corners(problem, terms, leaves[batch])
            bound = _under_planes(problem.weights, leaves[batch], values, own_planes[batch])
            highest = max(highest, bound)
        level = _halves(level[is_cut], own_edges[is_cut], own_shares)
    require(len(edges) == 0, "its tree has a node too many")
    return highest


def _roots(weights: WeightSet) -> Array:
    """Orthants that cover Θ, each as the simplex of its unit vectors.

    The bias takes only the signs that B has. If B is {0}, it is left out of ξ.
    """
    signs = [[-1.0, 1.0]] * weights.d
    if weights.largest_bias > 0:
        ends = {-1.0: weights.outer_biases.low, 1.0: weights.outer_biases.high}
        signs.append([sign for sign, end in ends.items() if sign * end > 0])
    return np.array([np.diag(each) for each in product(*signs)])


def _halves(corners: Interval, edges: Array, shares: Array) -> Interval:
    """Each simplex with the point (1 − s)·v_a + s·v_b in place of v_b, and then in place of v_a.

    Their cones cover that of the simplex (Lemma 16.7). This holds for any two factors that are not
    negative, so the rounded 1 − s counts as exact. The edges are the pairs a < b in lexicographic
    order.
    """
    count, axes, _ = corners.middle.shape
    each = np.arange(count)
    starts, ends = np.triu_indices(axes, 1)
    a = starts[edges]
    b = ends[edges]
    points = corners[each, a] * (1 - shares[:, None]) + corners[each, b] * shares[:, None]

    parents = np.repeat(each, 2)
    is_replaced = np.column_stack([b, a]).reshape(-1, 1) == np.arange(axes)
    return where(is_replaced[..., None], points[parents, None], corners[parents])


def _values_at_corners(problem: Problem, terms: Terms, corners: Interval) -> Array:
    """Numbers f_k with ‖F(Σ λ_k·v_k)‖₂ ≤ Σ λ_k·f_k for all λ ≥ 0 (Lemma 16.8).

    Let t_k be a term's input at v_k. For any α in [0, 1], its ReLU lies between Σ λ_k·α·t_k and
    Σ λ_k·ReLU(t_k). Let m_k be the middle of α·t_k and ReLU(t_k), and r_k half their distance. Then

        f_k = ‖Σ P_j·(β·t_jk + (1 − β)·m_jk)‖₂ + |1 − β|·Σ ‖P_j‖₂·r_jk.
    """
    left = problem.sigma.left
    bend = 1 - Interval(left)
    axes = corners.middle.shape[-1]
    t = corners @ problem.design[terms.inputs, :axes].T

    above = t.relu()
    below = t * _slopes_of_chords(t.middle)
    middles = (above + below) / 2
    radii = (above - below) / 2
    of_middles = ((t * left + middles * bend) @ terms.dual).norm(2)
    of_radii = radii @ Interval(terms.dual).norm(2) * abs(bend)
    return (of_radii + of_middles).high


def _slopes_of_chords(t: Array) -> Array:
    """An α in [0, 1] for each simplex and term. A term that keeps its sign gets 1 or 0, and so has
    no error."""
    highest = np.maximum(t.max(axis=1, keepdims=True), 0.0)
    lowest = np.minimum(t.min(axis=1, keepdims=True), 0.0)
    return np.clip(np.nan_to_num(highest / (highest - lowest)), 0, 1)


def _under_planes(weights: WeightSet, corners: Interval, values: Array, planes: Array) -> float:
    """Where a cone meets Θ, ‖F‖₂ ≤ support(n)·max f_k/(n·v_k), if every n·v_k > 0 (Lemma 16.9).

    This is the largest of these bounds, for the plane n of each simplex.
    """
    levels = (corners @ planes[..., None]).low[..., 0]
    if not (levels > 0).all():
        return math.inf
    ratios = (Interval(values) / levels).high.max(axis=1)
    return float((Interval(ratios) * weights.support(Interval(planes))).high.max())
