"""Bounds from the ranges of the atoms. Chapter 5, docs/mathematics/lipschitz.md."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from varspace.check.core.duality import Dual
from varspace.check.core.errors import require
from varspace.check.core.exact import above, as_interval, balls, rationals
from varspace.check.core.intervals import Array
from varspace.check.core.outputs import lengths
from varspace.check.core.problem import Problem
from varspace.check.core.witness import ANY, Witness


class Terms(NamedTuple):
    """A dual of doubles that is 0 outside some of the inputs. There is at least one."""

    inputs: Array  # the j of each term, in the order of the witness's arrays
    dual: Array  # its p_j


def height(problem: Problem, dual: Dual, witness: Witness) -> float:
    """The trivial bound Σ |q_j|·ρ_j."""
    return plus_rest(problem, 0.0, dual.exact)


def plus_rest(problem: Problem, height_of_part: float, rest: Array) -> float:
    """h(part + rest) ≤ h(part) + Σ |rest_j|·ρ_j (Lemma 5.2), since every atom has |a_j| ≤ ρ_j.

    With several outputs, |rest_j| is a length.
    """
    return above(height_of_part + lengths(rest) @ balls(problem.ranges))


def with_rest(
    height_of_terms: Callable[[Problem, Terms, Witness], float],
) -> Callable[[Problem, Dual, Witness], float]:
    """An argument for q, from one for the doubles p at the inputs that the witness lists.

    The rest, which is q less that part, is charged by Lemma 5.2.
    """

    def height_of_dual(problem: Problem, dual: Dual, witness: Witness) -> float:
        inputs = problem.input_of_row[witness.indices("rows", range(len(problem.y)), ANY)]
        require(len(np.unique(inputs)) == len(inputs), "it lists an input twice")
        terms = Terms(inputs, dual.rounded[inputs])
        rest = dual.exact.copy()
        rest[inputs] -= rationals(terms.dual)
        of_terms = height_of_terms(problem, terms, witness) if len(inputs) else 0.0
        return plus_rest(problem, of_terms, rest)

    return height_of_dual


def height_if_linear(problem: Problem, dual: Dual) -> float:
    """For σ(t) = t, the height at any depth is reach(Σ q_j·A_j) (Lemma 5.3).

    Every atom is then a mixture of the functions A_j·ξ.
    """
    return float(problem.weights.reach(as_interval(balls(dual.exact)) @ problem.design))
