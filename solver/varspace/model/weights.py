"""The set W×B of first-layer parameters θ = (w, b), and its geometry."""

import itertools
from dataclasses import dataclass

import numpy as np

from varspace.checks import Array, as_choice, as_number

KINDS = ("l2", "l1", "linf", "joint")

_ORDER = {"l1": 1.0, "l2": 2.0, "linf": np.inf, "joint": 2.0}
_DUAL_ORDER = {"l1": np.inf, "l2": 2.0, "linf": 1.0, "joint": 2.0}
_TINY = float(np.finfo(float).tiny)


@dataclass(frozen=True)
class Ball:
    """The weight set W: an "l2", "l1" or "linf" ball, or "joint" for ‖(w, b)‖₂ ≤ radius."""

    kind: str = "l2"
    radius: float = 1.0

    def __post_init__(self) -> None:
        as_choice(self.kind, "weights", KINDS)
        object.__setattr__(self, "radius", as_number(self.radius, "radius", low=0, strict=True))


def as_ball(weights: str | Ball) -> Ball:
    return weights if isinstance(weights, Ball) else Ball(weights)


def _norm(vectors: Array, order: float) -> Array:
    if order != 2:
        return np.linalg.norm(vectors, order, axis=-1)
    squares = np.einsum("...i,...i->...", vectors, vectors)
    if not squares.size or 1e-290 < squares.min() <= squares.max() < 1e290:
        return np.sqrt(squares)
    lengths, extreme = np.array(np.sqrt(squares)), ~((squares > 1e-290) & (squares < 1e290))
    lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=-1, initial=0.0)  # slow, but safe
    return lengths


@dataclass(frozen=True)
class ParameterSet:
    """W×B in d + 1 dimensions. Methods take one vector (w, b) along the last axis."""

    kind: str
    radius: float
    low: float  # B = [low, high]; ±radius for the joint ball
    high: float
    d: int

    @property
    def is_box(self) -> bool:
        return self.kind == "linf" or (self.d == 1 and self.kind != "joint")

    @property
    def is_polytope(self) -> bool:
        return self.is_box or self.kind == "l1"

    @property
    def is_symmetric(self) -> bool:
        return self.low == -self.high

    @property
    def extent(self) -> Array:
        """The size of each coordinate, positive even for B = {0}."""
        return np.append(np.full(self.d, self.radius), max(self.high, -self.low) or self.radius)

    @property
    def corners(self) -> tuple[Array, Array]:
        """The lowest and highest corner of the enclosing box."""
        side = np.full(self.d, self.radius)
        return np.append(-side, self.low), np.append(side, self.high)

    def weight_support(self, vectors: Array) -> Array:
        """sup |w·x| over W, for d-vectors x."""
        return self.radius * _norm(vectors, _DUAL_ORDER[self.kind])

    def support(self, gradient: Array) -> Array:
        """sup g·θ over the set."""
        if self.kind == "joint":
            return self.radius * _norm(gradient, 2)
        bias = gradient[..., -1]
        return self.weight_support(gradient[..., :-1]) + np.maximum(
            self.low * bias, self.high * bias
        )

    def reach(self, design: Array) -> Array:
        """sup |w·x + b| for each row (x, 1)."""
        return np.maximum(self.support(design), self.support(-design))

    def maximiser(self, gradient: Array) -> Array:
        """A θ that attains `support`."""
        if self.kind == "joint":
            return self.radius * (gradient / np.maximum(_norm(gradient, 2), _TINY)[..., None])
        bias = np.where(gradient[..., -1:] >= 0, self.high, self.low)
        weights = self.radius * _norm_gradient(gradient[..., :-1], _DUAL_ORDER[self.kind])
        return np.concatenate([weights, bias], axis=-1)

    def gauges(self, theta: Array) -> tuple[Array, Array]:
        """The gauge of w in W and of b in B; for the joint ball, its gauge and 0."""
        if self.kind == "joint":
            return _norm(theta, 2) / self.radius, np.zeros(theta.shape[:-1])
        bias = theta[..., -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.abs(bias) / np.where(bias > 0, abs(self.high), abs(self.low))
        weights = _norm(theta[..., :-1], _ORDER[self.kind]) / self.radius
        return weights, np.where(bias == 0, 0.0, share)

    def gauge(self, theta: Array) -> Array:
        """The least c ≥ 0 with θ in c·(W×B); inf if there is none."""
        return np.maximum(*self.gauges(theta))

    def normals(self, theta: Array) -> tuple[Array, Array]:
        """Subgradients of the two `gauges`: each n has n·θ′ ≤ gauge(θ′) for every θ′."""
        of_weights, of_bias = np.zeros_like(theta), np.zeros_like(theta)
        if self.kind == "joint":
            return _norm_gradient(theta, 2) / self.radius, of_bias
        of_weights[..., :-1] = _norm_gradient(theta[..., :-1], _ORDER[self.kind]) / self.radius
        up, down = (1 / end if end else 0.0 for end in (self.high, self.low))
        of_bias[..., -1] = np.where(theta[..., -1] > 0, up, down)
        return of_weights, of_bias

    def project(self, theta: Array) -> Array:
        """The nearest point of the set."""
        if self.kind == "joint":
            return theta / np.maximum(_norm(theta, 2) / self.radius, 1.0)[..., None]
        if self.is_box:
            return np.clip(theta, *self.corners)
        weights = theta[..., :-1]
        if self.kind == "l2":
            weights = weights / np.maximum(_norm(weights, 2) / self.radius, 1.0)[..., None]
        else:
            totals = np.cumsum(-np.sort(-np.abs(weights), axis=-1), axis=-1) - self.radius
            cut = np.maximum((totals / np.arange(1, self.d + 1)).max(axis=-1, keepdims=True), 0)
            weights = np.sign(weights) * np.maximum(np.abs(weights) - cut, 0.0)
        return np.concatenate([weights, np.clip(theta[..., -1:], self.low, self.high)], axis=-1)

    def to_boundary(self, theta: Array) -> tuple[Array, Array]:
        """θ moved along its ray onto the boundary, and the divisor used (1 for θ = 0)."""
        theta = theta.copy()
        theta[..., -1] = np.clip(
            theta[..., -1], -np.inf if self.low else 0.0, np.inf if self.high else 0.0
        )
        gauge = self.gauge(theta)
        gauge = np.where(gauge > 0, gauge, 1.0)
        return np.clip(theta / gauge[..., None], *self.corners), gauge

    def facets(self) -> tuple[Array, Array]:
        """G and h such that Gθ ≤ h is the set if it is a polytope, and its enclosing box if not."""
        identity = np.eye(self.d + 1)
        if self.kind != "l1":
            low, high = self.corners
            return np.vstack([identity, -identity]), np.concatenate([high, -low])
        signs = np.array([(*row, 0.0) for row in itertools.product((1.0, -1.0), repeat=self.d)])
        offsets = np.append(np.full(len(signs), self.radius), [self.high, -self.low])
        return np.vstack([signs, identity[-1], -identity[-1]]), offsets


def _norm_gradient(vectors: Array, order: float) -> Array:
    """A subgradient of the ℓ¹, ℓ² or ℓ∞ norm."""
    if order == 1:
        return np.sign(vectors)
    if order == 2:
        return vectors / np.maximum(_norm(vectors, 2), _TINY)[..., None]
    largest = np.abs(vectors).argmax(axis=-1)[..., None]
    return np.sign(vectors) * (np.arange(vectors.shape[-1]) == largest)
