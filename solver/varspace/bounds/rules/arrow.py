"""The Newton equations of one side's clusters, whose matrix is an arrow.

A cluster's unknowns are its gains g_A, one vector for each pattern A, and its tops h, one number
for each column ũ_k. With the weights D of the links h_k ≥ g_A·ũ_k, its block of the matrix is

    H = Σ_Ak D_Ak·(e_k − ũ_k in g_A)·(…)ᵀ + diag(stiffness of the gains).

Clusters meet only through sums of their tops. So the Schur complement needs only the part of each
H⁻¹ that belongs to the tops. Within H, the tops alone are diagonal and the gains alone are block
diagonal, and whichever are more are eliminated first.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array
from varspace.common.tolerances import ROUNDING
from varspace.master.form import SolverFailure

_INVERSE_WORK = 2.5  # flops of a symmetric inverse over size³, at the speed of a matrix product


def inverse_root(matrices: Array) -> Array:
    """For each positive definite M along the last two axes, the lower triangular R with RᵀR = M⁻¹.

    M is overwritten.
    """
    np.einsum("...ii->...i", matrices)[...] *= 1 + ROUNDING
    for matrix in matrices.reshape(-1, *matrices.shape[-2:]):
        # LAPACK sees the transpose, and works in place.
        factor, failed = lapack.dpotrf(matrix.T, lower=0, overwrite_a=1)
        if failed:
            raise SolverFailure("the equations of the rules are singular")
        lapack.dtrtri(factor, lower=0, overwrite_c=1)
    return matrices


def times_inverse(roots: Array, vectors: Array) -> Array:
    """M⁻¹·v for each `inverse_root` and its vector."""
    return ((roots @ vectors[..., None]).mT @ roots)[..., 0, :]


class Links:
    """The part of every cluster's H that its links make.

    `columns` is (clusters, rows, tops), and `weights` is (clusters, patterns, tops). The first tops
    belong to atoms, which all clusters share. The last belong to the cluster's own rows.
    """

    def __init__(self, columns: Array, weights: Array) -> None:
        self._columns = columns
        self._weights = weights
        self.totals = weights.sum(axis=1)  # d = Σ_A D_A, the diagonal between the tops

    @cached_property
    def shares(self) -> Array:
        """D_A/d"""
        return self._weights / self.totals[:, None]

    @cached_property
    def net_weights(self) -> Array:
        """D_A − D_A²/d, which as a difference would cancel where one pattern outweighs the rest."""
        return self.shares * ((1 - np.eye(self._weights.shape[1])) @ self._weights)

    def to_gains(self, tops: Array) -> Array:
        """W·h, where −W is the part of H between gains and tops."""
        return (self._weights * tops[:, None]) @ self._columns.mT

    def to_tops(self, gains: Array) -> Array:
        """Wᵀ·g"""
        return np.einsum("cak,cak->ck", self._weights, gains @ self._columns)

    def without_tops(self, stiffness: Array) -> tuple[Array, Array]:
        """R = H_gg − W·d⁻¹·Wᵀ, which is left for the gains, and W·d⁻¹."""
        clusters, patterns, rows = stiffness.shape
        gains = patterns * rows
        spread = (self.shares[:, :, None] * self._columns[:, None]).reshape(clusters, gains, -1)
        reduced = np.empty((clusters, gains, gains))
        for cluster, own in enumerate(spread):
            halves = own * np.sqrt(self.totals[cluster])
            np.negative(halves @ halves.T, out=reduced[cluster])
        by_pattern = reduced.reshape(clusters, patterns, rows, patterns, rows)
        np.einsum("caiaj->caij", by_pattern)[...] = self._pattern_blocks(
            self.net_weights, stiffness
        )
        return reduced, spread

    def _pattern_blocks(self, weights: Array, stiffness: Array) -> Array:
        """Σ_k weight_Ak·ũ_k·ũ_kᵀ + diag(stiffness_A), for each pattern of each cluster."""
        blocks = np.empty((*stiffness.shape, stiffness.shape[2]))
        for cluster, columns in enumerate(self._columns):
            blocks[cluster] = (weights[cluster, :, None] * columns) @ columns.T
        np.einsum("...ii->...i", blocks)[...] += stiffness
        return blocks


class Elimination(Links, ABC):
    """The factors of every cluster's H. `stiffness` is (clusters, patterns, rows)."""

    core: Array  # H⁻¹ between the atoms' tops, summed over the clusters
    edges: Array  # for each cluster, H⁻¹ between its rows' tops and all its tops

    def __init__(self, columns: Array, weights: Array, stiffness: Array) -> None:
        super().__init__(columns, weights)
        self._atoms = columns.shape[2] - columns.shape[1]
        self._factorise(stiffness)

    @staticmethod
    @abstractmethod
    def flops(patterns: int, rows: int, tops: int) -> float:
        """For each cluster."""

    @abstractmethod
    def _factorise(self, stiffness: Array) -> None: ...

    @abstractmethod
    def solve(self, on_gains: Array, on_tops: Array) -> tuple[Array, Array]:
        """The gains and the tops that H takes to these."""


class TopsFirst(Elimination):
    """For small clusters. The tops' part of H⁻¹ is d⁻¹ + d⁻¹·Wᵀ·R⁻¹·W·d⁻¹."""

    @staticmethod
    def flops(patterns: int, rows: int, tops: int) -> float:
        gains = patterns * rows
        return gains * (tops**2 + 3 * gains * tops + _INVERSE_WORK * gains**2)

    def _factorise(self, stiffness: Array) -> None:
        atoms = self._atoms
        reduced, whitened = self.without_tops(stiffness)
        self._roots = inverse_root(reduced)
        for root, spread in zip(self._roots, whitened, strict=True):
            spread[...] = root @ spread

        of_atoms = whitened.reshape(-1, whitened.shape[2])[:, :atoms]
        self.core = of_atoms.T @ of_atoms
        np.einsum("ii->i", self.core)[...] += (1 / self.totals[:, :atoms]).sum(axis=0)
        self.edges = whitened[:, :, atoms:].mT @ whitened
        np.einsum("cii->ci", self.edges[:, :, atoms:])[...] += 1 / self.totals[:, atoms:]

    def solve(self, on_gains: Array, on_tops: Array) -> tuple[Array, Array]:
        reduced = on_gains + self.to_gains(on_tops / self.totals)
        gains = times_inverse(self._roots, reduced.reshape(len(reduced), -1)).reshape(reduced.shape)
        return gains, (on_tops + self.to_tops(gains)) / self.totals


class GainsFirst(Elimination):
    """For large clusters. The tops' part of H⁻¹ is the inverse of diag(d) − Wᵀ·H_gg⁻¹·W."""

    _PATTERNS_AT_ONCE = 16

    @staticmethod
    def flops(patterns: int, rows: int, tops: int) -> float:
        return tops * (patterns * rows * (tops + 4 * rows) + _INVERSE_WORK * tops**2)

    def _factorise(self, stiffness: Array) -> None:
        atoms = self._atoms
        self._roots = inverse_root(self._pattern_blocks(self._weights, stiffness))
        self._inverses = np.stack([self._inverse(cluster) for cluster in range(len(stiffness))])
        self.core = self._inverses[:, :atoms, :atoms].sum(axis=0)
        self.edges = self._inverses[:, atoms:]

    def _inverse(self, cluster: int) -> Array:
        columns = self._columns[cluster]
        reduced = np.diag(self.totals[cluster])
        for start in range(0, self._weights.shape[1], self._PATTERNS_AT_ONCE):
            batch = slice(start, start + self._PATTERNS_AT_ONCE)
            whitened = self._roots[cluster, batch] @ columns
            whitened *= self._weights[cluster, batch, None]
            whitened = whitened.reshape(-1, len(reduced))
            reduced -= whitened.T @ whitened
        np.einsum("ii->i", reduced)[...] += ROUNDING * self.totals[cluster]  # what has cancelled
        root = inverse_root(reduced)
        return root.T @ root

    def solve(self, on_gains: Array, on_tops: Array) -> tuple[Array, Array]:
        reduced = on_tops + self.to_tops(times_inverse(self._roots, on_gains))
        tops = (self._inverses @ reduced[..., None])[..., 0]
        return times_inverse(self._roots, on_gains + self.to_gains(tops)), tops


def cheaper_elimination(patterns: int, rows: int, tops: int) -> type[Elimination]:
    kinds: list[type[Elimination]] = [TopsFirst, GainsFirst]
    return min(kinds, key=lambda kind: kind.flops(patterns, rows, tops))
