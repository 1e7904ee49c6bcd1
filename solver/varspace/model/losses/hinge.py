"""The soft margin of support vector machines, with the norm as a penalty."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.losses.absolute import Kinked
from varspace.model.losses.labels import OnLabels


@dataclass(frozen=True)
class Hinge(OnLabels, Kinked):
    """Minimise Σ max(0, 1 − y_i·f(x_i)) + penalty·norm, for labels y_i = ±1."""

    kind = "hinge"

    def terms(self, y: Array, fitted: Array) -> Array:
        return self.residuals(y, fitted)

    def slopes(self, y: Array) -> tuple[Array, Array]:
        ends = y * self.weights_for(y)
        return np.minimum(ends, 0.0), np.maximum(ends, 0.0)
