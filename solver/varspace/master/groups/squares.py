"""The programme for several outputs under interpolation, `Squared` and `Within`.

All three see only the length of the residual, so the rows may be rotated. Along the singular
vectors of the atoms they are as few as the atoms' rank.
"""

import bisect
import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.master.dikin import MOVES, DikinEllipsoid
from varspace.master.groups.cones import Cones, Scaling, Vectors
from varspace.master.groups.interior import Conditions, Point, Solver, minimise
from varspace.master.groups.normal import NormalEquations
from varspace.master.programme import Optimum, Programme, largest_entry
from varspace.master.reach import REACHED, check_reach
from varspace.master.rows import Rows, singular_rows
from varspace.model.free.base import without
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.outputs import heights, length, lengths, times

_LEAST_PROVEN_ROOM = math.sqrt(ROUNDING)
_RIDGES = np.append(0.0, np.geomspace(EPSILON**2, 1e4, 127))  # over the largest singular value²
_FIRST_RESIDUAL = 0.8  # of the radius, at most


class GroupSquares(Programme):
    _equations: NormalEquations | None = None  # of the last step, along the columns of `_span`
    _span: Array

    def ellipsoid(self, random: np.random.Generator) -> DikinEllipsoid | None:
        if self._equations is None:
            return None
        moves = np.array([self._equations.draw(random) for _ in range(MOVES)])
        return DikinEllipsoid(times(self._model.scales, self._span) @ moves, np.zeros(0))

    @cached_property
    def _model(self) -> LeastSquares:
        """To interpolate, it has neither a penalty nor a radius."""
        y = self._problem.y
        return self._problem.misfit.least_squares(y) or LeastSquares(y, np.ones(len(y)))

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        problem = self._problem
        model = self._model
        size = largest_entry(atoms)
        free = model.orthonormal(problem.free_basis)
        rows = singular_rows(times(model.scales, atoms / size), free, self._clock)
        assert rows.span is not None
        target = without(free, times(model.scales, model.target))
        unreached = without(rows.span, target)
        missed = length(unreached)
        violation = problem.misfit.violation(problem.y - times(1 / model.scales, unreached))
        check_reach(problem, times(model.scales, unreached), violation)

        # Some room must be left, or the dual's share of what is out of reach has no end.
        least_room = REACHED * problem.feasibility_tolerance * (model.radius > 0)
        left = model.after_missing(missed, least_room)
        weights, dual = self._within_reach(rows, size, target, left, accuracy)
        # A larger share of what is out of reach would lose more to rounding than it proves.
        for_proof = model.after_missing(missed, _LEAST_PROVEN_ROOM * missed * (model.radius > 0))
        dual = dual + unreached / (for_proof.multiplier(length(dual)) or math.inf)

        fitted = model.closest(problem.free_basis, atoms @ weights)
        objective = problem.misfit.objective(fitted, float(lengths(weights).sum()))
        leverages = None if self._equations is None else self._equations.leverages()
        return Optimum(weights, times(model.scales, dual), objective, fitted, leverages=leverages)

    def _within_reach(
        self, rows: Rows, size: float, target: Array, model: LeastSquares, accuracy: float
    ) -> tuple[Array, Array]:
        """The weights, and the dual in the scaled rows. In `rows` the atoms have been divided by
        `size`."""
        assert rows.span is not None
        self._equations = None
        self._span = rows.span
        reached = rows.span.T @ target
        unit = length(reached)
        highest = size * heights(rows.orthonormal, times(rows.singular, reached)).max(initial=0.0)
        if highest <= model.penalty or unit <= model.radius:
            no_weights = np.zeros((rows.orthonormal.shape[1], target.shape[1]))
            return no_weights, rows.span @ reached / (model.penalty or math.inf)
        conditions = _NearTheTarget(
            rows, reached / unit, model.penalty / unit / size, model.radius / unit, self._clock
        )
        point = minimise(conditions, accuracy, self._clock)
        weights = point.cones[0].v * (unit / size)
        self._equations = conditions.equations
        return weights, rows.span @ point.own / size


class _NearTheTarget(Conditions):
    """A·V + penalty·P + E = target, with g = AᵀP. The point's own unknown is P.

    E is 0 unless there is a radius. Then one more cone has v = radius·P and g = E/radius.
    """

    def __init__(
        self, rows: Rows, target: Array, penalty: float, radius: float, clock: Clock
    ) -> None:
        self._rows = rows
        self._atoms = times(rows.singular, rows.orthonormal)
        self._target = target
        self._penalty = penalty
        self._radius = radius
        self._clock = clock
        self.equations: NormalEquations | None = None  # of the last step

    def start(self) -> Point:
        """From ridge regression, which meets a constraint and shows how large the weights are."""
        ridges = _RIDGES * self._rows.singular[0] ** 2
        ridge = ridges[max(bisect.bisect(ridges, False, key=self._is_too_soft) - 1, 0)]
        weights, residual = self._ridge_fit(ridge)
        sizes = lengths(weights)
        usual = sizes.max()
        cones = [Cones(sizes + usual, weights, np.zeros_like(weights))]
        if self._radius:
            inside = residual.reshape(1, -1) / self._radius
            cones.append(Cones(np.array([usual]), np.zeros_like(inside), inside))
        return Point(tuple(cones), np.zeros_like(self._target))

    def _ridge_fit(self, ridge: float) -> tuple[Array, Array]:
        singular = self._rows.singular
        dual = times(1 / (singular**2 + ridge), self._target)
        return self._atoms.T @ dual, ridge * dual

    def _is_too_soft(self, ridge: float) -> bool:
        weights, residual = self._ridge_fit(ridge)
        if self._penalty:
            return bool(ridge * lengths(weights).max() > self._penalty / 2)
        return length(residual) > _FIRST_RESIDUAL * self._radius

    def _missing(self, point: Point) -> Array:
        missing = self._target - self._atoms @ point.cones[0].v - self._penalty * point.own
        for ball in point.cones[1:]:
            missing -= self._radius * ball.g.reshape(missing.shape)
        return missing

    def figures(self, point: Point) -> tuple[float, float]:
        norm = float(lengths(point.cones[0].v).sum())
        missing = self._missing(point)
        if not self._penalty:
            return norm, abs(float(np.vdot(point.own, missing)))
        residual = missing + self._penalty * point.own
        loss = float(np.vdot(residual, residual)) / (2 * self._penalty)
        return norm + loss, float(np.vdot(missing, missing)) / (2 * self._penalty)

    def linearised(self, point: Point, scalings: Sequence[Scaling]) -> Solver:
        ridge = self._radius**2 / scalings[1].eta[0] if self._radius else self._penalty
        self.equations = NormalEquations(self._atoms, scalings[0], ridge, self._clock)
        solve = partial(self._step, self.equations, scalings[0], ridge)
        missing = self._missing(point)
        if not self._radius:
            return lambda shifts: solve(shifts[0], missing)
        return self._with_the_ball(solve, scalings[1], ridge, missing)

    def _step(
        self,
        equations: NormalEquations,
        scaling: Scaling,
        ridge: float,
        shift: Vectors,
        missing: Array,
    ) -> Point:
        """For A·ΔV + ridge·ΔP = missing, refined once."""
        dual = np.zeros_like(missing)
        along = np.zeros(len(shift.head))
        weights = shift.tail
        for _ in range(2):
            more_dual, more_along = equations.solve(missing - self._atoms @ weights - ridge * dual)
            dual = dual + more_dual
            along = along + more_along
            change = scaling.given_slopes(shift, self._atoms.T @ dual, along)
            weights = change.v
        return Point((change,), dual)

    def _with_the_ball(
        self, solve: "partial[Point]", ball: Scaling, ridge: float, missing: Array
    ) -> Solver:
        """The ball's ΔE is ridge·(ΔP − share·(w·ΔP)·w), less a shift. The term of rank 1 takes one
        more solve (Sherman and Morrison)."""
        w = ball.w.reshape(missing.shape)
        count = self._atoms.shape[1]
        no_shift = Vectors(np.zeros(count), np.zeros((count, w.shape[1])))
        response = solve(no_shift, ridge * ball.share[0] * w)
        stiffness = 1 - float(np.vdot(w, response.own))

        def step(shifts: Sequence[Vectors]) -> Point:
            pushed = self._radius * ball.slopes_for(shifts[1].tail).reshape(missing.shape)
            change = solve(shifts[0], missing + pushed)
            change = change.moved(response, float(np.vdot(w, change.own)) / stiffness)
            of_ball = ball.given_weights(shifts[1], self._radius * change.own.reshape(1, -1))
            return Point((*change.cones, of_ball), change.own)

        return step
