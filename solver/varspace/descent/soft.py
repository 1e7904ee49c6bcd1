"""A network in normal form whose kinks are rounded off, with its values on the data."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.tolerances import TINY
from varspace.model.activations.activation import normalized
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem


class SoftNetwork:
    """`rows` ends with the output weights, as the one row of a last layer. In a kinked neuron |u|
    becomes √(u² + smoothing²). `free` holds the coefficients of `problem.free_basis`.

    The rows that are passed may have any size. They are scaled to normal form, at equal values.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Sequence[Array],
        scales: Sequence[Array],
        smoothings: Sequence[Array],
        free: Array,
    ) -> None:
        self.problem = problem
        self.free = free
        sigma = problem.sigma
        self.rows = list(rows)
        self.scales = list(scales)
        self.smoothings = list(smoothings)
        self.values = [problem.design]
        self.inputs = list[Array]()
        for layer in range(len(scales)):
            if layer:
                gauge = np.abs(self.rows[layer]).sum(axis=1)
                gauge[gauge == 0] = 1.0
                self.rows[layer] = self.rows[layer] / gauge[:, None]
            else:
                self.rows[0], gauge = problem.parameters.to_boundary(self.rows[0])
            self.rows[layer + 1] = self.rows[layer + 1] * gauge**sigma.power
            self.scales[layer] = sigma.effective(scales[layer] * gauge)
            self.smoothings[layer] = smoothings[layer] / gauge
            self.inputs.append(self.values[-1] @ self.rows[layer].T)
            self.values.append(self._values_of(layer))
        self.norm = float(np.abs(self.rows[-1]).sum())
        self.fitted = self.values[-1] @ self.rows[-1][0] + problem.free_basis @ free

    @staticmethod
    def of(problem: Problem, neurons: Neurons, output: Array, free: Array) -> "SoftNetwork":
        smoothings = [np.zeros(width) for width in neurons.widths]
        return SoftNetwork(problem, [*neurons.rows, output[None]], neurons.scales, smoothings, free)

    @property
    def neurons(self) -> Neurons:
        return Neurons(tuple(self.rows[:-1]), tuple(self.scales))

    @property
    def size(self) -> int:
        """The number of neurons in all layers."""
        return sum(map(len, self.scales))

    def _kinks(self, layer: int) -> list[tuple[Mask | slice, float, float]]:
        """For each piecewise linear σ_s: its neurons, and its factors of u and of |u|."""
        sigma = self.problem.sigma
        scales = self.scales[layer]
        return [
            (
                slice(None) if sigma.degree else scales == scale,
                (right + left) / 2,
                (right - left) / 2,
            )
            for scale, (left, right) in sigma.kinks
        ]

    def _values_of(self, layer: int) -> Array:
        sigma = self.problem.sigma
        u = self.inputs[layer]
        smoothing = self.smoothings[layer]
        values = np.empty_like(u) if sigma.degree == 1 else normalized(sigma, u, self.scales[layer])
        for kinked, linear, bent in self._kinks(layer):
            part = u[:, kinked]
            values[:, kinked] = linear * part + bent * np.sqrt(part * part + smoothing[kinked] ** 2)
        return values

    @cached_property
    def derivatives(self) -> list[tuple[Array, Array]]:
        """For each hidden layer, the first and second derivatives of its values in its inputs."""
        sigma = self.problem.sigma
        found = []
        for layer, u in enumerate(self.inputs):
            slopes, bends = np.zeros((2, *u.shape))
            if sigma.degree != 1:
                curved = (self.scales[layer] > 0) & (self.scales[layer] < np.inf)
                scales = self.scales[layer][curved]
                _, slopes[:, curved], second = sigma.jet(scales * u[:, curved])
                bends[:, curved] = scales * second
            for kinked, linear, bent in self._kinks(layer):
                part = u[:, kinked]
                square = self.smoothings[layer][kinked] ** 2
                inverse = 1 / (np.sqrt(part * part + square) + TINY)
                slopes[:, kinked] = linear + bent * part * inverse
                bends[:, kinked] = bent * square * inverse * inverse * inverse
            found.append((slopes, bends))
        return found

    @cached_property
    def sensitivities(self) -> tuple[list[Array], list[Array]]:
        """∂f(x_i) by the value of each hidden neuron, and by the input of each row."""
        of_values = list[Array]()
        of_inputs = [np.ones((len(self.fitted), 1))]
        for rows, (slopes, _) in zip(self.rows[:0:-1], self.derivatives[::-1], strict=True):
            of_values.insert(0, of_inputs[0] @ rows)
            of_inputs.insert(0, of_values[0] * slopes)
        return of_values, of_inputs

    @cached_property
    def prices(self) -> list[Array]:
        """For each row, what a unit of its gauge adds to the norm."""
        prices = [np.ones(1)]
        for rows in self.rows[:0:-1]:
            prices.insert(0, self.problem.sigma.power * prices[0] @ np.abs(rows))
        return prices

    def with_rows(self, rows: Sequence[Array]) -> "SoftNetwork":
        return SoftNetwork(self.problem, rows, self.scales, self.smoothings, self.free)

    def smoothed(self, share: float) -> "SoftNetwork":
        """With each kink as wide as this share of its neuron's typical input."""
        smoothings = [share * np.sqrt((u * u).mean(axis=0)) for u in self.inputs]
        return SoftNetwork(self.problem, self.rows, self.scales, smoothings, self.free)

    def trimmed(self, share: float = 0.0) -> "SoftNetwork":
        """Without the weights that carry at most this share of the norm, and the neurons that are
        then cut off."""
        rows = list(self.rows)
        scales = list(self.scales)
        smoothings = list(self.smoothings)
        for layer in range(1, len(rows)):
            is_heavy = np.abs(rows[layer]) * self.prices[layer][:, None] > share * self.norm
            rows[layer] = rows[layer] * is_heavy
        upwards = range(len(scales))
        for layer in (*upwards, *reversed(upwards)):
            kept = rows[layer].any(axis=1) & rows[layer + 1].any(axis=0)
            rows[layer] = rows[layer][kept]
            rows[layer + 1] = rows[layer + 1][:, kept]
            scales[layer] = scales[layer][kept]
            smoothings[layer] = smoothings[layer][kept]
        if sum(map(np.count_nonzero, rows)) == sum(map(np.count_nonzero, self.rows)):
            return self
        return SoftNetwork(self.problem, rows, scales, smoothings, self.free)
