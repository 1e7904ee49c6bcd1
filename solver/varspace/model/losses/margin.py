"""Two classes, separated with margin 1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.messages import Message, spelled
from varspace.model.losses.cone import Cone
from varspace.model.losses.hinge import Hinge
from varspace.model.losses.labels import OnLabels


@dataclass(frozen=True)
class Margin(OnLabels):
    """Minimise the norm subject to y_i·f(x_i) ≥ 1, for labels y_i = ±1."""

    kind = "margin"

    def cone(self, y: Array) -> Cone:
        return Cone.of(y, slacks=sparse.diags_array(-y))

    def violation(self, y: Array, fitted: Array) -> float:
        return self.residual(y, fitted)

    def row_limits(self, y: Array) -> tuple[Array, Array]:
        return np.where(y > 0, y, -np.inf), np.where(y > 0, np.inf, y)

    def describe(self) -> str:
        return "margin 1"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Margin()", "--loss margin")

    def tie_fault(self, violation: float) -> str:
        return "no margin separates them; drop some, or use " + Hinge.usage()
