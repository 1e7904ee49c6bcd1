"""W is the ℓ¹ ball. With B = {0} it is also the set of rows of every later layer."""

import itertools
import math

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.tolerances import FINEST
from varspace.model.weights.norms import norm
from varspace.model.weights.product import Product


class L1(Product):
    kind, order, dual_order, subscript = "l1", 1.0, np.inf, "₁"

    @property
    def is_polytope(self) -> bool:
        return True

    @property
    def facet_count(self) -> int:
        return 2**self.d + 2

    def facets(self) -> tuple[Array, Array]:
        signs = np.array([(*row, 0.0) for row in itertools.product((1.0, -1.0), repeat=self.d)])
        offsets = np.append(np.full(len(signs), self.radius), [self.high, -self.low])
        upwards = np.eye(self.d + 1)[-1]
        return np.vstack([signs, upwards, -upwards]), offsets

    def flat_sides(self) -> tuple[Array, Array, Array]:
        normals, bends, offsets = super().flat_sides()
        of_weights = np.append(np.ones(self.d), 0.0)
        normals, bends = np.vstack([normals, 0 * of_weights]), np.vstack([bends, of_weights])
        return normals, bends, np.append(offsets, 1.0)

    def _project_weights(self, weights: Array) -> Array:
        totals = np.cumsum(-np.sort(-np.abs(weights), axis=-1), axis=-1) - self.radius
        cut = np.maximum((totals / np.arange(1, self.d + 1)).max(axis=-1, keepdims=True), 0)
        return np.sign(weights) * np.maximum(np.abs(weights) - cut, 0.0)

    def _ball_face(self, inside: Array, push: Array, force: Array) -> tuple[Mask, Array, Array]:
        at_zero = np.abs(inside) <= FINEST
        held = at_zero & (np.abs(push) <= force)
        return held, np.sign(np.where(at_zero, push, inside)) * ~held, np.zeros_like(force)

    def share_on_face(self, theta: Array, step: Array) -> Array:
        crossing = (theta * (theta + step) < 0) & (np.abs(theta) > FINEST)
        crossing[:, -1] = False
        shares = np.where(crossing, -theta / np.where(crossing, step, 1.0), 1.0)
        return shares.min(axis=1, keepdims=True)

    def _mean_dual_norm(self, columns: Array) -> float:
        by_massart = math.sqrt(2 * math.log(2 * self.d)) * columns.max()
        return float(min(norm(columns, 2), by_massart))
