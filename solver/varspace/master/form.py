"""The one conic form of the ℓ¹ programme, which every back end solves."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.losses.cone import Cone

_LEAST_OBJECTIVE = 1e-3  # below it the gap is absolute, since the entries are of order 1


class SolverFailure(Exception):
    """A back end gave no usable answer, or lacks a cone. The master then tries the next."""


@dataclass(frozen=True)
class Point:
    """v, u, z and p. The quadratic term's variable is softness∘p."""

    weights: Array
    slack: Array
    ball: Array
    dual: Array


@dataclass(frozen=True)
class Form:
    """Entries are of order 1, and the free part has been projected out.

    primal   min ‖v‖₁ + the cone's cost   over fitted values atoms·v
    dual     max the cone's dual objective   s.t.  |atomsᵀp| ≤ 1
    """

    atoms: Array
    cone: Cone

    def missing(self, point: Point) -> Array:
        """What the point leaves of the cone's equations."""
        cone = self.cone
        residual = cone.softness * point.dual + cone.slacks @ point.slack + cone.radii * point.ball
        return cone.target - self.atoms @ point.weights - residual

    def error(self, point: Point) -> float:
        """The worst of the relative duality gap and the infeasibilities, from the data alone."""
        if not all(np.isfinite(part).all() for part in vars(point).values()):
            return np.inf
        cone, dual, slack = self.cone, point.dual, point.slack
        outside = np.maximum(-slack, slack - cone.ceiling).max(initial=0.0)
        outside = max(outside, np.linalg.norm(point.ball) - 1)
        missed = max(np.abs(self.missing(point)).max(initial=0.0), outside)
        quadratic, is_capped = cone.softness @ dual**2 / 2, cone.ceiling < np.inf
        gains = np.maximum(dual @ cone.slacks - cone.price, 0.0)
        primal = np.abs(point.weights).sum() + quadratic + cone.price @ slack
        charges = np.linalg.norm(cone.radii * dual) + cone.ceiling[is_capped] @ gains[is_capped]
        gap = primal - (cone.target @ dual - quadratic - charges)
        excess = np.abs(dual @ self.atoms).max(initial=0.0) - 1
        stray = gains[~is_capped].max(initial=0.0)
        size = max(np.abs(dual).max(initial=0.0), 1.0)
        return float(max(missed, abs(gap) / max(primal, _LEAST_OBJECTIVE), excess, stray / size))
