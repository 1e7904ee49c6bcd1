"""What search, pruning and proofs ask of a set W×B of parameters θ = (w, b).

Since σ_s(c·t) is a multiple of σ_cs(t), only the farthest point of W×B on each ray matters. A set
that is not convex, or lacks 0, may miss some rays. Those that it meets are its cone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.tolerances import NOISE, ROUNDING

TOUCHING = 1e-7
"""In unit coordinates, this close to a face counts as on it: an interior point stops that short."""

OUTSIDE = 10 * NOISE
"""How far, relatively, rounding may carry a row outside its set."""


@dataclass(frozen=True)
class ParameterSet(ABC):
    """W×B in d + 1 dimensions. Methods take one vector (w, b) along the last axis."""

    radius: float
    low: float  # b ranges over [low, high]
    high: float
    d: int

    kind: ClassVar[str]  # its name in `weights=`
    order: ClassVar[float]  # of the norm whose ball it uses
    takes_bias: ClassVar[bool]  # whether B is chosen apart from W
    is_hollow: ClassVar[bool] = False  # whether W is only the surface of that ball

    @property
    def is_convex_with_zero(self) -> bool:
        """Whether rows of the set stay in it when they are mixed or shrunk."""
        return not self.is_hollow and self.low <= 0 <= self.high

    @property
    def hull(self) -> "ParameterSet":
        """The convex hull."""
        return self

    @property
    def has_bias(self) -> bool:
        """False for B = {0}."""
        return bool(self.low or self.high)

    @property
    def is_box(self) -> bool:
        return False

    @property
    def is_polytope(self) -> bool:
        """Or two segments: either way, kinked σ has an exact finite dictionary."""
        return self.is_box

    @property
    def is_symmetric(self) -> bool:
        return self.low == -self.high

    @cached_property
    def extent(self) -> Array:
        """The size of each coordinate, positive even for B = {0}."""
        return np.append(np.full(self.d, self.radius), max(self.high, -self.low) or self.radius)

    @cached_property
    def corners(self) -> tuple[Array, Array]:
        """The lowest and highest corner of the enclosing box."""
        side = np.full(self.d, self.radius)
        return np.append(-side, self.low), np.append(side, self.high)

    def in_unit_coordinates(self) -> Self:
        """The set of ξ = θ/extent, which lies in the unit cube."""
        size = float(self.extent[-1])
        return replace(self, radius=1.0, low=self.low / size, high=self.high / size)

    @cached_property
    def geometry(self) -> Array:
        """For kernels, (order, size, low, high, is_hollow): the first `size` coordinates of ξ lie
        in the unit ball of that order, and the last, if it is not among them, in [low, high]."""
        unit, size = self.in_unit_coordinates(), self.d + (not self.takes_bias)
        order = np.inf if self.is_box else self.order
        return np.array([order, size, unit.low, unit.high, self.is_hollow], float)

    @abstractmethod
    def weight_support(self, vectors: Array) -> Array:
        """sup |w·x| over W, for d-vectors x."""

    @abstractmethod
    def support(self, gradient: Array) -> Array:
        """sup g·θ over the set."""

    @abstractmethod
    def maximiser(self, gradient: Array) -> Array:
        """A θ that attains `support`."""

    @abstractmethod
    def gauges(self, theta: Array) -> tuple[Array, ...]:
        """Convex functions whose largest is the gauge on the cone; the ball's comes first."""

    @abstractmethod
    def normals(self, theta: Array) -> tuple[Array, ...]:
        """A subgradient n of each of the `gauges`, so n·θ′ ≤ gauge(θ′) for every θ′."""

    @abstractmethod
    def project(self, theta: Array) -> Array:
        """The nearest point of the set."""

    @abstractmethod
    def profile(self, count: int) -> list[tuple[float, float]]:
        """Pairs (gauge of w, b) spread over the boundary, with `count` biases."""

    @abstractmethod
    def mean_support(self, design: Array) -> float:
        """A bound on the mean of support(Σ ε_i·(x_i, 1)) over random signs ε."""

    @abstractmethod
    def describe(self) -> str:
        """The set as inequalities, for a summary."""

    def reach(self, design: Array) -> Array:
        """sup |w·x + b| for each row (x, 1)."""
        return np.maximum(self.support(design), self.support(-design))

    def covers(self, inputs: Array) -> bool:
        """Whether, for each w, some b puts the kink at any of these points."""
        reach = self.weight_support(inputs).max() * (1 - ROUNDING)
        return bool(self.low <= -reach and reach <= self.high)

    def gauge(self, theta: Array) -> Array:
        """The least c ≥ 0 with θ in c·(W×B); inf if there is none."""
        gauges, bias = self.gauges(theta), theta[..., -1]
        gauge = reduce(np.maximum, gauges)
        for sign, end in ((1, self.low), (-1, self.high)):
            if self.is_hollow or sign * end > 0:
                is_beyond = sign * (end * gauges[0] - bias) > 2 * OUTSIDE * np.abs(bias)
                gauge = np.where(is_beyond, np.inf, gauge)
        return gauge

    def to_boundary(self, theta: Array) -> tuple[Array, Array]:
        """θ moved along its ray onto the boundary, and the divisor used (1 for θ = 0). If the ray
        misses the set, a point of the boundary near it."""
        theta = theta.copy()
        if not self.low < 0 < self.high:
            ends = -np.inf if self.low < 0 else 0.0, np.inf if self.high > 0 else 0.0
            theta[..., -1] = np.clip(theta[..., -1], *ends)
        gauge = reduce(np.maximum, self.gauges(theta))
        gauge = np.where(gauge > 0, gauge, 1.0)
        theta = np.clip(theta / gauge[..., None], *self.corners)
        return self.project(theta) if self.is_hollow else theta, gauge

    @property
    def facet_count(self) -> int:
        return 2 * (self.d + 1)

    def facets(self) -> tuple[Array, Array]:
        """G and h such that Gθ ≤ h is the hull of a polytope, or else the enclosing box."""
        identity, (low, high) = np.eye(self.d + 1), self.corners
        return np.vstack([identity, -identity]), np.concatenate([high, -low])

    def balls(self) -> Array:
        """Rows c of zeros and ones with Σ c_k·ξ_k² ≤ 1 on the set, in unit coordinates. Each
        coordinate is in exactly one."""
        of_bias = np.eye(self.d + 1)[-1]
        return np.array([1 - of_bias, of_bias] if self.takes_bias else [np.ones(self.d + 1)])

    def flat_sides(self) -> tuple[Array, Array, Array]:
        """G, K and h with Gξ + K·|ξ| ≤ h on the set, in unit coordinates. With `balls` they
        describe its hull, and unlike `facets` they are few."""
        unit, count = self.in_unit_coordinates(), 2 * self.takes_bias
        normals = np.outer([1.0, -1.0], np.eye(self.d + 1)[-1])[:count]
        return normals, 0 * normals, np.array([unit.high, -unit.low])[:count]

    def face(self, theta: Array, push: Array) -> tuple[Array, Array]:
        """In unit coordinates: the projector onto the face that each row is pushed against, and the
        curvature that the face adds to each coordinate. With no push, every face that it touches.
        """
        low, high = self.corners
        held = (theta >= high - TOUCHING) & (push >= 0) | (theta <= low + TOUCHING) & (push <= 0)
        normal, curvature = np.zeros_like(theta), np.zeros_like(theta)
        if not self.is_box:
            ball = slice(0, -1) if self.takes_bias else slice(None)
            force = np.einsum("ki,ki->k", push[:, ball], theta[:, ball])[:, None]
            against = (self.gauges(theta)[0][:, None] >= 1 - TOUCHING) & (force >= 0)
            against |= self.is_hollow
            parts = self._ball_face(theta[:, ball], push[:, ball], force)
            held[:, ball], normal[:, ball], curvature[:, ball] = (against * part for part in parts)
            lengths = np.linalg.norm(normal, axis=1, keepdims=True)
            normal /= np.where(lengths > 0, lengths, 1.0)
        projector = -normal[:, :, None] * normal[:, None, :]
        np.einsum("kii->ki", projector)[...] += ~held
        return projector, curvature

    def _ball_face(self, inside: Array, push: Array, force: Array) -> tuple[Mask, Array, Array]:
        """On the ball's surface: the coordinates held fixed, the normal and the curvature."""
        return np.zeros(inside.shape, bool), inside, force

    def share_on_face(self, theta: Array, step: Array) -> Array:
        """The share of each row's step, as a column, that can be taken before its face ends."""
        return np.ones((len(theta), 1))

    @property
    def stretch(self) -> float:
        """A κ with gauge(θ) ≤ κ·‖θ‖₂ wherever the gauge is finite."""
        of_weights = self.d ** max(1 / self.order - 1 / 2, 0.0) / self.radius
        return max([of_weights, *(1 / end for end in (-self.low, self.high) if end > 0)])

    @classmethod
    def farthest_direction(cls, d: int) -> Array:
        """A unit vector x with the largest sup |w·x|."""
        return np.eye(d)[0]
