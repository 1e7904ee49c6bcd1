"""The built-in sets W×B."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights.base import ParameterSet
from varspace.model.weights.norms import norm, norm_gradient


class Product(ParameterSet):
    """A ball W with an interval B of its own."""

    takes_bias = True
    subscript: ClassVar[str]  # of the norm, in a summary

    @abstractmethod
    def _project_weights(self, weights: Array) -> Array:
        """The nearest point of W."""

    @property
    def _far_ends(self) -> tuple[float, float]:
        """How far B reaches above 0, and below."""
        return max(self.high, 0.0), min(self.low, 0.0)

    def support(self, gradient: Array) -> Array:
        of_bias = np.maximum(self.low * gradient[..., -1], self.high * gradient[..., -1])
        return self.weight_support(gradient[..., :-1]) + of_bias

    def maximiser(self, gradient: Array) -> Array:
        bias = np.where(gradient[..., -1:] >= 0, self.high, self.low)
        weights = self.radius * norm_gradient(gradient[..., :-1], self.dual_order)
        return np.concatenate([weights, bias], axis=-1)

    def gauges(self, theta: Array) -> tuple[Array, ...]:
        """‖w‖/radius, and b over the end of B on its side."""
        bias = theta[..., -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.abs(bias) / np.abs(np.where(bias > 0, *self._far_ends))
        return norm(theta[..., :-1], self.order) / self.radius, np.where(bias == 0, 0.0, share)

    def normals(self, theta: Array) -> tuple[Array, ...]:
        of_weights = np.zeros_like(theta)
        of_weights[..., :-1] = norm_gradient(theta[..., :-1], self.order) / self.radius
        up, down = (1 / end if end else 0.0 for end in self._far_ends)
        of_bias = np.zeros_like(theta)
        of_bias[..., -1] = np.where(theta[..., -1] > 0, up, down)
        return of_weights, of_bias

    def project(self, theta: Array) -> Array:
        if self.is_box:
            return np.clip(theta, *self.corners)
        bias = np.clip(theta[..., -1:], self.low, self.high)
        return np.concatenate([self._project_weights(theta[..., :-1]), bias], axis=-1)

    def describe(self) -> str:
        relation = "=" if self.is_hollow else "≤"
        interval = f"[{self.low + 0.0:g}, {self.high:g}]"
        return f"‖w‖{self.subscript} {relation} {self.radius:g}, b in {interval}"


class L2(Product):
    """W is the Euclidean ball."""

    kind = "l2"
    order = 2.0
    dual_order = 2.0
    subscript = "₂"

    def _project_weights(self, weights: Array) -> Array:
        return weights / np.maximum(norm(weights, 2) / self.radius, 1.0)[..., None]


class L1(Product):
    """W is the ℓ¹ ball. With B = {0} it is also the set of rows of every later layer."""

    kind = "l1"
    order = 1.0
    dual_order = np.inf
    subscript = "₁"

    def _project_weights(self, weights: Array) -> Array:
        """Soft thresholding at max_k (sum of the k largest |w_i| − radius)/k, if that exceeds 0."""
        totals = np.cumsum(-np.sort(-np.abs(weights), axis=-1), axis=-1) - self.radius
        cut = np.maximum((totals / np.arange(1, self.d + 1)).max(axis=-1, keepdims=True), 0)
        return np.sign(weights) * np.maximum(np.abs(weights) - cut, 0.0)


class LInfinity(Product):
    """W is a cube."""

    kind = "linf"
    order = np.inf
    dual_order = 1.0
    subscript = "∞"

    def _project_weights(self, weights: Array) -> Array:
        return np.clip(weights, -self.radius, self.radius)


class Sphere(L2):
    """W is the Euclidean sphere, so a short w cannot move a kink beyond the reach of B.

    It has the support function of the ball.
    """

    kind = "sphere"
    is_hollow = True

    @property
    def hull(self) -> L2:
        return L2(self.radius, self.low, self.high, self.d)

    def maximiser(self, gradient: Array) -> Array:
        return self.project(super().maximiser(gradient))

    def _project_weights(self, weights: Array) -> Array:
        lengths = norm(weights, 2)[..., None]
        units = weights / np.where(lengths > 0, lengths, 1.0)
        return self.radius * np.where(lengths > 0, units, np.eye(1, self.d)[0])


class Joint(ParameterSet):
    """One Euclidean ball holds w and b together. `low` and `high` are ±radius."""

    kind = "joint"
    order = 2.0
    dual_order = 2.0
    takes_bias = False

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

    def describe(self) -> str:
        return f"‖(w, b)‖₂ ≤ {self.radius:g}"
