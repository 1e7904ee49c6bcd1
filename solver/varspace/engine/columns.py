"""The master's current dictionary: which atoms come in, and which go."""

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.master.rows import orthonormal_rows
from varspace.model.neurons import Neurons, join
from varspace.model.problem import Problem

_MOST_WHEN_STALLED = 1200


class Columns:
    def __init__(self, problem: Problem, neurons: Neurons) -> None:
        self._problem, n = problem, len(problem.y)
        self.neurons, self.values = neurons, neurons.values(problem.sigma, problem.design)
        self._slack = np.zeros(len(neurons))  # 1 − |p·a|, averaged over recent rounds
        # With many inputs, fresh atoms are worth more than old ones.
        self._most_added = (n if problem.d < 4 else 2 * n) + 60
        self._most_kept = 3 * n + 150 + min(2 * n, 400 if problem.d < 4 else 50)
        self._probe = np.random.default_rng(0).normal(size=n)

    def active(self, weights: Array) -> Indices:
        """The heaviest atoms, at most N, without an interior point's faint remainder."""
        sizes = np.abs(weights)
        heaviest = np.argsort(-sizes)[: len(self._problem.y)]
        return heaviest[sizes[heaviest] > 1e-7 * sizes.max(initial=0.0)]

    def best_of(self, atoms: Neurons, dual: Array, floor: float) -> tuple[Neurons, float]:
        """The highest distinct atoms above `floor`, and the greatest |p·a| of all."""
        values = atoms.values(self._problem.sigma, self._problem.design)
        heights = np.nan_to_num(np.abs(dual @ values))
        order = np.argsort(-heights)
        order = order[heights[order] > floor]
        # Many starts reach the same summit.
        marks = np.abs(self._probe @ values[:, order]) / (np.abs(values).max(initial=0.0) or 1.0)
        resolution = np.clip(1e-3 * (heights.max(initial=0.0) - 1), 1e-9, 1e-6)
        distinct = np.sort(np.unique(np.round(marks / resolution), return_index=True)[1])
        return atoms.take(order[distinct][: self._most_added]), float(heights.max(initial=0.0))

    def add(self, atoms: Neurons) -> int:
        """Returns how many were new."""
        neurons, (old, _) = join([self.neurons, atoms])
        first = np.unique(old, return_index=True)[1]
        new = neurons.take(np.arange(len(first), len(neurons)))
        values = np.hstack(
            [self.values[:, first], new.values(self._problem.sigma, self._problem.design)]
        )
        self.neurons, self.values = neurons, values
        self._slack = np.append(self._slack[first], np.zeros(len(new)))
        return len(new)

    def make_room(self) -> None:
        """For a stalled loop. With few neurons in the optimum, slack atoms are what holds p."""
        self._most_kept = min(int(1.3 * self._most_kept), max(self._most_kept, _MOST_WHEN_STALLED))

    def drop_idle(self, weights: Array, dual: Array, accuracy: float) -> None:
        """Drop the atoms that have been far from tight for a while.

        Those with high leverage in the interior-point method's normal equations stay. Otherwise
        crowds of near copies push out lone atoms that the fit needs, and the loop cycles.
        """
        slack = np.maximum(1 - np.abs(dual @ self.values), 0.0)
        self._slack = (self._slack + slack) / 2
        if len(self.neurons) <= self._most_kept:
            return
        weighted = self.values / np.sqrt(slack + accuracy / 10)
        rows = orthonormal_rows(weighted, self._problem.free_basis).orthonormal
        idleness = self._slack.copy()
        idleness[np.argsort(-np.einsum("ij,ij->j", rows, rows))[: 2 * len(dual)]] = -1.0
        idleness[self.active(weights)] = -1.0
        kept = np.sort(np.argsort(idleness)[: self._most_kept])
        self.neurons, self.values = self.neurons.take(kept), self.values[:, kept]
        self._slack = self._slack[kept]
