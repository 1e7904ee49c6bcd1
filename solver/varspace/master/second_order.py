"""The second-order cone {x : x_0 ≥ ‖x_1‖₂} inside an interior-point method."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.master.form import SolverFailure


def _size(x: Array) -> float:
    """√(x_0² − ‖x_1‖²)"""
    tail = float(np.linalg.norm(x[1:]))
    if not x[0] > tail:
        raise SolverFailure("rounding has reached the surface of the cone")
    return math.sqrt((x[0] - tail) * (x[0] + tail))


def _mirrored(x: Array) -> Array:
    return np.append(x[0], -x[1:])


def _boosted(direction: Array, x: Array) -> Array:
    """The hyperbolic rotation that takes the cone's axis to this direction of size 1."""
    along = float(direction[1:] @ x[1:])
    tail = x[1:] + (x[0] + along / (1 + direction[0])) * direction[1:]
    return np.append(direction[0] * x[0] + along, tail)


def steepness(x: Array, step: Array) -> float:
    """The inverse of the longest step from x that stays in the cone; at most 0 if all do."""
    size = _size(x)
    seen_from_x = _boosted(_mirrored(x) / size, step) / size
    return float(np.linalg.norm(seen_from_x[1:]) - seen_from_x[0])


class Scaling:
    """Nesterov and Todd's W, with W·dual = W⁻¹·primal, for a primal whose first entry is fixed.

    A Newton step has primal_step + W²·dual_step = change. Without the first entries, that is
    tail(primal_step) = offset − softness·tail(dual_step), where softness = level·I − spike·spikeᵀ.
    """

    def __init__(self, primal: Array, dual: Array) -> None:
        sizes = _size(primal), _size(dual)
        unit_primal, unit_dual = primal / sizes[0], dual / sizes[1]
        between = unit_primal + _mirrored(unit_dual)
        self._axis = between / math.sqrt(2 + 2 * unit_primal @ unit_dual)
        self.level, self._corner = sizes[0] / sizes[1], 2 * self._axis[0] ** 2 - 1
        self.spike = self._axis[1:] * math.sqrt(2 * self.level / self._corner)
        self._primal, self._scaled = primal, self._times(dual)

    def _times(self, x: Array) -> Array:
        return math.sqrt(self.level) * _boosted(self._axis, x)

    def change(self, centre: float, primal_step: Array, dual_step: Array) -> Array:
        """For a step to the central path at `centre`, corrected for these predicted steps."""
        first = _boosted(_mirrored(self._axis), primal_step) / math.sqrt(self.level)
        second, scaled = self._times(dual_step), self._scaled
        head, tail = centre - first @ second, -first[0] * second[1:] - second[0] * first[1:]
        # Divide (head, tail) by the scaled point, in the cone's Jordan algebra.
        lead = (scaled[0] * head - scaled[1:] @ tail) / _size(scaled) ** 2
        return self._times(np.append(lead, (tail - lead * scaled[1:]) / scaled[0])) - self._primal

    def offset(self, change: Array) -> Array:
        return change[1:] - 2 * self._axis[0] * change[0] / self._corner * self._axis[1:]

    def steps(self, change: Array, dual_tail: Array) -> tuple[Array, Array]:
        """The whole primal and dual steps that go with this tail of the dual step."""
        softened = self.level * dual_tail - self.spike * (self.spike @ dual_tail)
        head = change[0] / self.level - 2 * self._axis[0] * (self._axis[1:] @ dual_tail)
        primal_step = np.append(0.0, self.offset(change) - softened)
        return primal_step, np.append(head / self._corner, dual_tail)
