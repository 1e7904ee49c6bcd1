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
from varspace.model.losses.radial import Radial

_NORM_ULPS = 4  # of a correctly rounded norm, and of the products with it
_OFFERED_DIGITS = 10  # of a radius in a message: finer than the tolerance of a fit
_ORDERS = {1: "¹", 2: "²", math.inf: "∞"}


@dataclass(frozen=True)
class Within(Loss):
    """Minimise the norm subject to ‖f(X) − y‖ ≤ radius, in the norm `ord`: 1, 2 or inf."""

    radius: float
    ord: float = 2

    kind = "within"
    flags = (
        Flag("within", "within: ask for ‖f(X) − y‖ ≤ R", "R"),
        Flag("ord", "the norm of --within (default: 2)", choices=("1", "2", "inf")),
    )

    def __post_init__(self) -> None:
        radius = as_number(self.radius, spelled("radius", "--within"), low=0)
        object.__setattr__(self, "radius", radius)
        if not isinstance(self.ord, int | float) or self.ord not in _ORDERS or self.ord is True:
            raise InputError(f"ord must be 1, 2 or math.inf, not {self.ord!r}")

    @property
    def takes_weights(self) -> bool:
        return self.ord < math.inf

    def _scales(self, y: Array) -> Array:
        """Of the rows, so that the scaled residual must have a norm of at most `radius`/`_unit`."""
        return self.shares_for(y) ** (1 / self.ord)

    @property
    def _unit(self) -> float:
        """A violation is measured on the heaviest row, so a common factor in ω leaves it alone."""
        return self.heaviest ** (1 / self.ord)

    def cone(self, y: Array) -> Cone:
        radius, identity, scales = (
            self.radius / self._unit,
            sparse.eye_array(len(y)),
            self._scales(y),
        )
        if self.is_radial or self.interpolates:
            return Cone.of(y, radii=radius / scales)
        if self.ord == math.inf:
            return Cone.of(y + radius, slacks=identity, ceiling=2 * radius)
        # The two parts of the residual. Both can grow at once, which uses up any spare radius.
        blocks = [[identity, -identity], [sparse.csr_array(scales[None])] * 2]
        return Cone.of(np.append(y, radius), slacks=sparse.block_array(blocks))

    def violation(self, y: Array, fitted: Array) -> float:
        distance = float(np.linalg.norm(self._scales(y) * (fitted - y), self.ord))
        return max(0.0, distance - self.radius / self._unit)

    def violation_slope(self, n: int) -> float:
        return n ** (1 / self.ord)

    @property
    def interpolates(self) -> bool:
        return self.radius == 0

    def row_limits(self, y: Array) -> tuple[Array, Array] | None:
        if self.ord < math.inf and not self.interpolates:
            return None
        return y - self.radius, y + self.radius

    def slopes(self, y: Array) -> tuple[Array, Array] | None:
        if self.ord != 1 or self.interpolates:
            return None
        return -self.weights_for(y), self.weights_for(y)

    @property
    def is_radial(self) -> bool:
        return self.ord == 2

    def radial_form(self, y: Array, fitted: Array) -> Radial | None:
        if not self.is_radial:
            return None
        return Radial(Within(self.radius / self._unit), y, self._scales(y))

    def after_missing(self, distance: float, least_room: float = 0.0) -> Loss:
        room = math.sqrt(max(self.radius - distance, 0.0) * (self.radius + distance))
        return Within(max(room, least_room))

    def widened(self, distance: float) -> Loss:
        return Within((self.radius + distance) * (1 + _NORM_ULPS * EPSILON))

    def multiplier(self, dual_length: float) -> float:
        return self.radius / dual_length if self.is_radial and dual_length else 0.0

    def dual_slope(self, y: Array) -> float:
        reach = math.sqrt(len(y)) / float(self._scales(y).min())
        return super().dual_slope(y) + self.radius / self._unit * reach

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        sizes = np.abs(dual) / self._scales(y)
        if self.ord == 1:
            length = float(sizes.max())
        else:
            length = math.hypot(*sizes) if self.is_radial else math.fsum(sizes)
        ulps = _NORM_ULPS * (1 if self.sample_weight is None else 2)
        gain -= self.radius / self._unit * length * (1 + ulps * EPSILON)
        return super().dual_value(y, dual, gain, height) if gain > 0 else 0.0

    def describe(self) -> str:
        return f"fit within {self.radius:g} in ℓ{_ORDERS[self.ord]}"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Within(radius)", "--loss within --within R")

    def tie_fault(self, violation: float) -> str:
        return f"radius {self.radius:g} is too small; {self.remedy(violation)}"

    def remedy(self, violation: float) -> str:
        least = rounded_up(self.radius + violation * self._unit, _OFFERED_DIGITS)
        return f"the smallest radius that works is {least}"

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        if "within" not in given:
            raise InputError("--loss within needs --within R, the distance allowed from y")
        return cls(given["within"], {"1": 1, "2": 2, "inf": math.inf}[given.get("ord", "2")])
