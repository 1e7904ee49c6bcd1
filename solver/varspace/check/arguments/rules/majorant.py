"""The convex functions Φ, level by level. Chapter 10, docs/mathematics/rules.md.

With β the left slope of σ, a linear function ℓ has ±ℓ·σ(u) = ±β·ℓ·u + Σ c_j·ReLU(u_j), where
c = ±(1 − β)·ℓ. The c_j are its *bends*.
"""

from typing import NamedTuple

import numpy as np

from varspace.check.arguments.trees import binary_digits
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, U

MOST_ENTRIES = 2**28  # of the rules of one level, as a dense matrix


class Clusters(NamedTuple):
    """One side's. Each has some terms, of which the first are its members."""

    places: Array  # (clusters, terms), with no term twice in a row
    members: int


class Majorant(NamedTuple):
    """Φ(u) = linear·u + Σ_C max_A rules_CA·u. What it stands for is at most Φ + allowance."""

    clusters: Clusters
    linear: Interval
    rules: Array  # (clusters, histories, terms)
    allowance: Interval


class Flat(NamedTuple):
    """The same, with Φ(u) = Σ_C max_A matrix_CA·u."""

    matrix: Array  # (clusters, histories, all terms)
    allowance: Interval

    def plus_allowance(self, greatest: float) -> float:
        return float((self.allowance + greatest).high)


def is_positive_in(members: int, terms: int) -> Array:
    """For each pattern and term of a cluster, whether the term is a member of the pattern."""
    is_positive = np.zeros((2**members, terms), bool)
    is_positive[:, :members] = binary_digits(np.arange(2**members), members)
    return is_positive


def of_dual(dual: Array, clusters: Clusters) -> Majorant:
    """p·u itself, in which each cluster has the one rule 0."""
    count, terms = clusters.places.shape
    return Majorant(clusters, Interval(dual), np.zeros((count, 1, terms)), Interval(0.0))


def through_layer(
    outer: Majorant, sign: float, left: float, gains: Array, ranges: Array
) -> Majorant:
    """The majorant of Φ(±σ(u)), where the gains g turn each rule f into the rules ±β·f + g.

    What the shares leave of the linear part's bends, and the rounding of the new rules, are charged
    by the ranges of u (Lemma 10.2).
    """
    count, histories, terms = gains.shape
    require(count * histories * len(ranges) <= MOST_ENTRIES, "it has too many rules")
    slope = sign * left
    bend = (Interval(1) - left) * sign
    gains, shares = _with_shares(outer.clusters.members, gains, bend * outer.rules)
    unshared = (outer.linear * bend - _summed(outer, shares)).relu()

    rules = Interval(outer.rules[:, :, None]) * slope + gains
    errors = _summed(outer, rules.radius.max(axis=(1, 2)))
    allowance = outer.allowance + (unshared + errors) @ ranges
    doubles = rules.middle.reshape(count, histories, terms)
    return Majorant(outer.clusters, outer.linear * slope, doubles, allowance)


def _with_shares(members: int, gains: Array, bends: Interval) -> tuple[Array, Array]:
    """Gains g and shares v with Σ (c_j + v_j)·ReLU(u_j) ≤ g·u, for the bends c of each outer rule
    and its gains g for the pattern of u (Lemma 10.1).

    Where u_j may be at most 0, the gain is lowered to at most 0. The share is the least g_j − c_j
    over the outer rules, and over the patterns in which u_j may be positive.
    """
    count, _, terms = gains.shape
    is_positive = is_positive_in(members, terms)
    may_be_positive = is_positive | (np.arange(terms) >= members)
    gains = gains.reshape(count, -1, *is_positive.shape)
    gains = np.where(is_positive, gains, np.minimum(gains, 0.0))
    least = gains.min(axis=2, where=may_be_positive, initial=np.inf)
    return gains, (least - bends).low.min(axis=1)


def _summed(majorant: Majorant, of_clusters: Array) -> Interval:
    """For each term, over the clusters that hold it."""
    at_all_terms = np.zeros((len(of_clusters), len(majorant.linear.middle)))
    np.put_along_axis(at_all_terms, majorant.clusters.places, of_clusters, axis=1)
    return Interval(at_all_terms.T).sum()


def flattened(majorant: Majorant, ranges: Array) -> Flat:
    """The first cluster takes the linear part, and the ranges of u bound the rounding of that
    (Lemma 10.2)."""
    matrix = np.zeros((*majorant.rules.shape[:2], len(ranges)))
    np.put_along_axis(matrix, majorant.clusters.places[:, None], majorant.rules, axis=2)
    matrix[0] += majorant.linear.middle
    errors = Interval(abs(matrix[0]).max(axis=0)) * U + majorant.linear.radius
    return Flat(matrix, majorant.allowance + errors @ ranges)
