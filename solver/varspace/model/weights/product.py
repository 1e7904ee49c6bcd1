"""A ball W with an interval B of its own."""

import itertools
import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights.base import ParameterSet
from varspace.model.weights.norms import norm, norm_gradient

_BIASES_PER_SHORT_WEIGHT = 4  # the faces b = low and b = high get this much less of a grid


class Product(ParameterSet):
    takes_bias = True
    dual_order: ClassVar[float]
    subscript: ClassVar[str]  # of the norm, in a summary

    @abstractmethod
    def _project_weights(self, weights: Array) -> Array: ...

    @abstractmethod
    def _mean_dual_norm(self, columns: Array) -> float:
        """A bound on the mean dual norm of Σ ε_i·x_i, from the lengths of the columns of X."""

    @property
    def is_box(self) -> bool:
        return self.d == 1

    @property
    def _far_ends(self) -> tuple[float, float]:
        """How far B reaches above 0, and below."""
        return max(self.high, 0.0), min(self.low, 0.0)

    def weight_support(self, vectors: Array) -> Array:
        return self.radius * norm(vectors, self.dual_order)

    def support(self, gradient: Array) -> Array:
        of_bias = np.maximum(self.low * gradient[..., -1], self.high * gradient[..., -1])
        return self.weight_support(gradient[..., :-1]) + of_bias

    def maximiser(self, gradient: Array) -> Array:
        bias = np.where(gradient[..., -1:] >= 0, self.high, self.low)
        weights = self.radius * norm_gradient(gradient[..., :-1], self.dual_order)
        return np.concatenate([weights, bias], axis=-1)

    def gauges(self, theta: Array) -> tuple[Array, ...]:
        bias = theta[..., -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.abs(bias) / np.abs(np.where(bias > 0, *self._far_ends))
        return norm(theta[..., :-1], self.order) / self.radius, np.where(bias == 0, 0.0, share)

    def normals(self, theta: Array) -> tuple[Array, ...]:
        of_weights, of_bias = np.zeros_like(theta), np.zeros_like(theta)
        of_weights[..., :-1] = norm_gradient(theta[..., :-1], self.order) / self.radius
        up, down = (1 / end if end else 0.0 for end in self._far_ends)
        of_bias[..., -1] = np.where(theta[..., -1] > 0, up, down)
        return of_weights, of_bias

    def project(self, theta: Array) -> Array:
        if self.is_box:
            return np.clip(theta, *self.corners)
        bias = np.clip(theta[..., -1:], self.low, self.high)
        return np.concatenate([self._project_weights(theta[..., :-1]), bias], axis=-1)

    def profile(self, count: int) -> list[tuple[float, float]]:
        ends, short = (self.low, self.high), count // _BIASES_PER_SHORT_WEIGHT
        sides = [(1.0, bias) for bias in np.linspace(*ends, count)]
        return [*sides, *itertools.product(np.arange(short) / max(short, 1), ends)]

    def mean_support(self, design: Array) -> float:
        of_weights = self.radius * self._mean_dual_norm(norm(design[:, :-1].T, 2))
        return of_weights + (self.high - self.low) / 2 * math.sqrt(len(design))

    def describe(self) -> str:
        return f"‖w‖{self.subscript} ≤ {self.radius:g}, b in [{self.low + 0.0:g}, {self.high:g}]"
