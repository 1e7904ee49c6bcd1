"""The dual, from which every lower end comes. Chapter 3, docs/mathematics/duality.md."""

import math
from typing import NamedTuple

import numpy as np
from flint import arb

from varspace.check.core.errors import CheckerFault
from varspace.check.core.exact import above, rational_matrix, rationals, solve_exactly
from varspace.check.core.intervals import Array, Interval
from varspace.check.core.outputs import by_output
from varspace.check.core.problem import Problem


class Dual(NamedTuple):
    """What an argument gets: a dual's total at each distinct input. That is a number, or a vector
    with an entry for each of several outputs."""

    exact: Array  # the rationals q_j, whose height is to be bounded
    rounded: Array  # doubles p_j, for which the witness was made; they need not be near the q_j


def normalised(dual: Array) -> Array:
    """Divided by the power of two that brings its largest entry into [1/2, 1).

    Any dual is valid, and this is the one that a witness speaks of.
    """
    _, exponent = np.frexp(abs(dual).max())
    return np.ldexp(dual, -exponent)


def orthogonal(problem: Problem, dual: Array) -> Array:
    """Rationals q near the doubles p, which are exactly orthogonal to the free part."""
    return _projected(problem, rationals(dual), problem.row_weights)


def orthogonal_for_labels(problem: Problem, dual: Array) -> Array:
    """As `orthogonal`, and with y_i·q_i ≥ 0.

    For that, each entry moves in proportion to its size. If one changes sign all the same, the dual
    0 is returned.
    """
    sizes = np.maximum(dual * problem.y, 0.0)
    cleared = sizes * problem.y  # the labels are ±1, so this clears entries of the wrong sign
    q = _projected(problem, rationals(cleared), mobility=sizes)
    return 0 * q if (q * rationals(problem.y) < 0).any() else q


def orthogonal_for_classes(problem: Problem, dual: Array) -> Array:
    """As `orthogonal`, and with rows that sum to 0.

    Each row loses its mean. The projection is linear and the same for every column, so it keeps
    these sums at 0. A row of 0 does not move.
    """
    p = rationals(dual)
    centred = p - p.sum(axis=1, keepdims=True) / p.shape[1]
    return _projected(problem, centred, mobility=dual.any(axis=1).astype(float))


def _projected(problem: Problem, dual: Array, mobility: Array) -> Array:
    """q = p − D·Φ·c, for each column p of these rationals (Lemma 3.2).

    The columns of Φ are the free functions, and D is diagonal with the non-negative `mobility`.
    Then Φᵀq = 0 if ΦᵀDΦ·c = Φᵀp. These are the normal equations of least squares, which have a
    solution if p is 0 wherever D is.
    """
    diagonal = rationals(mobility)
    free = problem.monomials
    weighted_free = free * problem.totals(diagonal)[:, None]
    projected = []
    for p in by_output(dual):
        columns = np.column_stack([weighted_free, problem.totals(p)])
        coefficients = solve_exactly(rational_matrix(free.T) * rational_matrix(columns))
        if coefficients is None:
            raise CheckerFault("the normal equations of the dual have no solution")
        projected.append(p - diagonal * (free @ coefficients)[problem.input_of_row])
    return np.column_stack(projected).reshape(dual.shape)


def along_directions(dual: Array, directions: Array) -> Array:
    """The dual q·Uᵀ for all outputs, from one for the directions U. It is orthogonal if q is."""
    product = rational_matrix(by_output(dual).T) * rational_matrix(rationals(directions.T))
    return np.array(product.tolist(), object)


def height_along_directions(height: float, directions: Array) -> float:
    """h(q·Uᵀ) ≤ ‖U‖₂·h(q), whether or not U is orthonormal (Lemma 16.2).

    ‖U‖₂² is an eigenvalue of UᵀU, so it is at most the largest ℓ¹ norm of a row of that matrix.
    """
    square = float((Interval(directions.T) @ directions).norm(1).max())
    return above(arb(square).sqrt() * height) if square < math.inf else math.inf
