"""Kinked σ at depth 2, by a tree of cones.

±p·a is F(ξ) = c·ξ + Σ q_i·ReLU(a_i·ξ). It is homogeneous, so it is enough that F ≤ H·gauge on the
surface of any parallelepiped ξ = Tφ around 0. A concave term is at most α·q_i·a_i·ξ for any α in
[0, 1]. A convex term either keeps its sign on a leaf, or is open.
"""

import math

import numpy as np

from varspace.check.arithmetic import Array, Interval, bits
from varspace.check.problem import Problem
from varspace.check.witness import Witness, require

_BITS = 6  # patterns that differ only in so many low bits share their multipliers
_MOST_BOX_AXES = 13


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights, n = problem.sigma, problem.weights, len(rows)
    require(problem.depth == 2 and sigma.is_kinked, "cones need a kinked σ at depth 2")
    width = weights.d + bool(weights.low or weights.high)
    frame = np.tril(witness.floats("frame", width, width))
    require(frame.diagonal().all(), "its frame is singular")
    has_faces = witness.array("has_faces", "b")  # or else the root is the whole cube
    centres = np.kron(np.eye(width), [[-1], [1]]) if has_faces else np.zeros((1, width))
    low, high, side = witness.leaves(centres - (centres == 0), centres + (centres == 0))
    design = problem.design[rows, :width]
    terms = design * (abs(1 - Interval(sigma.left)) * abs(dual))[:, None]  # the |q_i|·a_i
    linear, in_frame = dual @ design * sigma.left, design @ frame
    signs = np.sign(dual) * np.sign(1 - sigma.left)  # of the q_i, for +p

    # Each claim is a leaf with an α for its open concave terms, and closes some of its cases.
    packed = witness.array("open", "u", len(low), -(-n // 8)).astype(np.uint8, copy=False)
    is_convex = np.packbits([signs > 0, signs < 0], axis=1)[(side < 0).astype(int)]
    convex = np.bitwise_count(packed & is_convex).sum(axis=1, dtype=int)
    concave = np.bitwise_count(packed).sum(axis=1, dtype=int) - convex
    by_corners = witness.array("by_corners", "b", len(low))
    require(width <= _MOST_BOX_AXES or not by_corners.any(), "its boxes have too many corners")
    leaves = witness.indices("leaves", range(len(low)), None)
    blocks = witness.indices("blocks", range(2**50), len(leaves))
    alphas = np.append(witness.floats("alphas", int(concave[leaves].sum())), 0.0)
    planes, found = witness.floats("planes", len(low), width), 0.0
    goal, first_alpha = witness.floats("goal"), np.cumsum(concave[leaves]) - concave[leaves]
    cases = np.where(by_corners, 1.0, 2.0**convex)
    require(cases.sum() <= len(leaves) << _BITS, "it leaves a pattern without multipliers")
    first_case, is_closed = (np.cumsum(cases) - cases).astype(int), np.zeros(int(cases.sum()), bool)

    for kind in np.unique((2 * convex + by_corners)[leaves]):
        count, has_corners = divmod(int(kind), 2)
        claims = np.flatnonzero((2 * convex + by_corners)[leaves] == kind)
        points = 2 ** (width if has_corners else min(count, _BITS))
        for piece in witness.pieces(len(claims), n + points * max(count * has_corners, width) // 4):
            claim, leaf = claims[piece], leaves[claims[piece]]
            is_open, own_signs = np.unpackbits(packed[leaf], 1, n) > 0, side[leaf, None] * signs
            t = Interval.between(low[leaf], high[leaf]) @ in_frame.T
            if ((own_signs > 0) & ~is_open & (t.low < 0) & (t.high > 0)).any():
                return math.inf
            has_alpha = is_open & (own_signs <= 0)
            given = alphas[first_alpha[claim, None] + np.cumsum(has_alpha, axis=1) - 1]
            shares = np.where(has_alpha, np.clip(given, 0, 1), ~is_open & (t.middle > 0))
            gain = (shares * own_signs) @ terms + linear * side[leaf, None]
            open_terms = terms[np.nonzero(is_open & (own_signs > 0))[1].reshape(len(leaf), count)]
            if has_corners:
                # F less a plane is at most a convex function, which the corners decide.
                is_high = bits(np.arange(points), width) > 0
                corners = Interval(np.where(is_high, high[leaf, None], low[leaf, None]))
                excess = (corners @ ((gain - planes[leaf]) @ frame)[..., None])[..., 0]
                excess += (corners @ (open_terms @ frame).T).relu().sum()
                bounds, case = weights.support(Interval(planes[leaf])), first_case[leaf]
                passes = (excess.high <= 0).all(axis=1)
            else:
                # The open convex terms add up to their largest sum over any subset.
                subsets = ((blocks[claim, None] << _BITS) + np.arange(points)) % 2**count
                shared = bits(subsets[:, :1], count) @ open_terms + gain[:, None]
                varied = bits(np.arange(points), min(count, _BITS)) @ open_terms[:, :_BITS]
                bounds = weights.support(shared + varied)
                passes, case = bounds <= goal, first_case[leaf, None] + subsets
            is_closed[case[passes]], found = True, max(found, bounds[passes].max(initial=0.0))
    return float(found) if is_closed.all() else math.inf
