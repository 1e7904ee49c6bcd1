"""The greatest Φ at a neuron, by a tree of boxes. Chapter 10, docs/mathematics/rules.md."""

import math

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import Boxes, is_high_at_corners, leaves_of
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, Range, concatenate
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import Witness

_MOST_INPUTS = 10


def greatest(problem: Problem, terms: Terms, matrix: Array, witness: Witness) -> float:
    """At least 0, and at least Φ(±σ(A·ξ)) on Θ. The trees are for the two signs of the neuron."""
    weights = problem.weights
    require(weights.d <= _MOST_INPUTS, "its boxes have too many corners")
    leaves = leaves_of(_roots(weights), witness)
    planes = witness.floats("planes", len(leaves.sign), weights.d + 1)
    design = problem.design[terms.inputs]
    entries = 2**weights.d * (len(terms.dual) + matrix[..., 0].size) // 4

    highest = 0.0
    for sign in (1.0, -1.0):
        own = np.flatnonzero(leaves.sign == sign)
        for batch in witness.batches(len(own), entries):
            boxes = leaves.take(own[batch])
            corners = _corners(boxes)
            values = _above(problem.sigma.left, design, sign * matrix, boxes, corners)
            highest = max(highest, _over_planes(weights, values, corners, planes[own[batch]]))
    return highest


def _roots(weights: WeightSet) -> Range:
    """The faces of the box around Θ and 0 that do not pass through 0 (Lemma 10.7)."""
    low = np.minimum(weights.box.low, 0.0)
    high = np.maximum(weights.box.high, 0.0)
    ends = np.column_stack([low, high])
    axes, sides = np.nonzero(ends)
    is_flat = axes[:, None] == np.arange(len(ends))
    level = ends[axes, sides, None]
    return Range(np.where(is_flat, level, low), np.where(is_flat, level, high))


def _corners(boxes: Boxes) -> Array:
    """With the shape (axes, boxes, corners). Each box lies in a face, so one axis is flat."""
    axes = boxes.low.shape[1]
    on_other_axes = is_high_at_corners(axes - 1)
    by_flat_axis = np.stack([np.insert(on_other_axes, k, False, axis=1) for k in range(axes)])
    is_high = by_flat_axis[(boxes.low == boxes.high).argmax(axis=1)]
    return np.where(is_high, boxes.high[:, None], boxes.low[:, None]).transpose(2, 0, 1)


def _above(left: float, design: Interval, matrix: Array, boxes: Boxes, corners: Array) -> Array:
    """At each corner, at least a convex function that lies above Φ(σ(A·ξ)) (Lemma 10.8).

    A gain g makes g·σ(t) convex if g·(1 − β) > 0. Otherwise g·σ(t) ≤ g·(β + (1 − β)·α)·t, for any α
    in [0, 1]. Each box has one α for each term.
    """
    count = corners.shape[2]
    t = design @ corners.reshape(len(corners), -1)
    bend = Interval(1) - left
    slopes = bend * _alphas(design.middle, boxes) + left
    of_corners = slopes[:, np.arange(len(boxes.sign)).repeat(count)]
    neurons = concatenate([t * left + t.relu() * bend, of_corners * t])

    clusters, patterns, terms = matrix.shape
    gains = matrix.transpose(1, 0, 2).reshape(-1, terms)
    is_convex = np.sign(gains) * np.sign(1 - left) > 0
    values = np.hstack([gains * is_convex, gains * ~is_convex]) @ neurons
    by_pattern = values[np.arange(len(gains)).reshape(patterns, clusters)]
    return by_pattern.max().T.sum().high.reshape(-1, count)


def _alphas(design: Array, boxes: Boxes) -> Array:
    """½ + t/(2·r) within [0, 1], for the mean t and the standard deviation r of a term's input over
    the corners. Any values in [0, 1] are valid."""
    means = design @ (boxes.low + boxes.high).T / 2
    deviations = np.sqrt(design**2 @ (boxes.high - boxes.low).T ** 2) / 2
    return np.clip(np.nan_to_num(0.5 + means / (2 * deviations)), 0.0, 1.0)


def _over_planes(weights: WeightSet, values: Array, corners: Array, planes: Array) -> float:
    """If a leaf's function is at most r·n·ξ at its corners, Φ ≤ r·support(n) on Θ within its cone
    (Lemma 10.9). The least such r ≥ 0 is taken, which needs n·ξ > 0 at the corners."""
    levels = (Interval(planes[:, None]) @ corners.transpose(1, 0, 2)).low[:, 0]
    if not (levels > 0).all():
        return math.inf
    ratios = (Interval(np.maximum(values, 0.0)) / levels).high.max(axis=1)
    return float((Interval(ratios) * weights.support(Interval(planes))).high.max())
