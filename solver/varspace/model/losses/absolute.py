"""Least absolute deviations with the norm as a penalty."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.free import without
from varspace.model.losses.cone import Cone
from varspace.model.losses.penalised import Penalised

_MULTIPLE_ULPS = 4  # of a quotient, and of the product with it


@dataclass(frozen=True)
class Kinked(Penalised):
    """Each row's term is linear on either side of y_i, so the dual lies in the box of `slopes`."""

    def slopes(self, y: Array) -> tuple[Array, Array]:
        return -self.weights_for(y), self.weights_for(y)

    def cone(self, y: Array) -> Cone:
        identity, (low, high) = sparse.eye_array(len(y)), self.slopes(y)
        price = np.append(high, -low) / self.penalty
        return Cone.of(y, slacks=sparse.hstack([identity, -identity]), price=price)

    def _most_multiple(self, y: Array, dual: Array, gain: float) -> float:
        """That stays in the box."""
        return 1 / float(
            ((np.abs(dual) + self._distance(y, dual, gain)) / self.weights_for(y)).max()
        )

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        multiple = self.penalty / height if height > 0 else math.inf
        multiple = min(multiple, self._most_multiple(y, dual, gain))
        return multiple * gain * (1 - _MULTIPLE_ULPS * EPSILON)

    def height_for(self, y: Array, dual: Array, gain: float, bound: float) -> float:
        is_in_reach = self._most_multiple(y, dual, gain) * gain >= bound
        return self.penalty * gain / bound if is_in_reach else 0.0


@dataclass(frozen=True)
class Absolute(Kinked):
    """Minimise Σ|f(x_i) − y_i| + penalty·norm."""

    kind = "absolute"

    def terms(self, y: Array, fitted: Array) -> Array:
        return np.abs(fitted - y)

    def repaired(self, y: Array, dual: Array, free_basis: Array) -> Array:
        """Entries change in proportion to their weight, or a light row would leave its box."""
        dual = np.clip(dual, *(end / self.penalty for end in self.slopes(y)))
        root = np.sqrt(self.shares_for(y))
        dual = dual - root * np.linalg.lstsq(free_basis.T * root, dual @ free_basis)[0]
        return without(free_basis, dual)
