"""W is the Euclidean ball."""

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights.norms import norm
from varspace.model.weights.product import Product


class L2(Product):
    kind, order, dual_order, subscript = "l2", 2.0, 2.0, "₂"

    def _project_weights(self, weights: Array) -> Array:
        return weights / np.maximum(norm(weights, 2) / self.radius, 1.0)[..., None]

    def _mean_dual_norm(self, columns: Array) -> float:
        return float(norm(columns, 2))
