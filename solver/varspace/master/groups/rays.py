"""Pairs of positive numbers whose products vanish at the optimum: cones of one dimension."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array


@dataclass(frozen=True)
class Rays:
    """Or a change in them. They need no scaling, so they answer for it themselves: Newton's
    equations are z·Δx + x·Δz = shift."""

    x: Array
    z: Array
    degree: float  # together they count as this many cones, so that they do not crowd out others

    @property
    def gap(self) -> float:
        return float(np.vdot(self.x, self.z))

    def scaling(self) -> "Rays":
        return self

    def moved(self, change: "Rays", step: float) -> "Rays":
        return Rays(self.x + step * change.x, self.z + step * change.z, self.degree)

    def to_the_optimum(self) -> Array:
        return -self.x * self.z

    def to_the_path(self, mu: float, trial: "Rays") -> Array:
        return mu * self.degree / self.x.size - self.x * self.z - trial.x * trial.z

    def longest_step(self, change: "Rays") -> float:
        steepest = -float(min((change.x / self.x).min(), (change.z / self.z).min()))
        return 1 / steepest if steepest > 0 else np.inf
