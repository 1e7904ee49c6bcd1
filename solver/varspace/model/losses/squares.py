"""The two misfits that are their own least-squares model."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.misfit import Constraint, Terms
from varspace.model.outputs import inner, length, lengths, times

_ULPS = 8  # of a root, a quotient and a norm, and of the products with those


class Squares(Terms):
    """½·Σ ω_i·r_i²"""

    @cached_property
    def model(self) -> LeastSquares:
        return LeastSquares(self.y, np.sqrt(self.shares), penalty=self.penalty / self.weights.max())

    def misses(self, fitted: Array) -> Array:
        return self.weights * (lengths(fitted - self.y) ** 2 / 2)

    def conic_form(self) -> ConicForm:
        return ConicForm.of(self.y, softness=self.penalty / self.weights)

    def least_squares(self, fitted: Array) -> LeastSquares:
        return self.model

    def centres(self, values: Array, groups: Indices) -> Array:
        return self.model.means(values, groups)

    def dual_value(self, dual: Array, gain: float, height: float) -> float:
        """The greatest t·gain − t²·Σ(p_i²/ω_i)/2 with t·height ≤ penalty."""
        square = self._square(dual, gain)
        multiple = min(gain / square, self._most_multiple(height))
        return multiple * (gain - multiple * square / 2)

    def height_for(self, dual: Array, gain: float, bound: float) -> float:
        discriminant = gain**2 - 2 * self._square(dual, gain) * bound
        if discriminant < 0:
            return 0.0
        return self.penalty * (gain + math.sqrt(discriminant)) / (2 * bound)

    def _square(self, dual: Array, gain: float) -> float:
        """Σ p_i²/ω_i. Making p orthogonal shortens it, but may lengthen p/√ω."""
        if (self.weights == 1).all():
            return inner(dual, dual)
        moved = self._distance(dual, gain) / math.sqrt(self.weights.min())
        return (length(dual.T / np.sqrt(self.weights)) + moved) ** 2 * (1 + _ULPS * EPSILON)


@dataclass(frozen=True, eq=False)
class Ellipsoid(Constraint):
    """Σ ω_i·r_i² ≤ radius²"""

    radius: float

    @cached_property
    def model(self) -> LeastSquares:
        radius = self.radius / math.sqrt(self.weights.max())
        return LeastSquares(self.y, np.sqrt(self.shares), radius=radius)

    def excess(self, residual: Array) -> float:
        return self.model.excess(float(np.linalg.norm(times(self.model.scales, residual))))

    @property
    def excess_slope(self) -> float:
        return math.sqrt(len(self.y))

    def conic_form(self) -> ConicForm:
        return ConicForm.of(self.y, radii=self.model.radius / self.model.scales)

    def least_squares(self, fitted: Array) -> LeastSquares:
        return self.model

    def centres(self, values: Array, groups: Indices) -> Array:
        return self.model.means(values, groups)

    def support(self, dual: Array) -> float:
        return self.model.radius * length(dual.T / self.model.scales) * (1 + _ULPS * EPSILON)

    def dual_slope(self) -> float:
        return super().dual_slope() + self.model.radius / float(self.model.scales.min())
