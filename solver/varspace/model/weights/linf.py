"""W is a cube."""

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights.product import Product


class LInfinity(Product):
    kind, order, dual_order, subscript = "linf", np.inf, 1.0, "∞"

    @property
    def is_box(self) -> bool:
        return True

    def balls(self) -> Array:
        return np.eye(self.d + 1)

    def flat_sides(self) -> tuple[Array, Array, Array]:
        normals, offsets = self.in_unit_coordinates().facets()
        return normals, 0 * normals, offsets

    def _project_weights(self, weights: Array) -> Array:
        return np.clip(weights, -self.radius, self.radius)

    def _mean_dual_norm(self, columns: Array) -> float:
        return float(columns.sum())

    @classmethod
    def farthest_direction(cls, d: int) -> Array:
        return np.full(d, d**-0.5)
