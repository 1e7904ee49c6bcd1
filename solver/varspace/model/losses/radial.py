"""A smooth loss as one that sees only a Euclidean distance, once its rows are scaled."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from varspace.common.checks import Array, Indices

if TYPE_CHECKING:
    from varspace.model.losses.base import Loss


@dataclass(frozen=True)
class Radial:
    """`loss` has no sample weights, and sees scales∘(f − target). The largest scale is 1.

    Its dual times `scales` is a dual for the rows as they were.
    """

    loss: "Loss"
    target: Array
    scales: Array

    def orthonormal(self, basis: Array) -> Array:
        """For the same functions as this orthonormal basis, in the scaled rows."""
        return basis if self.scales.min() == 1 else np.linalg.qr(self.scales[:, None] * basis)[0]

    def closest(self, basis: Array, values: Array) -> Array:
        """The values plus the combination of an orthonormal basis that comes nearest."""
        values = values + basis @ ((self.target - values) @ basis)
        if self.scales.min() == 1:
            return values
        missing = self.scales * (self.target - values)
        return values + basis @ np.linalg.lstsq(self.scales[:, None] * basis, missing)[0]

    def means(self, values: Array, groups: Indices) -> Array:
        """For each row, the one number that is nearest to the values of its group."""
        emphasis = self.scales**2
        return (np.bincount(groups, emphasis * values) / np.bincount(groups, emphasis))[groups]

    def dual_at(self, fitted: Array) -> Array:
        """Under a penalty, the p for which these fitted values are the best."""
        return self.scales**2 * (self.target - fitted) / self.loss.norm_price
