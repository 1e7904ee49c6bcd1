"""The terms of a network of depth 2, without the sizes of their weights."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.network.neurons import Neurons, concatenate
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Terms:
    """Neurons, each with the direction of its output weight: a row of length 1, or ±1."""

    neurons: Neurons
    directions: Array  # with a column for each output, also for one

    def __len__(self) -> int:
        return len(self.neurons)

    def take(self, chosen: np.ndarray) -> "Terms":
        return Terms(self.neurons.take(chosen), self.directions[chosen])

    def joined(self, other: "Terms") -> "Terms":
        directions = np.vstack([self.directions, other.directions])
        return Terms(concatenate(self.neurons, other.neurons), directions)

    def columns(self, problem: Problem, design: Array) -> Array:
        """Each term's values in a column, with the outputs of one row of the design together."""
        values = self.neurons.values(problem.sigma, design)
        products = values[:, None, :] * self.directions.T
        return products.reshape(len(design) * self.directions.shape[1], len(self))
