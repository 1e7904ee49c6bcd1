"""The one conic form of the ℓ¹ programme, which every solver takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.model.losses.conic import ConicForm

_LEAST_OBJECTIVE = 1e-3  # below it the gap is absolute, since the entries are of order 1


class SolverFailure(Exception):
    """A solver gave no usable answer, or lacks a cone."""


@dataclass(frozen=True)
class Point:
    """The unknowns v, u, z, p and c. The quadratic term's variable is softness∘p."""

    weights: Array
    slack: Array
    ball: Array
    dual: Array
    free: Array = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Residuals:
    """What a point leaves of the equations, and the height p·a of each atom under its dual."""

    missing: Array
    heights: Array


@dataclass(frozen=True)
class Form:
    """With entries of order 1, and with `atoms` and `free` dense or sparse:

    primal   min costs·|v| + the cone's cost   over fitted values atoms·v + free·c
    dual     max the cone's dual objective   s.t.  |atomsᵀp| ≤ costs  and  freeᵀp = 0
    """

    atoms: Any
    cone: ConicForm
    costs: Array
    free: Any

    @staticmethod
    def of(atoms: Array, cone: ConicForm, free: Array | None = None) -> "Form":
        """Every atom costs 1."""
        free = np.zeros((len(atoms), 0)) if free is None else free
        return Form(atoms, cone, np.ones(atoms.shape[1]), free)

    def residuals(self, point: Point) -> Residuals:
        cone = self.cone
        missing = cone.target - self.atoms @ point.weights
        if self.free.shape[1]:
            missing -= self.free @ point.free
        if cone.is_quadratic:
            missing -= cone.softness * point.dual
        if cone.has_slacks:
            missing -= cone.slacks @ point.slack
        if cone.has_ball:
            missing -= cone.radii * point.ball
        return Residuals(missing, point.dual @ self.atoms)

    def objective(self, point: Point) -> float:
        cone = self.cone
        objective = self.costs @ np.abs(point.weights)
        if cone.is_quadratic:
            objective += cone.softness @ point.dual**2 / 2
        if cone.has_slacks:
            # A dear slack a little below 0 must not pass for a gain.
            objective += cone.price @ np.abs(point.slack)
        return float(objective)

    def error(self, point: Point, residuals: Residuals | None = None) -> float:
        """The worst of the relative duality gap and the infeasibilities, from the data alone."""
        residuals = residuals or self.residuals(point)
        primal = self.objective(point)
        errors = (
            abs(primal - self.cone.dual_objective(point.dual)) / max(primal, _LEAST_OBJECTIVE),
            self._primal_infeasibility(point, residuals.missing),
            self._dual_infeasibility(point.dual, residuals.heights),
        )
        return max(errors) if np.isfinite(sum(errors)) else np.inf

    def equation_error(self, point: Point, missing: Array) -> float:
        return float(np.abs(missing).max(initial=0.0))

    def _primal_infeasibility(self, point: Point, missing: Array) -> float:
        worst = self.equation_error(point, missing)
        if self.cone.has_slacks:
            worst = max(worst, np.maximum(-point.slack, point.slack - self.cone.ceiling).max())
        if self.cone.has_ball:
            worst = max(worst, float(np.linalg.norm(point.ball)) - 1)
        return float(worst)

    def _dual_infeasibility(self, dual: Array, heights: Array) -> float:
        cone = self.cone
        worst = (np.abs(heights) - self.costs).max(initial=0.0)
        if self.free.shape[1]:
            worst = max(worst, np.abs(dual @ self.free).max() / np.abs(dual).max(initial=1.0))
        if cone.has_slacks:
            gains = cone.slack_gains(dual)[cone.ceiling == np.inf]
            worst = max(worst, gains.max(initial=0.0) / np.abs(dual).max(initial=1.0))
        return float(worst)
