"""What the losses for two classes share: each entry of the dual has the sign of its label."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.losses.base import Loss

_REPAIR_PASSES = 3  # each gains the digits that the one before lost
_LEAST_ENTRY = 1000 * EPSILON  # of ‖p‖: room for the exactly orthogonal dual to keep its signs


@dataclass(frozen=True)
class OnLabels(Loss):
    takes_labels = True

    def residual(self, y: Array, fitted: Array) -> float:
        return max(0.0, float((1 - y * fitted).max()))

    def repaired(self, y: Array, dual: Array, free_basis: Array) -> Array:
        """Entries change in proportion to their size, which keeps the signs of y."""
        size = np.maximum(dual * y, 0.0)
        if self.is_penalised:
            size = np.minimum(size, self.weights_for(y) / self.norm_price)
        for _ in range(_REPAIR_PASSES if free_basis.shape[1] and size.any() else 0):
            size = np.maximum(size, _LEAST_ENTRY * np.linalg.norm(size))
            root = np.sqrt(size)
            size -= root * np.linalg.lstsq(free_basis.T * root * y, (size * y) @ free_basis)[0]
        return np.maximum(size, 0.0) * y

    def dual_room(self, y: Array, dual: Array) -> float:
        return float((dual * y).min())
