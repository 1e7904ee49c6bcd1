"""W is the Euclidean sphere, so a short w cannot move a kink beyond the reach of B."""

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.model.weights.l2 import L2
from varspace.model.weights.norms import norm


class Sphere(L2):
    """It has the support function of the ball."""

    kind, is_hollow = "sphere", True

    @property
    def hull(self) -> L2:
        return L2(self.radius, self.low, self.high, self.d)

    @property
    def is_box(self) -> bool:
        return False

    @property
    def is_polytope(self) -> bool:
        return self.d == 1

    @property
    def stretch(self) -> float:
        return 1 / self.radius

    def maximiser(self, gradient: Array) -> Array:
        return self.project(super().maximiser(gradient))

    def _project_weights(self, weights: Array) -> Array:
        lengths = norm(weights, 2)[..., None]
        units = weights / np.where(lengths > 0, lengths, 1.0)
        return self.radius * np.where(lengths > 0, units, np.eye(1, self.d)[0])

    def _ball_face(self, inside: Array, push: Array, force: Array) -> tuple[Mask, Array, Array]:
        return super()._ball_face(inside, push, force * (self.d > 1))  # two points do not curve

    def profile(self, count: int) -> list[tuple[float, float]]:
        return [(length, bias) for length, bias in super().profile(count) if length == 1]

    def describe(self) -> str:
        return super().describe().replace("≤", "=")
