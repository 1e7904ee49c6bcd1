"""The misfits that are piecewise linear in the residual r = y − f."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.misfit import Constraint, Terms
from varspace.model.outputs import lengths

_ULPS = 8  # of a quotient and a sum, and of the products with those


@dataclass(frozen=True, eq=False)
class Limits(Constraint):
    """|r_i| ≤ radius in every row. With labels, only y_i·r_i ≤ 0, which is y_i·f_i ≥ 1."""

    radius: float
    has_labels: bool

    @staticmethod
    def around(y: Array, radius: float) -> "Limits":
        return Limits(y, np.ones(len(y)), radius, has_labels=False)

    @staticmethod
    def beyond(labels: Array) -> "Limits":
        return Limits(labels, np.ones(len(labels)), 0.0, has_labels=True)

    @property
    def intervals(self) -> tuple[Array, Array]:
        """The least and the greatest value allowed in each row."""
        y = self.y
        if self.has_labels:
            return np.where(y > 0, y, -np.inf), np.where(y > 0, np.inf, y)
        return y - self.radius, y + self.radius

    def misses(self, fitted: Array) -> Array:
        return lengths(fitted - np.clip(fitted, *self.intervals))

    def excess(self, residual: Array) -> float:
        distances = self.y * residual if self.has_labels else lengths(residual)
        return float(np.maximum(distances.max() - self.radius, 0.0))

    def conic_form(self) -> ConicForm:
        if self.has_labels:
            return ConicForm.of(self.y, slacks=sparse.diags_array(-self.y))
        if not self.radius:
            return ConicForm.of(self.y)
        identity = sparse.eye_array(len(self.y))
        return ConicForm.of(self.y + self.radius, slacks=identity, ceiling=2 * self.radius)

    def centres(self, values: Array, groups: Indices) -> Array:
        low = np.full((groups.max() + 1, *values.shape[1:]), np.inf)
        high = -low
        np.minimum.at(low, groups, values)
        np.maximum.at(high, groups, values)
        return ((low + high) / 2)[groups]

    @property
    def dual_signs(self) -> Array | None:
        return self.y if self.has_labels else None

    def support(self, dual: Array) -> float:
        return self.radius and self.radius * math.fsum(np.abs(dual)) * (1 + _ULPS * EPSILON)

    def dual_slope(self) -> float:
        return super().dual_slope() + self.radius * math.sqrt(len(self.y))


@dataclass(frozen=True, eq=False)
class Budget(Constraint):
    """Σ ω_i·|r_i| ≤ radius"""

    radius: float

    @property
    def budget(self) -> float:
        """Of Σ share_i·|r_i|."""
        return self.radius / float(self.weights.max())

    @property
    def slopes(self) -> tuple[Array, Array]:
        return -self.weights, self.weights

    def excess(self, residual: Array) -> float:
        return float(np.maximum(self.shares @ np.abs(residual) - self.budget, 0.0))

    @property
    def excess_slope(self) -> float:
        return len(self.y)

    def conic_form(self) -> ConicForm:
        """The slacks are the two parts of r. Both can grow at once, which uses up what is spare."""
        identity = sparse.eye_array(len(self.y))
        shares = sparse.csr_array(self.shares[None])
        slacks = sparse.block_array([[identity, -identity], [shares, shares]])
        return ConicForm.of(np.append(self.y, self.budget), slacks=slacks)

    def centres(self, values: Array, groups: Indices) -> Array:
        return _quantiles(values, self.shares, self.shares, groups)

    def support(self, dual: Array) -> float:
        return self.budget * float((np.abs(dual) / self.shares).max()) * (1 + _ULPS * EPSILON)

    def dual_slope(self) -> float:
        return super().dual_slope() + self.budget / float(self.shares.min())


@dataclass(frozen=True, eq=False)
class Slopes(Terms):
    """Σ max(low_i·r_i, high_i·r_i), where low ≤ 0 ≤ high. Either every row has a slope of 0, as
    with labels, or none has."""

    low: Array
    high: Array

    @property
    def slopes(self) -> tuple[Array, Array]:
        return self.low, self.high

    def misses(self, fitted: Array) -> Array:
        residual = self.y - fitted
        return np.maximum(self.low * residual, self.high * residual)

    def conic_form(self) -> ConicForm:
        identity = sparse.eye_array(len(self.y))
        price = np.append(self.high, -self.low) / self.penalty
        return ConicForm.of(self.y, slacks=sparse.hstack([identity, -identity]), price=price)

    def centres(self, values: Array, groups: Indices) -> Array:
        return _quantiles(values, -self.low, self.high, groups)

    @property
    def dual_signs(self) -> Array | None:
        return None if self.low.all() and self.high.all() else np.sign(self.low + self.high)

    @property
    def dual_limits(self) -> tuple[Array, Array]:
        return self.low / self.penalty, self.high / self.penalty

    def dual_value(self, dual: Array, gain: float, height: float) -> float:
        """The greatest t·gain with t·p between the slopes and t·height ≤ penalty."""
        multiple = min(self._most_multiple(height), self._most_within_slopes(dual, gain))
        return multiple * gain * (1 - _ULPS * EPSILON)

    def height_for(self, dual: Array, gain: float, bound: float) -> float:
        is_in_reach = self._most_within_slopes(dual, gain) * gain >= bound
        return self.penalty * gain / bound if is_in_reach else 0.0

    def _most_within_slopes(self, dual: Array, gain: float) -> float:
        """A slope of 0 is left to `dual_signs`."""
        distance = self._distance(dual, gain)
        upwards = (dual + distance) / np.where(self.high > 0, self.high, np.inf)
        downwards = (distance - dual) / np.where(self.low < 0, -self.low, np.inf)
        steepest = float(max(upwards.max(), downwards.max()))
        return 1 / steepest if steepest > 0 else 0.0


def _quantiles(values: Array, below: Array, above: Array, groups: Indices) -> Array:
    """For each row, the c that minimises its group's Σ below·(c − value)⁺ + above·(value − c)⁺.

    As c passes each value in turn, the slope of that sum rises by below + above.
    """
    order = np.lexsort((values, groups))
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes)
    rises = below + above
    level = np.cumsum(np.bincount(groups, rises)) - np.bincount(groups, below)
    turning = np.searchsorted(np.cumsum(rises[order]), level)
    return values[order[turning.clip(ends - sizes, ends - 1)]][groups]
