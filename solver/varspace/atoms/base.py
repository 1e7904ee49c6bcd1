"""What pricing does at every depth: choose starts, and climb from them."""

from abc import ABC, abstractmethod

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.neurons import Neurons, concatenate
from varspace.model.problem import Problem


class Search(ABC):
    """Local search among the atoms of one depth."""

    def __init__(self, problem: Problem, random: np.random.Generator, clock: Clock) -> None:
        self.problem, self.sigma, self.random, self.clock = problem, problem.sigma, random, clock

    @abstractmethod
    def start(self) -> Neurons:
        """A small dictionary with sharp atoms at the data, so that it can interpolate."""

    @abstractmethod
    def sample(self, anchors: np.ndarray) -> Neurons:
        """One random atom per anchor, bending near that row of the data."""

    @abstractmethod
    def perturb(self, atoms: Neurons) -> Neurons:
        """A random neighbour of each atom."""

    @abstractmethod
    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        """Atoms that raise duals[k]·a from starts[k]; any number of them, in any order."""

    def values(self, atoms: Neurons) -> Array:
        return atoms.values(self.sigma, self.problem.design)

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """Atoms with a large |p·a|, from the active ones, their neighbours and fresh samples."""
        n = len(dual)
        starts = [active, self.promising(dual, effort * max(16, n // 3))]
        if len(active):
            copies = self.random.integers(len(active), size=effort * max(16, n // 2))
            starts.append(self._best_of(4, self.perturb(active.take(copies.repeat(4))), dual))
        atoms = concatenate(*starts)
        return self.climb(facing(dual @ self.values(atoms), dual), atoms, accuracy)

    def respond(self, duals: Array, hints: Neurons, accuracy: float) -> Neurons:
        """For the layer above: atoms with a large |duals[k]·a|, near hints[k] or anywhere."""
        n = duals.shape[1]
        samples = self.sample(self.random.integers(n, size=min(8 * n + 100, 1000)))
        explorers = duals[::3]
        best = np.abs(explorers @ self.values(samples)).argmax(axis=1)
        atoms, duals = concatenate(hints, samples.take(best)), np.vstack([duals, explorers])
        heights = np.einsum("ki,ik->k", duals, self.values(atoms))
        return self.climb(facing(heights, duals), atoms, accuracy)

    def promising(self, dual: Array, count: int) -> Neurons:
        """The best of several samples at each of `count` anchors, which keeps the starts apart."""
        tries = int(np.clip(2e5 / (count * len(dual)), 4, 16))
        anchors = np.resize(self.random.permutation(len(dual)), count)
        return self._best_of(tries, self.sample(anchors.repeat(tries)), dual)

    def _best_of(self, tries: int, atoms: Neurons, dual: Array) -> Neurons:
        heights = np.abs(dual @ self.values(atoms)).reshape(-1, tries)
        return atoms.take(heights.argmax(axis=1) + tries * np.arange(len(heights)))


def facing(heights: Array, duals: Array) -> Array:
    """±p for each start, whichever it already agrees with."""
    return np.where(heights < 0, -1.0, 1.0)[:, None] * duals
