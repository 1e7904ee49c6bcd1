"""The fitted values lie in a ball around y."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, as_number
from varspace.common.digits import rounded_up
from varspace.common.errors import InputError
from varspace.common.messages import Message, spelled
from varspace.common.tolerances import EPSILON
from varspace.model.losses.base import Flag, Loss
from varspace.model.losses.cone import Cone

_NORM_ULPS = 4  # of a correctly rounded norm, and of the products with it
_OFFERED_DIGITS = 10  # of a radius in a message: finer than the tolerance of a fit
_SHARE_FOR_TIES = 0.01  # of the slack of a fit; the solvers need the rest


@dataclass(frozen=True)
class Within(Loss):
    """Minimise the norm subject to ‖f(X) − y‖ ≤ radius, in the norm `ord`: 2 or inf."""

    radius: float
    ord: float = 2

    kind = "within"
    flags = (
        Flag("within", "within: ask for ‖f(X) − y‖ ≤ R", "R"),
        Flag("ord", "the norm of --within (default: 2)", choices=("2", "inf")),
    )

    def __post_init__(self) -> None:
        radius = as_number(self.radius, spelled("radius", "--within"), low=0)
        object.__setattr__(self, "radius", radius)
        if not isinstance(self.ord, int | float) or self.ord not in (2, math.inf):
            raise InputError(f"ord must be 2 or math.inf, not {self.ord!r}")

    def cone(self, y: Array) -> Cone:
        if self.is_radial or self.interpolates:
            return Cone.of(y, radii=self.radius)
        return Cone.of(y + self.radius, slacks=sparse.eye_array(len(y)), ceiling=2 * self.radius)

    def violation(self, y: Array, fitted: Array) -> float:
        return max(0.0, float(np.linalg.norm(fitted - y, self.ord)) - self.radius)

    @property
    def interpolates(self) -> bool:
        return self.radius == 0

    def row_limits(self, y: Array) -> tuple[Array, Array] | None:
        if self.is_radial and not self.interpolates:
            return None
        return y - self.radius, y + self.radius

    @property
    def is_radial(self) -> bool:
        return self.ord == 2

    def after_missing(self, distance: float, least_room: float = 0.0) -> Loss:
        room = math.sqrt(max(self.radius - distance, 0.0) * (self.radius + distance))
        return Within(max(room, least_room))

    def widened(self, distance: float) -> Loss:
        return Within((self.radius + distance) * (1 + _NORM_ULPS * EPSILON))

    def multiplier(self, dual_length: float) -> float:
        return self.radius / dual_length if self.is_radial and dual_length else 0.0

    def dual_slope(self, y: Array) -> float:
        return super().dual_slope(y) + self.radius * math.sqrt(len(y))

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        length = math.hypot(*dual) if self.is_radial else math.fsum(np.abs(dual))
        gain -= self.radius * length * (1 + _NORM_ULPS * EPSILON)
        return super().dual_value(y, dual, gain, height) if gain > 0 else 0.0

    def describe(self) -> str:
        return f"fit within {self.radius:g} in ℓ{'²' if self.is_radial else '∞'}"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Within(radius)", "--loss within --within R")

    def tie_fault(self, violation: float, slack: float) -> str | None:
        if violation <= _SHARE_FOR_TIES * slack:
            return None
        return f"radius {self.radius:g} is too small; {self.remedy(violation)}"

    def remedy(self, violation: float) -> str:
        least = rounded_up(self.radius + violation, _OFFERED_DIGITS)
        return f"the smallest radius that works is {least}"

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        if "within" not in given:
            raise InputError("--loss within needs --within R, the distance allowed from y")
        return cls(given["within"], math.inf if given.get("ord") == "inf" else 2)
