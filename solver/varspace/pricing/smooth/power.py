"""A layer of ReLU^m with m ≥ 2: smooth enough for Newton steps, and without scales."""

import numpy as np

from varspace.pricing.first_layer import FirstLayer
from varspace.common.checks import Array
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem


class PowerLayer(FirstLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree not in (None, 1)

    def _start(self) -> Neurons:
        at_points = Neurons.shallow(np.vstack([self._axes, self._across_gaps(0.0)]))
        return union(super()._start(), at_points)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        return union(self._climb_by_newton(duals, starts.rows[0], starts.scales[0], accuracy))
