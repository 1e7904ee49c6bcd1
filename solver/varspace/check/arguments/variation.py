"""The bound by the variation of slopes. Chapter 8, docs/mathematics/variation.md."""

import numpy as np
from flint import arb

from varspace.check.core.duality import Dual
from varspace.check.core.exact import above, rationals, tail_sums
from varspace.check.core.intervals import Array
from varspace.check.core.problem import Problem
from varspace.check.core.witness import Witness

SCOPE = "one input, and an activation that is no higher power of ReLU"


def applies(problem: Problem) -> bool:
    return problem.weights.d == 1 and problem.sigma.power == 1


def height(problem: Problem, dual: Dual, witness: Witness) -> float:
    """H = R·Λ^(L − 1)·(max ψ − min ψ) + |Σ q|·ρ_n, where Λ = (κ + |β₊|)/2 (Lemma 8.2).

    An atom's changes of slope add up to 0, so ψ may be measured from the middle of its range. Their
    sizes add up to at most 2·R·Λ^(L − 1), by Theorem 2 of docs/mathematics/depth.md.
    """
    sigma = problem.sigma
    potential = _potential(rationals(problem.inputs[:, 0]), dual.exact)
    growth = ((arb(sigma.variation) + abs(sigma.right)) / 2) ** (problem.depth - 1)
    of_slopes = growth * problem.weights.radius * (potential.max() - potential.min())
    of_last_input = abs(dual.exact.sum()) * arb(problem.ranges[-1])
    return above(of_slopes + of_last_input)


def _potential(x: Array, dual: Array) -> Array:
    """The ψ with q·a = (Σ q)·a_n − Σ ψ_j·(the change of a's slope at x_j) (Lemma 8.1).

    The slope is that of the broken line through a, and 0 outside the inputs. Summing by parts once
    moves the running sums of q onto the slopes, and summing again moves ψ onto their changes.
    """
    running_sums = np.cumsum(dual)[:-1]
    return tail_sums(running_sums * np.diff(x))
