"""A weighted least-squares model: a misfit that sees only the length of scales∘(f − target)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.model.losses.conic import ConicForm
from varspace.model.outputs import times, totals


@dataclass(frozen=True)
class LeastSquares:
    """Half the squared length is traded against `penalty` times the norm. With a penalty of 0, the
    length is at most `radius`.

    The largest scale is 1. A dual for the scaled rows, times `scales`, is one for the given rows.
    """

    target: Array
    scales: Array
    penalty: float = 0.0
    radius: float = 0.0

    def conic_form(self, target: Array) -> ConicForm:
        """For this target, in rows that have been scaled, and perhaps rotated."""
        return ConicForm.of(target, softness=self.penalty, radii=self.radius)

    def excess(self, length: float) -> float:
        """Of a scaled residual of this length, over the radius."""
        return 0.0 if self.penalty else max(length - self.radius, 0.0)

    def multiplier(self, dual_length: float) -> float:
        """The λ with residual = λ·p at the optimum, in the scaled rows."""
        return self.penalty or (self.radius / dual_length if dual_length else 0.0)

    def after_missing(self, distance: float, least_room: float = 0.0) -> "LeastSquares":
        """What is left, by Pythagoras, once a part of the target of this length is out of reach."""
        if self.penalty:
            return self
        room = math.sqrt(max(self.radius - distance, 0.0) * (self.radius + distance))
        return replace(self, radius=max(room, least_room))

    def orthonormal(self, basis: Array) -> Array:
        """For the same functions as this orthonormal basis, in the scaled rows."""
        return basis if self.scales.min() == 1 else np.linalg.qr(self.scales[:, None] * basis)[0]

    def closest(self, basis: Array, values: Array) -> Array:
        """The values plus the combination of an orthonormal basis that comes nearest."""
        values = values + basis @ (basis.T @ (self.target - values))
        if self.scales.min() == 1:
            return values
        missing = times(self.scales, self.target - values)
        return values + basis @ np.linalg.lstsq(self.scales[:, None] * basis, missing)[0]

    def means(self, values: Array, groups: Indices) -> Array:
        """For each row, the one value that is nearest to the values of its group."""
        emphasis = self.scales**2
        of_group = np.bincount(groups, emphasis)
        sums = totals(groups, times(emphasis, values), len(of_group))
        return (sums.T / of_group).T[groups]

    def dual_at(self, fitted: Array) -> Array:
        """Under a penalty, the p for which these fitted values are the best."""
        return times(self.scales**2, self.target - fitted) / self.penalty
