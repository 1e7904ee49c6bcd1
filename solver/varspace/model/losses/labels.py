"""What the losses for two classes share: each entry of the dual has the sign of its label."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.losses.base import Loss

_REPAIR_PASSES = 3  # each gains the digits that the one before lost
_LEAST_ENTRY = 1000 * EPSILON  # of ‖p‖: room for the exactly orthogonal dual to keep its signs
_NEAR_LEAST = 10  # times that: what a pass leaves of an entry that it has raised


def _orthogonal(size: Array, signed_basis: Array, least: float) -> Array:
    for _ in range(_REPAIR_PASSES):
        size = np.maximum(size, least)
        root = np.sqrt(size)
        size -= root * np.linalg.lstsq(signed_basis * root, signed_basis @ size)[0]
    return np.maximum(size, 0.0)


@dataclass(frozen=True)
class OnLabels(Loss):
    takes_labels = True

    def residuals(self, y: Array, fitted: Array) -> Array:
        return np.maximum(1 - y * fitted, 0.0)

    def repaired(self, y: Array, dual: Array, free_basis: Array) -> Array:
        """Entries change in proportion to their size, which keeps the signs of y."""
        size = np.maximum(dual * y, 0.0)
        if self.is_penalised:
            size = np.minimum(size, self.weights_for(y) / self.norm_price)
        if not (free_basis.shape[1] and size.any()):
            return size * y
        signed, least = free_basis.T * y, _LEAST_ENTRY * float(np.linalg.norm(size))
        size = _orthogonal(size, signed, least)
        if size.min() < least / 2:  # the free part separates these rows, so every dual is 0 there
            size = _orthogonal(np.where(size < _NEAR_LEAST * least, 0.0, size), signed, 0.0)
        return size * y

    def dual_room(self, y: Array, dual: Array) -> float:
        return float((dual * y).min())
