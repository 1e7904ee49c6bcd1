"""One Euclidean ball holds w and b together."""

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights.base import ParameterSet
from varspace.model.weights.norms import norm, norm_gradient


class Joint(ParameterSet):
    """`low` and `high` are ±radius."""

    kind, order, takes_bias = "joint", 2.0, False

    def weight_support(self, vectors: Array) -> Array:
        return self.radius * norm(vectors, 2)

    def support(self, gradient: Array) -> Array:
        return self.radius * norm(gradient, 2)

    def maximiser(self, gradient: Array) -> Array:
        return self.radius * norm_gradient(gradient, 2)

    def gauges(self, theta: Array) -> tuple[Array, ...]:
        return (norm(theta, 2) / self.radius,)

    def normals(self, theta: Array) -> tuple[Array, ...]:
        return (norm_gradient(theta, 2) / self.radius,)

    def project(self, theta: Array) -> Array:
        return theta / np.maximum(self.gauge(theta), 1.0)[..., None]

    def profile(self, count: int) -> list[tuple[float, float]]:
        angles = np.linspace(-np.pi / 2, np.pi / 2, count)
        lengths = np.where(np.abs(angles) < np.pi / 2, np.cos(angles), 0.0)
        return list(zip(lengths, np.sin(angles) * self.radius, strict=True))

    def mean_support(self, design: Array) -> float:
        return self.radius * float(norm(design.ravel(), 2))

    def describe(self) -> str:
        return f"‖(w, b)‖₂ ≤ {self.radius:g}"
