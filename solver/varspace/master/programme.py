"""The best combination of given atoms, for any loss: scaled into the conic form and back."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.master.backends import solve_checked
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.leeway import Leeway
from varspace.master.newton import Iterate, Newton
from varspace.master.reach import (
    REACHED,
    OutOfReach,
    check_limits_in_reach,
    dual_without_neurons,
    free_part_alone,
)
from varspace.master.resumed import Resumed
from varspace.master.rows import orthonormal_rows, singular_rows
from varspace.model.free import without
from varspace.model.losses import Loss
from varspace.model.losses.cone import Cone
from varspace.model.losses.radial import Radial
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
        self._newton = Newton[Optimum](problem, clock)
        self._resumed: Resumed | None = None

    def solve(self, atoms: Array, accuracy: float, known_norm: float = math.inf) -> Optimum:
        """Raises `OutOfReach` if no combination of the atoms fits. The norm of a combination that
        is nearly the best helps to scale the programme."""
        size = float(np.abs(atoms).max(initial=0.0)) or 1.0
        if self._loss.interpolates:
            return self._in_orthonormal_rows(atoms / size, size, accuracy)
        if self._loss.radial_form(self._problem.y, self._target) is not None:
            return self._newton.run(partial(self._with_radial_loss, atoms / size, size), accuracy)
        if (idle := self._without_neurons) and np.abs(idle.dual @ atoms).max(initial=0.0) <= 1:
            return replace(idle, weights=np.zeros(atoms.shape[1]))
        return self._with_slacks(atoms / size, size, accuracy, known_norm * size)

    def keep(self, kept: Indices) -> None:
        """The atoms of the next `resume` begin with these of the last."""
        if self._resumed is not None:
            self._resumed.keep(kept)

    def resume(self, atoms: Array, accuracy: float) -> Optimum:
        """As `solve`, for atoms that begin with those of the last call. Faster, where it can be."""
        resumed, self._resumed = self._resumed, None
        if resumed is None or not resumed.rows.hold(new := atoms[:, len(resumed) :], self._free):
            return self.solve(atoms, accuracy)
        transform = resumed.rows.transform
        try:
            with np.errstate(all="raise", under="ignore"):
                resumed.solve(without(self._free, new).T @ transform.T, accuracy)
        except (SolverFailure, FloatingPointError):  # the atoms kept may even be too few to fit
            return self.solve(atoms, accuracy)
        self._resumed, weights = resumed, resumed.weights * resumed.unit
        return Optimum(weights, resumed.dual @ transform, float(np.abs(weights).sum()))

    def leeway(self, random: np.random.Generator) -> Leeway | None:
        """Of the last answer, where that costs next to nothing."""
        return None if self._resumed is None else self._resumed.leeway(random)

    def _run(self, form: Form, accuracy: float) -> Point:
        return solve_checked(form, self._backend, accuracy, self._clock)

    @cached_property
    def _without_neurons(self) -> Optimum | None:
        if (dual := dual_without_neurons(self._problem)) is None:
            return None
        fitted = free_part_alone(self._problem)
        return Optimum(
            np.zeros(0), dual, self._loss.objective(self._problem.y, fitted, 0.0), fitted
        )

    def _check_reach(self, loss: Loss, unreached: Array, scales: Array | float = 1.0) -> None:
        if (violation := loss.violation(unreached, 0 * unreached)) > REACHED * self._problem.slack:
            raise OutOfReach(scales * unreached, violation)

    def _in_orthonormal_rows(self, atoms: Array, size: float, accuracy: float) -> Optimum:
        """Equations stay the same under any change of rows."""
        rows = orthonormal_rows(atoms, self._free, self._clock)
        if rows.span is not None:
            self._check_reach(self._loss, without(rows.span, self._target))
        if not len(rows.transform):
            raise OutOfReach(self._target, float(np.abs(self._target).max()))
        target = rows.transform @ self._target
        unit = math.hypot(*target)
        point = self._run(Form(rows.orthonormal, Cone.of(target / unit)), accuracy)
        weights = point.weights * unit
        weights += (target - rows.orthonormal @ weights) @ rows.orthonormal
        dual = point.dual @ rows.transform
        if self._backend == "auto":
            rows = replace(rows, transform=rows.transform / size)
            start = Point(weights / unit, point.slack, point.ball, point.dual)
            self._resumed = Resumed(rows, target / unit, unit / size, start, self._clock)
        return Optimum(weights / size, dual / size, float(np.abs(weights).sum()) / size)

    def _with_radial_loss(
        self, atoms: Array, size: float, model: Radial, accuracy: float
    ) -> tuple[Iterate, Optimum]:
        scales, free, y = model.scales, model.orthonormal(self._free), self._problem.y
        rows = singular_rows(scales[:, None] * atoms, free, self._clock)
        assert rows.span is not None
        target = without(free, scales * model.target)
        unreached, reached = without(rows.span, target), target @ rows.span
        self._check_reach(model.loss, unreached, scales)
        singular, atoms = rows.singular, rows.singular[:, None] * rows.orthonormal

        def answer(
            weights: Array, dual: Array, left: Array, owed: float
        ) -> tuple[Iterate, Optimum]:
            iterate = Iterate(model.target - left / scales, float(np.abs(weights).sum()))
            objective = self._loss.objective(y, iterate.fitted, iterate.norm) + owed
            return iterate, Optimum(weights, scales * dual, objective)

        # Some room must be left, or the dual's share of what is out of reach has no end.
        missed = math.hypot(*unreached)
        loss = model.loss.after_missing(missed, REACHED * self._problem.slack)
        highest = float(np.abs(reached @ atoms).max(initial=0.0))
        multiplier = loss.multiplier(math.hypot(*reached) / (highest or 1.0) / size)
        if highest * size <= multiplier or not highest:
            return answer(np.zeros(atoms.shape[1]), target / (multiplier or 1.0), target, 0.0)
        unit, ridge = _ridge_fit(singular, reached, lambda p: loss.multiplier(p / size) / size)
        length = np.sqrt(singular**2 + ridge)
        cone = loss.cone(reached).in_units(length * unit, unit / size)
        point = self._run(Form(atoms / length[:, None], cone), accuracy)
        weights, dual = point.weights * unit, point.dual / length / size
        residual = reached - atoms @ weights
        owed = math.hypot(*dual) * loss.violation(residual, 0 * residual)
        # A larger share of what is out of reach would lose more to rounding than it proves.
        for_proof = model.loss.after_missing(missed, _LEAST_PROVEN_ROOM * missed)
        dual = rows.span @ dual + unreached / (for_proof.multiplier(math.hypot(*dual)) or math.inf)
        return answer(weights / size, dual, unreached + rows.span @ residual, owed)

    def _with_slacks(self, atoms: Array, size: float, accuracy: float, most: float) -> Optimum:
        """For a loss that treats the rows one by one."""
        rows, y = singular_rows(atoms, self._free, self._clock), self._problem.y
        assert rows.span is not None
        check_limits_in_reach(self._problem, rows.span, self._clock)
        spanned = np.hstack([rows.span, self._free])
        others = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :]
        basis, singular = (
            np.hstack([rows.span, others]),
            np.pad(rows.singular, (0, others.shape[1])),
        )
        # Scale as if the loss were a ball, with the most room that its slacks give any row. A dual
        # is no shorter than the price of a slack in use.
        given = cone = self._loss.cone(y)
        budgets = cone.target[len(y) :] / self._loss.shares_for(y).min()
        room = min(math.hypot(*cone.ceiling), float(np.abs(self._target).max()), *budgets) / 2
        price = min(cone.price[cone.price > 0], default=0.0) * size
        unit, ridge = _ridge_fit(
            rows.singular, self._target @ rows.span, lambda p: room / max(p, price), most
        )
        length = np.sqrt(singular**2 + ridge)
        cone = cone.along(basis).in_units(length * unit, unit / size)
        scaled = np.zeros((len(cone.target), atoms.shape[1]))
        scaled[: len(rows.singular)] = (
            rows.orthonormal * (singular / length)[: len(rows.singular), None]
        )
        point = self._run(form := Form(scaled, cone), accuracy)
        dual = basis @ (point.dual[: len(length)] / length) / size
        cost = np.abs(point.weights).sum() + cone.price @ np.abs(point.slack)
        cost += abs(point.dual @ form.missing(point))
        objective = float(cost) * unit / size * self._loss.norm_price
        fitted = (given.target - given.slacks @ (point.slack * cone.slack_units))[: len(y)]
        return Optimum(point.weights * unit / size, dual, objective, fitted)


def _ridge_fit(
    singular: Array, target: Array, multiplier: Callable[[float], float], most: float = math.inf
) -> tuple[float, float]:
    """‖v‖₂ and the ridge for the programme with ‖v‖₂ in place of ‖v‖₁, to within a small factor.

    Along the singular vectors they show how large the unknowns are, and which term leads each row.
    The ridge is raised until ‖v‖₂ is at most `most`.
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
        return ridge * norm > multiplier(dual_length) and norm <= most

    ridge = ridges[min(bisect.bisect(ridges, False, key=is_too_soft), len(ridges) - 1)]
    return fit(ridge)[0], ridge
