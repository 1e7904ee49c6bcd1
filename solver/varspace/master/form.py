"""The one conic form of the ℓ¹ programme, which every back end solves."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from varspace.common.checks import Array
from varspace.model.losses.cone import Cone

_LEAST_OBJECTIVE = 1e-3  # below it the gap is absolute, since the entries are of order 1


class SolverFailure(Exception):
    """A back end gave no usable answer, or lacks a cone. The master then tries the next."""


@dataclass(frozen=True)
class Point:
    """v, u, z and p, and any free unknowns. The quadratic term's variable is softness∘p."""

    weights: Array
    slack: Array
    ball: Array
    dual: Array
    free: Array = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Form:
    """Entries are of order 1, and the free part has been projected out.

    primal   min costs·|v| + the cone's cost   over fitted values atoms·v
    dual     max the cone's dual objective   s.t.  |atomsᵀp| ≤ costs
    """

    atoms: Array
    cone: Cone

    @cached_property
    def costs(self) -> Array:
        return np.ones(self.atoms.shape[1])

    @property
    def free_count(self) -> int:
        return 0

    def missing(self, point: Point) -> Array:
        """What the point leaves of the cone's equations."""
        cone = self.cone
        residual = cone.softness * point.dual + cone.slacks @ point.slack + cone.radii * point.ball
        return cone.target - self.atoms @ point.weights - residual

    def _equation_error(self, point: Point) -> float:
        return float(np.abs(self.missing(point)).max(initial=0.0))

    def objective(self, point: Point) -> float:
        quadratic = self.cone.softness @ point.dual**2 / 2
        # A dear slack a little below 0 must not pass for a gain.
        priced = self.cone.price @ np.abs(point.slack)
        return float(self.costs @ np.abs(point.weights) + quadratic + priced)

    def error(self, point: Point) -> float:
        """The worst of the relative duality gap and the infeasibilities, from the data alone."""
        if not all(np.isfinite(part).all() for part in vars(point).values()):
            return np.inf
        cone, dual, slack, primal = self.cone, point.dual, point.slack, self.objective(point)
        outside = np.maximum(-slack, slack - cone.ceiling).max(initial=0.0)
        missed = max(self._equation_error(point), outside, np.linalg.norm(point.ball) - 1)
        gains, is_capped = np.maximum(dual @ cone.slacks - cone.price, 0.0), cone.ceiling < np.inf
        charges = np.linalg.norm(cone.radii * dual) + cone.ceiling[is_capped] @ gains[is_capped]
        gap = primal - (cone.target @ dual - cone.softness @ dual**2 / 2 - charges)
        excess = (np.abs(dual @ self.atoms) - self.costs).max(initial=0.0)
        stray = gains[~is_capped].max(initial=0.0) / np.abs(dual).max(initial=1.0)
        return float(max(missed, abs(gap) / max(primal, _LEAST_OBJECTIVE), excess, stray))
