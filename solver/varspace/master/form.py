"""The one form of the ℓ¹ programme that every back end solves."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array


class SolverFailure(Exception):
    """A back end gave no usable answer. Caught by the master, which tries the next."""


@dataclass(frozen=True)
class Form:
    """Entries are of order 1.

    primal   min ‖v‖₁ + ½·Σ e_i²/softness_i   s.t.  low ≤ atoms·v + free·c + e ≤ high
    dual     max Σ min(low_i·p_i, high_i·p_i) − ½·Σ softness_i·p_i²
             s.t.  |atomsᵀp| ≤ 1,  freeᵀp = 0

    Either low = high and there is no free part, or softness = 0 (and then e = 0).
    """

    atoms: Array
    free: Array
    low: Array
    high: Array
    softness: Array

    @staticmethod
    def equations(atoms: Array, target: Array, softness: Array) -> "Form":
        return Form(atoms, np.zeros((len(target), 0)), target, target, softness)

    @property
    def is_equations(self) -> bool:
        return self.low is self.high

    def error(self, point: "Point") -> float:
        """The worst of the relative duality gap and the infeasibilities, from the data alone."""
        weights, free, dual = point.weights, point.free, point.dual
        if not all(np.isfinite(part).all() for part in (weights, free, dual)):
            return np.inf
        fitted = self.atoms @ weights + self.free @ free + self.softness * dual
        missed = np.maximum(self.low - fitted, fitted - self.high).max(initial=0.0)
        limit = np.where(dual > 0, self.low, self.high)
        unbounded = ~np.isfinite(limit)
        quadratic = self.softness @ dual**2 / 2
        primal = np.abs(weights).sum() + quadratic
        gap = primal - (np.where(unbounded, 0.0, limit) @ dual - quadratic)
        excess = np.abs(dual @ self.atoms).max(initial=0.0) - 1
        stray = np.abs(np.append(dual @ self.free, dual[unbounded])).max(initial=0.0)
        size = max(np.abs(dual).max(initial=0.0), 1.0)
        return float(max(missed, abs(gap) / max(primal, 1e-3), excess, stray / size))


@dataclass(frozen=True)
class Point:
    """v, c and p."""

    weights: Array
    free: Array
    dual: Array
