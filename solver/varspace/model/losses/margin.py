"""Two classes, separated with margin 1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.messages import Message, spelled
from varspace.common.tolerances import EPSILON
from varspace.model.losses.base import Loss
from varspace.model.losses.cone import Cone
from varspace.model.losses.squared import Squared

_REPAIR_PASSES = 3  # each gains the digits that the one before lost
_LEAST_ENTRY = 1000 * EPSILON  # of ‖p‖: room for the exactly orthogonal dual to keep its signs


@dataclass(frozen=True)
class Margin(Loss):
    """Minimise the norm subject to y_i·f(x_i) ≥ 1, for labels y_i = ±1."""

    kind, takes_labels = "margin", True

    def cone(self, y: Array) -> Cone:
        return Cone.of(y, slacks=sparse.diags_array(-y))

    def violation(self, y: Array, fitted: Array) -> float:
        return max(0.0, float((1 - y * fitted).max()))

    def residual(self, y: Array, fitted: Array) -> float:
        return self.violation(y, fitted)

    def row_limits(self, y: Array) -> tuple[Array, Array]:
        return np.where(y > 0, y, -np.inf), np.where(y > 0, np.inf, y)

    def repaired(self, y: Array, dual: Array, free_basis: Array) -> Array:
        """Entries change in proportion to their size, which keeps the signs of y."""
        size = np.maximum(dual * y, 0.0)
        for _ in range(_REPAIR_PASSES if free_basis.shape[1] and size.any() else 0):
            size = np.maximum(size, _LEAST_ENTRY * np.linalg.norm(size))
            root = np.sqrt(size)
            size -= root * np.linalg.lstsq(free_basis.T * root * y, (size * y) @ free_basis)[0]
        return np.maximum(size, 0.0) * y

    def dual_room(self, y: Array, dual: Array) -> float:
        return float((dual * y).min())

    def describe(self) -> str:
        return "margin 1"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Margin()", "--loss margin")

    def tie_fault(self, violation: float, slack: float) -> str:
        return "no margin separates them; drop some, or use " + Squared.usage()
