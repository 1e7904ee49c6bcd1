"""The dual, from which every lower end comes. Chapter 3, docs/mathematics/duality.md."""

from typing import NamedTuple

import numpy as np

from varspace.check.core.errors import CheckerFault
from varspace.check.core.exact import rational_matrix, rationals, solve_exactly
from varspace.check.core.intervals import Array
from varspace.check.core.problem import Problem


class Dual(NamedTuple):
    """What an argument gets: a dual's total at each distinct input."""

    exact: Array  # the rationals q_j, whose height is to be bounded
    rounded: Array  # doubles p_j, for which the witness was made; they need not be near the q_j


def normalised(dual: Array) -> Array:
    """Divided by the power of two that brings its largest entry into [1/2, 1).

    Any dual is valid, and this is the one that a witness speaks of.
    """
    _, exponent = np.frexp(abs(dual).max())
    return np.ldexp(dual, -exponent)


def orthogonal(problem: Problem, dual: Array, keeps_signs: bool) -> Array:
    """Rationals q near the doubles p that are exactly orthogonal to the free part (Lemma 3.2).

    Let the columns of Φ be the free functions, and let D be diagonal and non-negative. Then
    q = p − D·Φ·c has Φᵀq = 0 if ΦᵀDΦ·c = Φᵀp. These are the normal equations of least squares,
    which have a solution if p is 0 wherever D is.

    If the dual `keeps_signs`, the result also has y_i·q_i ≥ 0. For that, each entry moves in
    proportion to its size, and if one changes sign all the same, the dual 0 is returned.
    """
    if keeps_signs:
        mobility = np.maximum(dual * problem.y, 0.0)
        dual = mobility * problem.y  # the labels are ±1, so this clears entries of the wrong sign
    else:
        mobility = problem.row_weights
    p = rationals(dual)
    diagonal = rationals(mobility)

    free = problem.monomials
    weighted_free = free * problem.totals(diagonal)[:, None]
    columns = np.column_stack([weighted_free, problem.totals(p)])
    coefficients = solve_exactly(rational_matrix(free.T) * rational_matrix(columns))
    if coefficients is None:
        raise CheckerFault("the normal equations of the dual have no solution")
    q = p - diagonal * (free @ coefficients)[problem.input_of_row]

    if keeps_signs and (q * rationals(problem.y) < 0).any():
        return 0 * q
    return q
