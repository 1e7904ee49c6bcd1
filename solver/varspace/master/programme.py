"""The best combination of given atoms, for any loss: scaled into the conic form and back."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.master.backends import solve_checked
from varspace.master.form import Form, Point
from varspace.master.reach import REACHED, OutOfReach, check_limits_in_reach
from varspace.master.rows import Rows, orthonormal_rows, singular_rows
from varspace.model.free import without
from varspace.model.losses.cone import Cone
from varspace.model.problem import Problem

_LEAST_PROVEN_ROOM = math.sqrt(ROUNDING)
_RIDGES = np.geomspace(EPSILON**2, 1.0, 64)  # over the largest squared singular value


@dataclass(frozen=True)
class Optimum:
    """Weights v and a dual p with |p·a| ≤ 1 on the given atoms. Neither is verified yet.

    Where a loose solve leaves a violation, the objective includes what the dual says it is worth.
    """

    weights: Array
    dual: Array
    objective: float
    fitted: Array | None = None  # with the free part, where the cone's slacks decide that


class Programme:
    """Solves one problem on changing dictionaries. Inside, atoms are divided by their `size`."""

    def __init__(self, problem: Problem, backend: str, clock: Clock) -> None:
        self._problem, self._backend, self._clock = problem, backend, clock
        self._loss, self._free, self._target = problem.loss, problem.free_basis, problem.remainder

    def solve(self, atoms: Array, accuracy: float) -> Optimum:
        """Raises `OutOfReach` if no combination of the atoms fits."""
        size = float(np.abs(atoms).max(initial=0.0)) or 1.0
        if self._loss.interpolates:
            return self._in_orthonormal_rows(atoms / size, size, accuracy)
        if self._loss.is_radial:
            return self._with_radial_loss(atoms / size, size, accuracy)
        return self._with_slacks(atoms / size, size, accuracy)

    def _run(self, form: Form, accuracy: float) -> Point:
        return solve_checked(form, self._backend, accuracy, self._clock)

    def _unreached(self, rows: Rows) -> Array:
        return 0 * self._target if rows.span is None else without(rows.span, self._target)

    def _check_reach(self, unreached: Array) -> None:
        violation = self._loss.violation(unreached, 0 * unreached)
        if violation > REACHED * self._problem.slack:
            raise OutOfReach(unreached, violation)

    def _in_orthonormal_rows(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        """Equations stay the same under any change of rows."""
        rows = orthonormal_rows(atoms, self._free)
        self._check_reach(self._unreached(rows))
        if not len(rows.transform):
            raise OutOfReach(self._target, float(np.abs(self._target).max()))
        target = rows.transform @ self._target
        unit = math.hypot(*target)
        point = self._run(Form(rows.orthonormal, Cone.of(target / unit)), accuracy)
        weights = point.weights * unit
        weights += (target - rows.orthonormal @ weights) @ rows.orthonormal
        dual = point.dual @ rows.transform
        return Optimum(weights / size, dual / size, float(np.abs(weights).sum()) / size)

    def _with_radial_loss(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        rows, y = singular_rows(atoms, self._free), self._problem.y
        assert rows.span is not None
        unreached, reached = self._unreached(rows), self._target @ rows.span
        self._check_reach(unreached)
        singular, atoms = rows.singular, rows.singular[:, None] * rows.orthonormal
        # Some room must be left, or the dual's share of what is out of reach has no end.
        missed = math.hypot(*unreached)
        loss = self._loss.after_missing(missed, REACHED * self._problem.slack)
        highest = float(np.abs(reached @ atoms).max(initial=0.0))
        multiplier = loss.multiplier(math.hypot(*reached) / (highest or 1.0) / size)
        if highest * size <= multiplier or not highest:
            objective = self._loss.objective(y, y - self._target, 0.0)
            return Optimum(np.zeros(atoms.shape[1]), self._target / (multiplier or 1.0), objective)
        unit, ridge = _ridge_fit(singular, reached, lambda p: loss.multiplier(p / size) / size)
        length = np.sqrt(singular**2 + ridge)
        cone = loss.cone(reached).in_units(length * unit, unit / size)
        point = self._run(Form(atoms / length[:, None], cone), accuracy)
        weights, dual = point.weights * unit, point.dual / length / size
        residual, norm = reached - atoms @ weights, float(np.abs(weights).sum()) / size
        objective = self._loss.objective(y, y - unreached - rows.span @ residual, norm)
        objective += math.hypot(*dual) * loss.violation(residual, 0 * residual)
        # A larger share of what is out of reach would lose more to rounding than it proves.
        for_proof = self._loss.after_missing(missed, _LEAST_PROVEN_ROOM * missed)
        dual = rows.span @ dual + unreached / (for_proof.multiplier(math.hypot(*dual)) or math.inf)
        return Optimum(weights / size, dual, objective)

    def _with_slacks(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        """For a loss that treats the rows one by one."""
        rows, y = singular_rows(atoms, self._free), self._problem.y
        assert rows.span is not None
        check_limits_in_reach(self._problem, rows.span, self._clock)
        spanned = np.hstack([rows.span, self._free])
        others = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :]
        basis, singular = (
            np.hstack([rows.span, others]),
            np.pad(rows.singular, (0, others.shape[1])),
        )
        # Scale as if the loss were a ball, with the room that its slacks give.
        given = cone = self._loss.cone(y)
        room = min(math.hypot(*cone.ceiling), float(np.abs(self._target).max())) / 2
        unit, ridge = _ridge_fit(rows.singular, self._target @ rows.span, lambda p: room / p)
        length = np.sqrt(singular**2 + ridge)
        cone = cone.along(basis).in_units(length * unit, unit / size)
        scaled = np.zeros((len(cone.target), atoms.shape[1]))
        scaled[: len(rows.singular)] = (
            rows.orthonormal * (singular / length)[: len(rows.singular), None]
        )
        point = self._run(form := Form(scaled, cone), accuracy)
        dual = basis @ (point.dual[: len(length)] / length) / size
        cost = np.abs(point.weights).sum() + cone.price @ point.slack
        cost += abs(point.dual @ form.missing(point))
        objective = float(cost) * unit / size * self._loss.norm_price
        fitted = (given.target - given.slacks @ (point.slack * cone.slack_units))[: len(y)]
        return Optimum(point.weights * unit / size, dual, objective, fitted)


def _ridge_fit(
    singular: Array, target: Array, multiplier: Callable[[float], float]
) -> tuple[float, float]:
    """‖v‖₂ and the ridge for the programme with ‖v‖₂ in place of ‖v‖₁, to within a small factor.

    Along the singular vectors they show how large the unknowns are, and which term leads each row.
    """
    ridges = _RIDGES * singular.max(initial=0.0) ** 2
    size = math.hypot(*target)
    if not size:
        return 1.0, 1.0

    def fit(ridge: float) -> tuple[float, float]:
        """‖v‖₂, and ‖p‖₂ for the dual of height 1."""
        dual = target / size / (singular**2 + ridge)
        norm = float(np.linalg.norm(singular * dual))
        return size * norm, float(np.linalg.norm(dual)) / norm

    def is_too_soft(ridge: float) -> bool:
        norm, dual_length = fit(ridge)
        return ridge * norm > multiplier(dual_length)

    ridge = ridges[min(bisect.bisect(ridges, False, key=is_too_soft), len(ridges) - 1)]
    return fit(ridge)[0], ridge
