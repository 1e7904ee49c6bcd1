"""What search, pruning and proofs ask of a set W×B of parameters θ = (w, b).

Since σ_s(c·t) is a multiple of σ_cs(t), only the farthest point of W×B on each ray matters. A set
that is not convex, or lacks 0, may miss some rays. Those that it meets are its cone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import NOISE
from varspace.kernels.geometry import Geometry
from varspace.model.weights.norms import norm

TOUCHING = 1e-7
"""In unit coordinates, this close to a face counts as on it: an interior point stops that short."""

OUTSIDE = 10 * NOISE
"""How far, relatively, rounding may carry a row outside its set."""


@dataclass(frozen=True)
class ParameterSet(ABC):
    """W×B in d + 1 dimensions. Methods take one vector (w, b) along the last axis.

    A new set defines the abstract methods. The others follow from those and from the class's facts.
    """

    radius: float
    low: float  # b ranges over [low, high]
    high: float
    d: int

    kind: ClassVar[str]  # its name in `weights=`
    order: ClassVar[float]  # of the norm whose ball it uses: 1, 2 or ∞
    dual_order: ClassVar[float]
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
        """With one input, every ball is an interval."""
        return self.takes_bias and not self.is_hollow and (self.d == 1 or self.order == np.inf)

    @property
    def is_polytope(self) -> bool:
        """Or two segments: either way, kinked σ has an exact finite dictionary."""
        return self.takes_bias and (self.d == 1 or self.order != 2)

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
    def geometry(self) -> Geometry:
        """The set in unit coordinates, as kernels take it."""
        unit = self.in_unit_coordinates()
        return Geometry(
            order=np.inf if self.is_box else float(self.order),
            size=int(self.d if self.takes_bias else self.d + 1),
            low=float(unit.low),
            high=float(unit.high),
            is_hollow=self.is_hollow,
        )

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
    def describe(self) -> str:
        """The set as inequalities, for a summary."""

    def weight_support(self, vectors: Array) -> Array:
        """sup |w·x| over W, for d-vectors x."""
        return self.radius * norm(vectors, self.dual_order)

    def reach(self, design: Array) -> Array:
        """sup |w·x + b| for each row (x, 1)."""
        return np.maximum(self.support(design), self.support(-design))

    def gauge(self, theta: Array) -> Array:
        """The least c ≥ 0 with θ in c·(W×B); inf if there is none."""
        gauges = self.gauges(theta)
        bias = theta[..., -1]
        gauge = reduce(np.maximum, gauges)
        # The ray leaves the cone where b/‖w‖ passes an end of B that no shorter w makes up for.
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
            lowest = -np.inf if self.low < 0 else 0.0
            highest = np.inf if self.high > 0 else 0.0
            theta[..., -1] = np.clip(theta[..., -1], lowest, highest)
        gauge = reduce(np.maximum, self.gauges(theta))
        gauge = np.where(gauge > 0, gauge, 1.0)
        theta = np.clip(theta / gauge[..., None], *self.corners)
        return self.project(theta) if self.is_hollow else theta, gauge
