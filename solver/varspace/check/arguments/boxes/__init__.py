"""The proof by boxes, for any σ at depth 2. Chapter 11, docs/mathematics/boxes.md.

With r = 1/s, t_j = Ã_j·ξ and c_j = ±size^m·p_j, the function

    F(ξ, r) = Σ c_j·r·σ(t_j/r)

is homogeneous of degree m. So it is enough to bound it where rays from 0 leave a box around Θ. The
witness cuts those faces, with all r, into leaves. The rows Ã_j are the witness's *features*.

This file goes from the problem to the leaves, leaf.py bounds F on a leaf, terms.py bounds one term
there, and table.py has the bounds on σ that this needs.
"""

import math

import numpy as np

from varspace.check.arguments.boxes.leaf import Function, largest_excess
from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import leaves_of
from varspace.check.core.errors import require
from varspace.check.core.exact import as_interval, balls
from varspace.check.core.intervals import Array, Interval, Range
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

_MOST_INPUTS = 6

SCOPE = f"depth 2, and at most {_MOST_INPUTS} inputs"


def applies(problem: Problem) -> bool:
    return problem.depth == 2 and problem.weights.d <= _MOST_INPUTS


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """H = goal + excess + the error of the features (Lemma 11.4).

    A point of a face is γ times a point of Θ, with γ ≥ 1. If F ≤ goal·γ^m + excess there, with an
    excess of at least 0, then dividing by γ^m gives F ≤ goal + excess on Θ.
    """
    size = witness.floats("size")
    goal = witness.floats("goal")
    require(size > 0 and goal >= 0, "its size or its goal is negative")
    features = witness.floats("features", len(terms.dual), problem.weights.d + 1)
    function = Function(
        sigma=problem.sigma,
        features=Interval(features),
        coefficients=Interval(size) ** problem.sigma.power * terms.dual,
        signs=np.sign(terms.dual),
    )

    rows = _reflected(problem.weights, problem.design[terms.inputs] / size, witness)
    error = _error_of_features(problem.weights, function, rows)
    leaves = leaves_of(_faces(problem, features, witness), witness)
    excess = max(largest_excess(problem.weights, function, goal, leaves, witness), 0.0)
    return float((error + goal + excess).high)


def _reflected(weights: WeightSet, rows: Interval, witness: Witness) -> Interval:
    """Rows that have the same atoms as these (Lemma 11.1).

    The map a ↦ a − 2·(a·v)·v/(v·v) is orthogonal and its own inverse. If v has no part in the bias
    and W is round, it maps Θ onto itself.
    """
    mirrors = witness.floats("reflections", ANY, weights.d)
    require(len(mirrors) <= weights.d, "it has too many reflections")
    require(weights.order == 2 or len(mirrors) == 0, "its reflections change W")
    for mirror in mirrors:
        v = np.append(mirror, 0.0)
        rows = rows - (rows @ v)[:, None] * as_interval(2 * balls(v) / (balls(v) @ balls(v)))
    return rows


def _error_of_features(weights: WeightSet, function: Function, rows: Interval) -> Interval:
    """The most by which F changes on Θ if these rows replace the features (Lemma 11.2).

    An input t_j moves by at most δ_j = reach(row_j − Ã_j), and stays within reach(Ã_j) + δ_j of 0.
    There the slope of σ_s is at most Lip·m·(reach(Ã_j) + δ_j)^(m − 1).
    """
    m = function.sigma.power
    distances = Interval(weights.reach(rows - function.features))
    largest_inputs = distances + weights.reach(function.features)
    moves = largest_inputs ** (m - 1) * distances
    return abs(function.coefficients) @ moves * m * function.sigma.lipschitz


def _faces(problem: Problem, features: Array, witness: Witness) -> Range:
    """Boxes in (ξ, r) that every ray through a point of Θ meets, at or beyond it (Lemma 11.3).

    Take a box around Θ, which the witness may stretch along the weights. A ray leaves it through a
    face that looks away from 0. In a ball, a weight that meets no feature may as well be 0, so the
    box may be flat along it. Only a smooth σ depends on r.
    """
    weights = problem.weights
    is_needed = features[:, :-1].any(axis=0) | weights.is_sphere
    stretches = np.maximum(witness.floats("stretches", weights.d), np.where(is_needed, 1.0, 0.0))
    r = Range(0.0, math.inf) if problem.sigma.is_smooth else Range(1.0, 1.0)
    low = np.append(-stretches, [weights.box.low[-1], r.low])
    high = np.append(stretches, [weights.box.high[-1], r.high])

    faces = []
    for axis in range(weights.d + 1):
        is_this_axis = np.arange(len(low)) == axis
        if low[axis] < 0:
            faces.append(Range(low, np.where(is_this_axis, low, high)))
        if high[axis] > 0:
            faces.append(Range(np.where(is_this_axis, high, low), high))
    require(faces, "its box is a point")
    return Range(np.array([face.low for face in faces]), np.array([face.high for face in faces]))
