"""The proof by cones, for a kinked σ at depth 2. Chapter 9, docs/mathematics/cones.md.

With β the left slope of σ, and c_j = ±(1 − β)·p_j, the atom at ξ meets ±p in

    F(ξ) = ±β·Σ p_j·A_j·ξ + Σ c_j·ReLU(A_j·ξ).

A term is *convex* if c_j > 0, and *concave* otherwise. F is homogeneous, so a bound F(ξ) ≤ v·ξ on
a box holds on the whole cone over that box, and gives F ≤ support(v) where the cone meets Θ.

The boxes are in the coordinates φ, with ξ = T·φ. The witness calls some terms of each leaf *open*.
A *claim* is a leaf with a multiplier α for each of its open concave terms.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import Boxes, binary_digits, is_high_at_corners, leaves_of
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, Range
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

SCOPE = "a kinked activation at depth 2"

_BLOCK_DIGITS = 6  # patterns that differ only in so many low binary digits share a claim
_MOST_BLOCKS = 2**50
_MOST_AXES_FOR_CORNERS = 13


def applies(problem: Problem) -> bool:
    return problem.depth == 2 and problem.sigma.is_kinked


class _Function(NamedTuple):
    """F for the sign +. Each row is a linear form in ξ, unless it says φ."""

    linear: Interval  # β·Σ p_j·A_j
    terms: Interval  # the |c_j|·A_j
    signs: Array  # of the c_j
    frame: Array  # T
    inputs: Interval  # the A_j·T, which are forms in φ


class _Leaves(NamedTuple):
    """Each has an entry or a row in each array."""

    boxes: Boxes
    packed_open: Array  # which terms are open, eight to a byte
    open_convex: Array  # how many of those are convex
    open_concave: Array
    by_corners: Array  # whether Lemma 9.4 is to close it, or else Lemma 9.5
    planes: Array  # the n of Lemma 9.4


class _Claims(NamedTuple):
    """Each has an entry in the first three arrays."""

    leaves: Array
    blocks: Array  # which patterns of its leaf it is for
    first_alphas: Array  # where its multipliers start in `alphas`
    alphas: Array  # those of all claims in turn, each in [0, 1]


class _Majorant(NamedTuple):
    """For each claim of a batch, the function v·ξ + Σ ReLU(kink·ξ)."""

    linear: Interval  # v
    kinks: Interval  # the c_j·A_j of the open convex terms


class _Cases(NamedTuple):
    """For each claim of a batch, a row with some of its leaf's cases."""

    numbers: Array  # of the cases, counted within the leaf
    bounds: Array  # on F over Θ, in each case that passes
    passes: Array


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """The largest bound of any case, if every case of every leaf passes (Lemma 9.6).

    A leaf has one case if its corners are to close it, and otherwise one for each pattern of its
    open convex terms. Each point of Θ lies in the cone over some leaf, and falls under some case.
    """
    function = _function(problem, terms, witness)
    leaves = _leaves(function, witness)
    claims = _claims(leaves, witness)
    goal = witness.floats("goal")

    case_counts = np.where(leaves.by_corners, 1.0, 2.0**leaves.open_convex)
    has_enough_claims = case_counts.sum() <= len(claims.leaves) * 2**_BLOCK_DIGITS
    require(has_enough_claims, "it leaves a pattern without multipliers")
    first_cases = (np.cumsum(case_counts) - case_counts).astype(int)
    has_passed = np.zeros(int(case_counts.sum()), bool)

    highest = 0.0
    for batch in _batches_of_one_shape(function, leaves, claims, witness):
        leaf = claims.leaves[batch]
        majorant = _majorant(function, leaves, claims, batch)
        if majorant is None:
            return math.inf
        if leaves.by_corners[leaf[0]]:
            boxes = leaves.boxes.take(leaf)
            cases = _by_corners(problem.weights, function, majorant, boxes, leaves.planes[leaf])
        else:
            cases = _by_patterns(problem.weights, majorant, claims.blocks[batch], goal)
        numbers = first_cases[leaf, None] + cases.numbers
        has_passed[numbers[cases.passes]] = True
        highest = max(highest, cases.bounds[cases.passes].max(initial=0.0))
    return float(highest) if has_passed.all() else math.inf


def _function(problem: Problem, terms: Terms, witness: Witness) -> _Function:
    """If B is {0}, the bias is left out of ξ."""
    left = problem.sigma.left
    axes = problem.weights.d + (problem.weights.largest_bias > 0)
    frame = np.tril(witness.floats("frame", axes, axes))
    require(frame.diagonal().all(), "its frame is singular")
    design = problem.design[terms.inputs, :axes]
    sizes = abs(1 - Interval(left)) * abs(terms.dual)
    return _Function(
        linear=terms.dual @ design * left,
        terms=design * sizes[:, None],
        signs=np.sign(terms.dual) * np.sign(1 - left),
        frame=frame,
        inputs=design @ frame,
    )


def _roots(axes: int, witness: Witness) -> Range:
    """The cube [−1, 1]^axes, or its faces. The cones over either cover all ξ (Lemma 9.2).

    T is triangular with no 0 on its diagonal, so every ξ is some T·φ, and every φ is a multiple of
    a point on a face.
    """
    if witness.flags("has_faces"):
        centres = np.kron(np.eye(axes), [[-1], [1]])
    else:
        centres = np.zeros((1, axes))
    is_free = centres == 0
    return Range(centres - is_free, centres + is_free)


def _leaves(function: _Function, witness: Witness) -> _Leaves:
    axes = len(function.frame)
    boxes = leaves_of(_roots(axes, witness), witness)
    count = len(boxes.sign)
    packed_open = witness.unsigned("open", count, math.ceil(len(function.signs) / 8))
    packed_open = packed_open.astype(np.uint8, copy=False)
    by_corners = witness.flags("by_corners", count)
    has_few_corners = axes <= _MOST_AXES_FOR_CORNERS or not by_corners.any()
    require(has_few_corners, "its boxes have too many corners")

    convex_for_plus = np.packbits(function.signs > 0)
    convex_for_minus = np.packbits(function.signs < 0)
    packed_convex = np.where(boxes.sign[:, None] > 0, convex_for_plus, convex_for_minus)
    open_terms = np.bitwise_count(packed_open).sum(axis=1, dtype=int)
    open_convex = np.bitwise_count(packed_open & packed_convex).sum(axis=1, dtype=int)
    planes = witness.floats("planes", count, axes)
    return _Leaves(boxes, packed_open, open_convex, open_terms - open_convex, by_corners, planes)


def _claims(leaves: _Leaves, witness: Witness) -> _Claims:
    claimed = witness.indices("leaves", range(len(leaves.by_corners)), ANY)
    blocks = witness.indices("blocks", range(_MOST_BLOCKS), len(claimed))
    counts = leaves.open_concave[claimed]
    alphas = np.clip(witness.floats("alphas", int(counts.sum())), 0, 1)
    return _Claims(claimed, blocks, first_alphas=np.cumsum(counts) - counts, alphas=alphas)


def _batches_of_one_shape(
    function: _Function, leaves: _Leaves, claims: _Claims, witness: Witness
) -> Iterator[Array]:
    """The numbers of some claims whose leaves agree in `by_corners` and in `open_convex`."""
    axes = len(function.frame)
    for by_corners in (False, True):
        of_this_kind = np.flatnonzero(leaves.by_corners[claims.leaves] == by_corners)
        counts = leaves.open_convex[claims.leaves[of_this_kind]]
        for count in np.unique(counts).tolist():
            alike = of_this_kind[counts == count]
            if by_corners:
                entries = 2**axes * max(count, axes)
            else:
                entries = 2 ** min(count, _BLOCK_DIGITS) * axes
            for batch in witness.batches(len(alike), len(function.signs) + entries // 4):
                yield alike[batch]


def _majorant(
    function: _Function, leaves: _Leaves, claims: _Claims, batch: Array
) -> _Majorant | None:
    """A convex function above F on each claim's leaf (Lemma 9.3).

    ReLU(t) ≥ α·t for any α in [0, 1], so a concave term is at most c·α·t. A convex term that is not
    open must keep its sign on the leaf, and is then c·t or 0. If one might not, the result is None.
    The open convex terms stay as they are.
    """
    leaf = claims.leaves[batch]
    boxes = leaves.boxes.take(leaf)
    signs = boxes.sign[:, None] * function.signs
    is_convex = signs > 0
    is_open = np.unpackbits(leaves.packed_open[leaf], axis=1, count=len(function.signs)) == 1

    t = Interval.between(boxes.low, boxes.high) @ function.inputs.T
    may_change_sign = (t.low < 0) & (t.high > 0)
    if (is_convex & ~is_open & may_change_sign).any():
        return None

    # The factor of t in each term: α if it is open and concave, and 1 or 0 if it is not open.
    factors = (~is_open & (t.middle > 0)).astype(float)
    has_alpha = is_open & ~is_convex
    places = claims.first_alphas[batch, None] + np.cumsum(has_alpha, axis=1) - 1
    factors[has_alpha] = claims.alphas[places[has_alpha]]
    linear = (factors * signs) @ function.terms + function.linear * boxes.sign[:, None]

    _, open_convex = np.nonzero(is_open & is_convex)
    kinks = function.terms[open_convex.reshape(len(batch), leaves.open_convex[leaf[0]])]
    return _Majorant(linear, kinks)


def _by_corners(
    weights: WeightSet, function: _Function, majorant: _Majorant, boxes: Boxes, planes: Array
) -> _Cases:
    """If the majorant is at most n·ξ at each corner of a leaf, then F ≤ support(n) (Lemma 9.4).

    The majorant less n·ξ is convex, so it is largest at a corner.
    """
    is_high = is_high_at_corners(len(function.frame))
    corners = Interval(np.where(is_high, boxes.high[:, None], boxes.low[:, None]))
    linear = (majorant.linear - planes) @ function.frame
    kinks = majorant.kinks @ function.frame
    excess = (corners @ linear[..., None])[..., 0] + (corners @ kinks.T).relu().sum()
    return _Cases(
        numbers=np.zeros((len(planes), 1), int),
        bounds=weights.support(Interval(planes))[:, None],
        passes=excess.high.max(axis=1, keepdims=True) <= 0,
    )


def _by_patterns(weights: WeightSet, majorant: _Majorant, blocks: Array, goal: Array) -> _Cases:
    """Where just the kinks of a set S are positive, F ≤ support(v + Σ_S kink) (Lemma 9.5).

    There the majorant is that linear function. The pattern S has the number whose binary digits say
    which kinks it holds. Within a block, the patterns share all but their lowest digits.

    Any bound would be valid. One above the goal does not pass, so that a better claim may serve.
    """
    count = majorant.kinks.middle.shape[1]
    low_digits = min(count, _BLOCK_DIGITS)
    first_in_block = (blocks[:, None] * 2**_BLOCK_DIGITS) % 2**count
    within_block = np.arange(2**low_digits)
    shared = binary_digits(first_in_block, count) @ majorant.kinks + majorant.linear[:, None]
    varied = binary_digits(within_block, low_digits) @ majorant.kinks[:, :low_digits]
    bounds = weights.support(shared + varied)
    return _Cases(numbers=first_in_block + within_block, bounds=bounds, passes=bounds <= goal)
