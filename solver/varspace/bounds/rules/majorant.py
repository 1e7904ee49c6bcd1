"""The convex functions Φ that decision rules put above ±p·σ(u), and above Φ(±σ(u)) in turn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.bounds.rules.clusters import Clusters
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS
from varspace.model.activations.formulas import Formulas

SIGNS = (1, -1)

Path = tuple[int, ...]
"""A sign for each layer that rules have passed, from the last one down. The first is the side."""

_ENTRIES_AT_ONCE = 2**17


def paths_from(path: Path, levels: int) -> list[Path]:
    """This path and its continuations up to so many signs. Each is followed at once by its own."""
    if len(path) == levels:
        return [path]
    return [path, *(each for sign in SIGNS for each in paths_from((*path, sign), levels))]


def sides_of(sigma: Formulas, totals: Array) -> list[tuple[Array, Array]]:
    """For p and −p, the factors of u and of u⁺ in ±p·σ(u)."""
    left, right = sigma.at_zero
    return [(left * signed, (right - left) * signed) for signed in (totals, -totals)]


@dataclass(frozen=True, eq=False)
class Majorant:
    """Φ(u) = linear·u + Σ_C max_A rule_CA·u.

    The function that it stands for is at most the computed Φ(u) plus Σ shortfall_j·|u_j|.
    """

    clusters: Clusters
    linear: Array
    rules: Array  # (clusters, histories, terms), where a history has a pattern for each level
    shortfall: Array

    @staticmethod
    def of_dual(totals: Array, clusters: Clusters) -> "Majorant":
        """p·u itself."""
        count, _, terms = clusters.shape
        return Majorant(clusters, totals, np.zeros((count, 1, terms)), np.zeros_like(totals))

    def through(self, left: float, right: float, gains: Array) -> "Majorant":
        """The majorant of Φ(left·u + (right − left)·u⁺), from any gains at all.

        A rule g has the bends (right − left)·g. A cluster answers for its rules' own bends, and for
        a share of those of the linear part: the least that a gain has to spare where u_j may be
        positive. What the shares leave of these bends falls short, and so does the rounding.
        """
        clusters = self.clusters
        count, patterns, terms = clusters.shape
        bend = right - left
        outer = self.rules[:, :, None]
        gains = gains.reshape(count, -1, patterns, terms)
        gains = np.where(clusters.is_positive, gains, np.minimum(gains, 0.0))
        shares = np.where(clusters.may_be_positive, gains - bend * outer, np.inf).min(axis=(1, 2))
        unshared = np.maximum(bend * self.linear - self._summed(shares), 0.0)

        growth = abs(left) + abs(bend)
        sizes = self._summed((np.abs(gains) + growth * np.abs(outer)).max(axis=(1, 2)))
        ulps = TERM_ULPS + 2 * len(self.linear) + count
        rules = (left * outer + gains).reshape(count, -1, terms)
        return Majorant(clusters, left * self.linear, rules, unshared + ulps * EPSILON * sizes)

    def _summed(self, of_clusters: Array) -> Array:
        """For each term, over the clusters that hold it."""
        places = self.clusters.places.ravel()
        return np.bincount(places, of_clusters.ravel(), len(self.linear)).astype(float)

    @cached_property
    def matrix(self) -> Array:
        """(histories, clusters, all terms). The first cluster carries the linear part."""
        count, histories, _ = self.rules.shape
        matrix = np.zeros((count, len(self.linear), histories))
        np.add.at(matrix, (np.arange(count)[:, None], self.clusters.places), self.rules.mT)
        matrix[0] += self.linear[:, None]
        return np.ascontiguousarray(matrix.transpose(2, 0, 1))

    def at(self, inputs: Array) -> Array:
        """Two rows: Φ(u) and Φ(−u) for each column u."""
        histories, count, terms = self.matrix.shape
        values = np.empty((2, inputs.shape[1]))
        step = 1 + _ENTRIES_AT_ONCE // (histories * count)
        for start in range(0, inputs.shape[1], step):
            batch = slice(start, start + step)
            linear = self.matrix.reshape(-1, terms) @ inputs[:, batch]
            linear = linear.reshape(histories, count, -1)
            values[0, batch] = linear.max(axis=0).sum(axis=0)
            values[1, batch] = -linear.min(axis=0).sum(axis=0)
        return values

    def with_gradient(self, inputs: Array) -> tuple[Array, Array]:
        """Φ(u) for each column u, and the sum of the rules that attain it."""
        rules = self.matrix.reshape(-1, len(inputs))
        linear = (rules @ inputs).reshape(*self.matrix.shape[:2], -1)
        tops = linear.max(axis=0)
        attains = (linear == tops).astype(float)
        attains /= attains.sum(axis=0)
        return tops.sum(axis=0), rules.T @ attains.reshape(len(rules), -1)
