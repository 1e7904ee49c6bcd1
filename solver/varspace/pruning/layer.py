"""The last hidden layer as movable points, the layers below it held fixed."""

from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import FIT
from varspace.model.landscape import Landscape
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

ON_KINK = FIT
"""An input this small, relative to the neuron's largest, is taken to sit on the kink."""

_MOST_SHIFT = 1e-4  # a neuron that must move further was not near its kinks after all


def input_signs(inputs: Array, tolerance: float = ON_KINK) -> Array:
    """The signs of (K, N) inputs, 0 on the kink."""
    sizes = np.abs(inputs)
    return np.sign(inputs) * (sizes > tolerance * sizes.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class LastLayer:
    problem: Problem
    below: Neurons
    columns: Indices | None  # which neurons below each ξ refers to; None in the first layer
    landscape: Landscape
    xi: Array
    scales: Array
    pinned: Mask

    @staticmethod
    def of(problem: Problem, neurons: Neurons, near: float) -> "LastLayer":
        """Inputs within `near` of a kink, relatively, are pinned to it."""
        rows = neurons.rows[-1]
        scales = neurons.scales[-1]
        sigma = problem.sigma
        columns = None
        if neurons.depth == 2:
            landscape = Landscape.first_layer(sigma, problem.design, problem.parameters)
            xi = rows / problem.parameters.extent
        else:
            fan_in = int((rows != 0).sum(axis=1).max(initial=0))
            columns = np.argsort(rows == 0, axis=1, kind="stable")[:, :fan_in]
            landscape = Landscape.over_atoms(sigma, neurons.inputs(sigma, problem.design), columns)
            xi = np.pad(np.take_along_axis(rows, columns, axis=1), ((0, 0), (0, 1)))
        pinned = input_signs(landscape.inputs(xi), near) == 0
        pinned &= landscape.has_kink(scales)[:, None]
        return LastLayer(problem, neurons.below(), columns, landscape, xi, scales, pinned)

    @property
    def has_scale(self) -> Mask:
        return self.problem.sigma.can_move(self.scales)

    def on_kinks(self) -> "LastLayer":
        """With the inputs that are nearly on a kink put exactly there."""
        face = self.landscape.face(self.xi, 0 * self.xi)[0]
        xi = self.landscape.pin(self.xi, face, self.pinned)[0]
        is_short = np.abs(xi - self.xi).max(axis=1, keepdims=True) < _MOST_SHIFT
        shift = np.where(is_short, xi - self.xi, 0.0)
        return self.moved(np.pad(shift, ((0, 0), (0, 1))))

    def moved(self, step: Array) -> "LastLayer":
        """After a step in (ξ, log s), back on the boundary."""
        xi = self.xi + step[:, :-1]
        xi, scales = self.landscape.retract(xi, self.scales * np.exp(step[:, -1]))
        return replace(self, xi=xi, scales=scales)

    def neurons(self) -> Neurons:
        if self.columns is None:
            parameters = self.problem.parameters
            return Neurons.shallow(parameters.project(self.xi * parameters.extent), self.scales)
        rows = np.zeros((len(self.xi), len(self.below)))
        np.put_along_axis(rows, self.columns, self.xi[:, :-1], axis=1)
        return self.below.topped(rows, self.scales)
