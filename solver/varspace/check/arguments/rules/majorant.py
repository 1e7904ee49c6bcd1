"""The convex function Φ above ±p·σ(u). Chapter 10, docs/mathematics/rules.md.

With β the left slope of σ, ±p·σ(u) = ℓ·u + Σ c_j·ReLU(u_j), where ℓ = ±β·p and c = ±(1 − β)·p. The
c_j are the *bends*.
"""

from typing import NamedTuple

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.trees import binary_digits
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, U
from varspace.check.core.problem import Problem

_MOST_ENTRIES = 2**28


class Rules(NamedTuple):
    """One side's. Each cluster has some terms, of which the first are its members."""

    places: Array  # (clusters, terms), with no term twice in a row
    members: int
    gains: Array  # (clusters, 2^members, terms): the rule of each pattern, by its number


class Majorant(NamedTuple):
    """±p·σ(u) ≤ Φ(u) + allowance for every input u, where Φ(u) = Σ_C max_A matrix_CA·u."""

    matrix: Array  # (clusters, patterns, all terms)
    allowance: Interval

    def plus_allowance(self, greatest: float) -> float:
        return float((self.allowance + greatest).high)


def is_positive_in(members: int, terms: int) -> Array:
    """For each pattern and term of a cluster, whether the term is a member of the pattern."""
    is_positive = np.zeros((2**members, terms), bool)
    is_positive[:, :members] = binary_digits(np.arange(2**members), members)
    return is_positive


def majorant_of(problem: Problem, terms: Terms, sign: float, rules: Rules) -> Majorant:
    """What the shares leave of the bends, and the rounding of the first cluster's rules once they
    carry ℓ, are charged by the ranges of u (Lemma 10.2)."""
    clusters, patterns, _ = rules.gains.shape
    count = len(terms.dual)
    require(clusters * patterns * count <= _MOST_ENTRIES, "it has too many rules")
    gains, shares = _with_shares(rules)
    matrix = np.zeros((clusters, patterns, count))
    np.put_along_axis(matrix, rules.places[:, None], gains, axis=2)
    all_shares = np.zeros((clusters, count))
    np.put_along_axis(all_shares, rules.places, shares, axis=1)

    left = problem.sigma.left
    dual = sign * terms.dual
    bends = (Interval(1) - left) * dual
    unshared = (bends - Interval(all_shares.T).sum()).relu()

    linear = Interval(dual) * left
    matrix[0] += linear.middle
    errors = Interval(abs(matrix[0]).max(axis=0)) * U + linear.radius

    ranges = problem.ranges_by_layer[1].high[terms.inputs]
    return Majorant(matrix, allowance=(unshared + errors) @ ranges)


def _with_shares(rules: Rules) -> tuple[Array, Array]:
    """Gains g_A and shares v with Σ v_j·ReLU(u_j) ≤ g_A·u if u has the pattern A (Lemma 10.1).

    Where u_j may be at most 0, the gain is lowered to at most 0. The share is the least gain over
    the patterns in which u_j may be positive.
    """
    terms = rules.places.shape[1]
    is_positive = is_positive_in(rules.members, terms)
    may_be_positive = is_positive | (np.arange(terms) >= rules.members)
    gains = np.where(is_positive, rules.gains, np.minimum(rules.gains, 0.0))
    return gains, gains.min(axis=1, where=may_be_positive, initial=np.inf)
