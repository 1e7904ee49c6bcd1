"""Least squares with the norm as a penalty."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.losses.cone import Cone
from varspace.model.losses.penalised import Penalised
from varspace.model.losses.radial import Radial

_SQUARE_ULPS = 8  # of a root, a quotient, a norm and a sum, all squared


@dataclass(frozen=True)
class Squared(Penalised):
    """Minimise ½·Σ(f(x_i) − y_i)² + penalty·norm."""

    kind = "squared"

    def terms(self, y: Array, fitted: Array) -> Array:
        return (fitted - y) ** 2 / 2

    def cone(self, y: Array) -> Cone:
        return Cone.of(y, softness=self.penalty / self.weights_for(y))

    @property
    def is_radial(self) -> bool:
        return True

    def radial_form(self, y: Array, fitted: Array) -> Radial:
        return Radial(Squared(self.penalty / self.heaviest), y, np.sqrt(self.shares_for(y)))

    def multiplier(self, dual_length: float) -> float:
        return self.penalty

    def _square(self, y: Array, dual: Array, gain: float) -> float:
        """Σ p_i²/ω_i. Making p orthogonal shortens it, but may lengthen p/√ω."""
        if (weights := self.sample_weight) is None:
            return math.fsum(dual * dual)
        moved = self._distance(y, dual, gain) / math.sqrt(weights.min())
        return (math.hypot(*dual / np.sqrt(weights)) + moved) ** 2 * (1 + _SQUARE_ULPS * EPSILON)

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        square = self._square(y, dual, gain)
        multiple = min(gain / square, self.penalty / height if height > 0 else math.inf)
        return multiple * (gain - multiple * square / 2)

    def height_for(self, y: Array, dual: Array, gain: float, bound: float) -> float:
        room = gain**2 - 2 * self._square(y, dual, gain) * bound
        return self.penalty * (gain + math.sqrt(room)) / (2 * bound) if room >= 0 else 0.0
