"""The best combination of given atoms, for any loss: scaled into the conic form and back."""

import math
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.backends import solve_checked
from varspace.master.form import Form, Point
from varspace.master.reach import REACHED, OutOfReach, check_limits_in_reach
from varspace.master.rows import Rows, orthonormal_rows, singular_rows
from varspace.model.free import without
from varspace.model.losses.cone import Cone
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Optimum:
    """Weights v and a dual p with |p·a| ≤ 1 on the given atoms. Neither is verified yet.

    Where a loose solve leaves a violation, the objective includes what the dual says it is worth.
    """

    weights: Array
    dual: Array
    objective: float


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
            return self._in_rotated_rows(atoms / size, size, accuracy)
        return self._in_given_rows(atoms / size, size, accuracy)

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
        unit, no_free = math.hypot(*target), np.zeros((len(target), 0))
        point = self._run(Form(rows.orthonormal, no_free, Cone.of(target / unit)), accuracy)
        weights = point.weights * unit
        weights += (target - rows.orthonormal @ weights) @ rows.orthonormal
        dual = point.dual @ rows.transform
        return Optimum(weights / size, dual / size, float(np.abs(weights).sum()) / size)

    def _in_rotated_rows(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        """Along the singular vectors, each row is scaled by whichever of its terms leads."""
        rows, y = singular_rows(atoms, self._free), self._problem.y
        assert rows.span is not None
        unreached, reached = self._unreached(rows), self._target @ rows.span
        self._check_reach(unreached)
        singular = 1 / np.linalg.norm(rows.transform, axis=1)
        atoms = singular[:, None] * rows.orthonormal
        # Some room must be left, or the dual's share of what is out of reach has no end.
        loss = self._loss.after_missing(math.hypot(*unreached), REACHED * self._problem.slack)
        highest = float(np.abs(reached @ atoms).max(initial=0.0))
        multiplier = loss.multiplier(math.hypot(*reached) / (highest or 1.0) / size) / size
        if highest <= multiplier or not highest:
            dual = self._target / (multiplier * size or 1.0)
            objective = self._loss.objective(y, y - self._target, 0.0)
            return Optimum(np.zeros(atoms.shape[1]), dual, objective)
        ridge = multiplier / highest * singular[0] ** 2  # a ridge fit gives the size of v
        unit = math.hypot(*(singular * reached / (singular**2 + ridge)))
        length = np.sqrt(singular**2 + multiplier / unit)
        cone = loss.cone(reached).in_units(length * unit, unit / size)
        form = Form(atoms / length[:, None], np.zeros((len(length), 0)), cone)
        point = self._run(form, accuracy)
        weights, dual = point.weights * unit, point.dual / length / size
        residual = reached - atoms @ weights
        objective = self._loss.objective(
            y, y - unreached - rows.span @ residual, float(np.abs(weights).sum()) / size
        )
        objective += math.hypot(*dual) * loss.violation(residual, 0 * residual)
        dual = rows.span @ dual + unreached / loss.multiplier(math.hypot(*dual))
        return Optimum(weights / size, dual, objective)

    def _in_given_rows(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        """For a loss that treats the rows one by one. The free part stays among the unknowns."""
        y, free, n = self._problem.y, self._free, len(self._target)
        check_limits_in_reach(self._problem, atoms, self._clock)
        atoms, cone = without(free, atoms), self._loss.cone(y)
        unit, largest = float(np.abs(self._target).max()), float(np.abs(atoms).max()) or 1.0
        more_rows = ((0, len(cone.target) - n), (0, 0))
        # The best free part is taken out first, or a large one would hide the neurons' share.
        cone = replace(cone, target=cone.target - np.pad(y - self._target, more_rows[0]))
        cone = cone.in_units(unit, unit / largest / size)
        form = Form(np.pad(atoms / largest, more_rows), np.pad(free, more_rows), cone)
        point = self._run(form, accuracy)
        weights, dual = point.weights * unit / largest, point.dual[:n] / largest / size
        fitted = y - self._target + atoms @ weights + free @ point.free * unit
        objective = self._loss.objective(y, fitted, float(np.abs(weights).sum()) / size)
        objective += float(np.abs(dual).sum()) * self._loss.violation(y, fitted)
        return Optimum(weights / size, dual, objective)
