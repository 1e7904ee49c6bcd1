"""A layer of σ_s with s in [0, ∞]: Newton steps at finite scales, and the two limits as kinks."""

from functools import cached_property

import numpy as np

from varspace.atoms.first_layer import FirstLayer
from varspace.common.checks import Array, Indices
from varspace.model.neurons import Neurons, union
from varspace.model.problem import Problem

# Soft scales are s times the largest input, and sharp ones s times the input's step between points.
_SOFTEST_START, _SOFTEST_SAMPLE = 0.1, 0.5
_SHARP, _SHARPEST_SAMPLE = 4.0, 8.0
_SCALE_SPREAD = 0.7  # of a neighbour's log s


class SmoothLayer(FirstLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree is None

    @cached_property
    def _spacing(self) -> Array:
        """How far apart a neuron's inputs at neighbouring points can be."""
        spacing = self.problem.parameters.weight_support(self._neighbours)
        return np.where(spacing > 0, spacing, self._landscape.size)

    def _start(self) -> Neurons:
        atoms, sharp = super()._start(), _SHARP / self._spacing
        if len(set(self.sigma.at_infinity)) > 1:
            return atoms
        # σ_∞ has no kink, so only finite scales can tell the points apart.
        at_points = Neurons.shallow(self._across_gaps(0.0), np.tile(sharp / 2, 2))
        return union(atoms, at_points, Neurons.shallow(self._across_gaps(0.5)[: len(sharp)], sharp))

    def sample(self, anchors: Indices) -> Neurons:
        theta, softest = super().sample(anchors).rows[0], _SOFTEST_SAMPLE / self._landscape.size
        ratio = _SHARPEST_SAMPLE / self._spacing[anchors] / softest
        return Neurons.shallow(theta, softest * ratio ** self.random.random(len(anchors)))

    def perturb(self, atoms: Neurons) -> Neurons:
        theta, scales = super().perturb(atoms).rows[0], self._finite(atoms.scales[0])
        return Neurons.shallow(theta, scales * self.random.lognormal(0, _SCALE_SPREAD, len(theta)))

    def _finite(self, scales: Array) -> Array:
        """Scales that Newton steps can leave: the limits become soft and sharp neurons."""
        sharp = self.random.choice(_SHARP / self._spacing, len(scales))
        soft = np.maximum(scales, _SOFTEST_START / self._landscape.size)
        return np.where(scales == np.inf, sharp, soft)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        theta, scales = starts.rows[0], self._finite(starts.scales[0])
        limits = self._climb_kinks(duals, theta, accuracy)
        return union(*limits, self._climb_by_newton(duals, theta, scales, accuracy))
