"""The programme for several outputs under interpolation, `Squared` and `Within`.

All three see only the length of the residual, so the rows may be rotated. Along the singular
vectors of the atoms they are as few as the atoms' rank.
"""

import math
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import ROUNDING
from varspace.master.dikin import MOVES, DikinEllipsoid
from varspace.master.groups.cones import Scaling
from varspace.master.groups.interior import minimise
from varspace.master.groups.near import Design, NearTheTarget, RidgeFit
from varspace.master.groups.normal import NormalEquations
from varspace.master.programme import Optimum, Programme, largest_entry
from varspace.master.reach import REACHED, check_reach
from varspace.master.rows import Rows, singular_rows
from varspace.model.free.base import without
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.outputs import heights, length, lengths, times

_LEAST_PROVEN_ROOM = math.sqrt(ROUNDING)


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
        design = _Dense(rows, reached / unit, self._clock)
        conditions = NearTheTarget(design, model.penalty / unit / size, model.radius / unit)
        point = minimise(conditions, conditions.start(), accuracy, self._clock)
        weights = point.cones[0].v * (unit / size)
        self._equations = design.last_equations
        return weights, rows.span @ point.own / size


class _Dense(Design):
    """The atoms along their singular vectors. It has no unknowns but the dual."""

    data = slice(None)

    def __init__(self, rows: Rows, target: Array, clock: Clock) -> None:
        self.target = target
        self.stiffness = rows.singular[0] ** 2
        self._singular = rows.singular
        self._atoms = times(rows.singular, rows.orthonormal)
        self._clock = clock
        self.last_equations: NormalEquations | None = None

    def left_sides(self, weights: Array, own: Array) -> Array:
        return self._atoms @ weights

    def slopes(self, own: Array) -> Array:
        return self._atoms.T @ own

    def equations(self, scaling: Scaling, ridge: float) -> NormalEquations:
        self.last_equations = NormalEquations(self._atoms, scaling, ridge, self._clock)
        return self.last_equations

    def ridge_fit(self, ridge: float) -> RidgeFit:
        dual = times(1 / (self._singular**2 + ridge), self.target)
        return RidgeFit(self.slopes(dual), ridge * dual, np.zeros_like(dual))
