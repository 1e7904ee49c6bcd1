"""The master programme: the best combination of given atoms, for any loss."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.backends import solve_checked
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.rows import Rows, orthonormal_rows, singular_rows, without
from varspace.model import losses
from varspace.model.losses import Squared, Within
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Answer:
    """Weights v and a dual p with |p·a| ≤ 1 on the given atoms. Neither is verified yet."""

    weights: Array
    dual: Array
    objective: float


class OutOfReach(Exception):
    """No combination of the atoms fits. An atom a helps only if direction·a ≠ 0."""

    def __init__(self, direction: Array, distance: float) -> None:
        self.direction = direction / np.abs(direction).max()
        self.distance = distance  # from y to the closest fit, in the loss's own norm


class Master:
    """Solves one problem's programme on changing dictionaries."""

    def __init__(self, problem: Problem, backend: str, clock: Clock) -> None:
        self._problem, self._backend, self._clock = problem, backend, clock
        self._free = problem.free_basis
        self._target = problem.remainder
        self._penalty: float | None = None  # the last one that met the radius of Within

    def solve(self, atoms: Array, accuracy: float) -> Answer:
        loss, size = self._problem.loss, float(np.abs(atoms).max(initial=0.0)) or 1.0
        atoms = atoms / size
        if losses.interpolates(loss):
            answer = self._interpolate(atoms, accuracy)
        elif isinstance(loss, Squared):
            rows = singular_rows(atoms, self._free)
            answer = self._penalised(rows, loss.penalty / size, accuracy)
            return Answer(answer.weights / size, answer.dual / size, answer.objective)
        elif isinstance(loss, Within) and loss.ord == 2:
            answer = self._within_ball(atoms, loss.radius, accuracy)
        else:
            answer = self._within_limits(atoms, accuracy)
        return Answer(answer.weights / size, answer.dual / size, answer.objective / size)

    def _run(self, form: Form, accuracy: float) -> Point:
        return solve_checked(form, self._backend, accuracy, self._clock)

    def _unreached(self, rows: Rows) -> Array:
        return 0 * self._target if rows.span is None else without(rows.span, self._target)

    def _interpolate(self, atoms: Array, accuracy: float) -> Answer:
        rows = orthonormal_rows(atoms, self._free)
        unreached = self._unreached(rows)
        if np.abs(unreached).max() > self._problem.slack / 10 or not len(rows.transform):
            raise OutOfReach(unreached, float(np.abs(unreached).max()))
        target = rows.transform @ self._target
        unit, hard = math.hypot(*target), np.zeros(len(target))
        point = self._run(Form.equations(rows.orthonormal, target / unit, hard), accuracy)
        weights = point.weights * unit
        weights += (target - rows.orthonormal @ weights) @ rows.orthonormal
        return Answer(weights, point.dual @ rows.transform, float(np.abs(weights).sum()))

    def _penalised(self, rows: Rows, penalty: float, accuracy: float) -> Answer:
        assert rows.span is not None
        unreached = self._unreached(rows)
        singular = 1 / np.linalg.norm(rows.transform, axis=1)
        reached = self._target @ rows.span
        atoms = singular[:, None] * rows.orthonormal
        if np.abs(reached @ atoms).max(initial=0.0) <= penalty:
            weights, error = np.zeros(atoms.shape[1]), reached
        else:
            # The size of v, from a ridge fit; rows are scaled by whichever of their terms leads.
            ridge = penalty / np.abs(reached @ atoms).max() * singular[0] ** 2
            unit = float(np.linalg.norm(singular * reached / (singular**2 + ridge)))
            length = np.sqrt(singular**2 + penalty / unit)
            form = Form.equations(
                atoms / length[:, None], reached / length / unit, penalty / unit / length**2
            )
            point = self._run(form, accuracy)
            weights, error = point.weights * unit, penalty * point.dual / length
        fitted = self._problem.y - unreached - rows.span @ (reached - atoms @ weights)
        norm = float(np.abs(weights).sum())
        objective = losses.objective(Squared(penalty), self._problem.y, fitted, norm)
        return Answer(weights, (unreached + rows.span @ error) / penalty, objective)

    def _within_ball(self, atoms: Array, radius: float, accuracy: float) -> Answer:
        """Search for the penalty whose residual has this length, so that no cone is needed."""
        rows = singular_rows(atoms, self._free)
        unreached = self._unreached(rows)
        floor = float(np.linalg.norm(unreached))
        if floor > radius + self._problem.slack / 10:
            raise OutOfReach(unreached, floor)
        goal = math.sqrt(max(radius**2 - floor**2, (self._problem.slack / 10) ** 2))
        largest = float(np.abs(self._target @ atoms).max())
        # The reachable part of the residual grows with the penalty, at most in proportion.
        above = (largest, float(np.linalg.norm(self._target - unreached)))
        below, previous = (0.0, 0.0), (0.0, 0.0)
        penalty = min(self._penalty or math.inf, largest * goal / above[1])
        for _ in range(60):
            answer = self._penalised(rows, penalty, accuracy / 10)
            length = float(np.linalg.norm(penalty * answer.dual - unreached))
            self._penalty, excess = penalty, abs(length**2 - goal**2) / penalty
            if abs(length / goal - 1) <= accuracy or below[0] > above[0] * (1 - 1e-10):
                break
            if length > goal:
                above = (penalty, length)
            else:
                below = (penalty, length)
            # On a fixed support, length² is affine in penalty².
            guess = _secant(previous, (penalty, length), goal)
            middle = math.sqrt(below[0] * above[0]) or above[0] / 100
            previous, penalty = (penalty, length), guess if below[0] < guess < above[0] else middle
        # Meeting the radius exactly changes the norm by about half the excess.
        return Answer(answer.weights, answer.dual, float(np.abs(answer.weights).sum()) + excess)

    def _within_limits(self, atoms: Array, accuracy: float) -> Answer:
        y = self._problem.y
        low, high = losses.row_limits(self._problem.loss, y) or (y, y)
        rows = singular_rows(atoms, self._free)
        assert rows.span is not None
        offset, unit = y - self._target, float(np.abs(self._target).max())
        low, high = (low - offset) / unit, (high - offset) / unit
        if np.abs(self._unreached(rows)).max() > self._problem.slack / 10:
            basis = np.hstack([rows.span, self._free])
            widening, _, direction = least_widening(basis, low, high, self._clock)
            if widening * unit > self._problem.slack / 10:
                radius = getattr(self._problem.loss, "radius", 0.0)
                raise OutOfReach(direction, radius + widening * unit)
        projected = without(self._free, atoms)
        size = float(np.abs(projected).max())
        point = self._run(Form(projected / size, self._free, low, high, 0 * y), accuracy)
        weights = point.weights * unit / size
        return Answer(weights, point.dual / size, float(np.abs(weights).sum()))


def with_best_free_part(problem: Problem, values: Array) -> Array:
    """The values plus the free part that suits the loss best."""
    basis, y = problem.free_basis, problem.y
    values = values + basis @ ((y - values) @ basis)
    limits = losses.row_limits(problem.loss, y)
    if limits is None or losses.interpolates(problem.loss) or not basis.shape[1]:
        return values
    unit = float(np.abs(y - values).max()) or 1.0
    low, high = ((limit - values) / unit for limit in limits)
    return values + unit * basis @ least_widening(basis, low, high, Clock())[1]


def least_widening(
    basis: Array, low: Array, high: Array, clock: Clock
) -> tuple[float, Array, Array]:
    """The least t ≥ 0 with low − t ≤ basis·c ≤ high + t; that c; and a dual that shows it."""
    from varspace.master.with_highs import minimise

    n, k = basis.shape
    ones, unbounded = np.ones((n, 1)), np.full(n, np.inf)
    try:
        values, dual = minimise(
            np.append(np.zeros(k), 1.0),
            np.block([[basis, ones], [basis, -ones]]),
            (np.concatenate([low, -unbounded]), np.concatenate([unbounded, high])),
            (np.append(np.full(k, -np.inf), 0.0), np.full(k + 1, np.inf)),
            clock,
        )
    except SolverFailure:
        clock.check()
        raise
    return float(values[-1]), values[:-1], dual[:n] + dual[n:]


def _secant(first: tuple[float, float], second: tuple[float, float], goal: float) -> float:
    rise = second[1] ** 2 - first[1] ** 2
    if rise == 0:
        return 0.0
    square = second[0] ** 2 + (goal**2 - second[1] ** 2) * (second[0] ** 2 - first[0] ** 2) / rise
    return math.sqrt(max(square, 0.0))
