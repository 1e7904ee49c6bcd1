"""Layers that climb by Newton steps: σ_s with its two limits as kinks, and ReLU^m."""

from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.pricing.first_layer import FirstLayer

# Soft scales are s times the largest input, and sharp ones s times the input's step between points.
_SOFTEST_START = 0.1
_SOFTEST_SAMPLE = 0.5
_SHARP = 4.0
_SHARPEST_SAMPLE = 8.0
_SCALE_SPREAD = 0.7  # of a neighbour's log s


class SmoothLayer(FirstLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree is None

    def _steps(self, theta: Array, anchors: Indices) -> Array:
        """How far apart each neuron's inputs at its anchor and the next point can be. Far from 0, a
        neuron that bends among the data has a short w, since its bias is bounded."""
        parameters = self.problem.parameters
        spacing = parameters.weight_support(self._neighbours(anchors))
        lengths = parameters.gauges(theta)[0]
        spacing = np.where(spacing > 0, spacing, self._landscape.size)
        return spacing * np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def _bounding_box(self) -> tuple[Array, Array]:
        return self.problem.design.min(axis=0), self.problem.design.max(axis=0)

    def _sizes(self, theta: Array) -> Array:
        """At least each neuron's largest input on the data."""
        low, high = self._bounding_box
        sizes = np.abs(theta @ (low + high)) / 2 + np.abs(theta) @ (high - low) / 2
        return np.where(sizes > 0, sizes, self._landscape.size)

    def _start(self) -> Neurons:
        atoms = super()._start()
        if len(set(self.sigma.at_infinity)) > 1:
            return atoms
        # σ_∞ has no kink, so only finite scales can tell the points apart.
        rows = self._first_anchors()
        at_points = self._across_gaps(rows, 0.0)
        between = self._across_gaps(rows, 0.5)[: len(rows)]
        return union(
            atoms,
            Neurons.shallow(at_points, _SHARP / 2 / self._steps(at_points, np.tile(rows, 2))),
            Neurons.shallow(between, _SHARP / self._steps(between, rows)),
        )

    def sample(self, anchors: Indices) -> Neurons:
        theta = super().sample(anchors).rows[0]
        softest = _SOFTEST_SAMPLE / self._sizes(theta)
        ratio = _SHARPEST_SAMPLE / self._steps(theta, anchors) / softest
        return Neurons.shallow(theta, softest * ratio ** self.random.random(len(anchors)))

    def perturb(self, atoms: Neurons) -> Neurons:
        theta = super().perturb(atoms).rows[0]
        factors = self.random.lognormal(0, _SCALE_SPREAD, len(theta))
        return Neurons.shallow(theta, self._finite(atoms) * factors)

    def _finite(self, atoms: Neurons) -> Array:
        """Scales that Newton steps can leave: the limits become soft and sharp neurons."""
        theta = atoms.rows[0]
        anchors = self.random.integers(len(self.problem.y), size=len(atoms))
        sharp = _SHARP / self._steps(theta, anchors)
        soft = np.maximum(atoms.scales[0], _SOFTEST_START / self._sizes(theta))
        return np.where(atoms.scales[0] == np.inf, sharp, soft)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        theta = starts.rows[0]
        scales = self._finite(starts)
        limits = self._climb_kinks(duals, theta, accuracy)
        return union(*limits, self._climb_by_newton(duals, theta, scales, accuracy))


class PowerLayer(FirstLayer):
    """ReLU^m with m ≥ 2, which has no scales."""

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree not in (None, 1)

    def _start(self) -> Neurons:
        bent = self._across_gaps(self._first_anchors(), 0.0)
        at_points = Neurons.shallow(np.vstack([self._axes, bent]))
        return union(super()._start(), at_points)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        return union(self._climb_by_newton(duals, starts.rows[0], starts.scales[0], accuracy))
