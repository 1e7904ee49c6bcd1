"""The convex function Φ that decision rules put above ±p·σ(u)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.bounds.rules.clusters import Clusters
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS
from varspace.model.activations.formulas import Formulas

_ENTRIES_AT_ONCE = 2**17


def sides_of(sigma: Formulas, totals: Array) -> list[tuple[Array, Array]]:
    """For p and −p, the factors of u and of u⁺ in ±p·σ(u)."""
    left, right = sigma.at_zero
    return [(left * signed, (right - left) * signed) for signed in (totals, -totals)]


@dataclass(frozen=True, eq=False)
class Majorant:
    """Φ(u) = linear·u + Σ_C max_A g_CA·u, for the function linear·u + bends·u⁺."""

    linear: Array
    bends: Array
    clusters: Clusters
    gains: Array  # (clusters, patterns, terms); not positive unless the pattern says that u is

    @staticmethod
    def of(linear: Array, bends: Array, clusters: Clusters, gains: Array) -> "Majorant":
        """From any gains at all."""
        gains = np.where(clusters.is_positive, gains, np.minimum(gains, 0.0))
        return Majorant(linear, bends, clusters, gains)

    @cached_property
    def matrix(self) -> Array:
        """(patterns, clusters, all terms). The first cluster carries the linear part."""
        count, patterns, _ = self.clusters.shape
        matrix = np.zeros((count, len(self.linear), patterns))
        np.add.at(matrix, (np.arange(count)[:, None], self.clusters.places), self.gains.mT)
        matrix[0] += self.linear[:, None]
        return np.ascontiguousarray(matrix.transpose(2, 0, 1))

    def at(self, inputs: Array) -> Array:
        """Two rows: Φ(u) and Φ(−u) for each column u."""
        patterns, count, terms = self.matrix.shape
        values = np.empty((2, inputs.shape[1]))
        step = 1 + _ENTRIES_AT_ONCE // (patterns * count)
        for start in range(0, inputs.shape[1], step):
            batch = slice(start, start + step)
            linear = (self.matrix.reshape(-1, terms) @ inputs[:, batch]).reshape(
                patterns, count, -1
            )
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

    def allowance(self, ranges: Array) -> float:
        """How far the function can be above the computed Φ, where each |u_j| ≤ range_j.

        A cluster answers for the share v_j = min g_Aj of a bend, over the patterns in which u_j
        may be positive. The ranges bound what the shares leave of the bends, and the rounding.
        """
        places = self.clusters.places
        shares = np.where(self.clusters.may_be_positive, self.gains, np.inf).min(axis=1)
        left = self.bends - np.bincount(places.ravel(), shares.ravel(), len(ranges))
        size = (np.abs(self.gains).max(axis=1) * ranges[places]).sum()
        ulps = TERM_ULPS + 2 * len(ranges) + len(places)
        return float(np.maximum(left, 0.0) @ ranges + ulps * EPSILON * size)
