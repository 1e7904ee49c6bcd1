"""The programme for a smooth loss, as a sequence of weighted least-squares models.

The active-set method of lasso.py solves a model unless its Gram matrix is too ill-conditioned. That
takes a tiny penalty or radius, or inputs far from 0. The model then goes into the conic form, as it
does for a back end that the user names.

A model sees only a Euclidean distance, so its rows may be rotated. Along the singular vectors of
the atoms they are as few as the atoms' rank, and each can be scaled by itself.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.master.backends.choice import solve_checked
from varspace.master.form import Form, SolverFailure
from varspace.master.lasso import Lasso
from varspace.master.models import Iterate, Newton
from varspace.master.programme import Optimum, Programme, largest_entry
from varspace.master.reach import REACHED, check_reach
from varspace.master.rows import Rows, singular_rows
from varspace.model.free.base import without
from varspace.model.losses.least_squares import LeastSquares

_MOST_FAILURES = 8
_LEAST_PROVEN_ROOM = math.sqrt(ROUNDING)
_RIDGES = np.geomspace(EPSILON**2, 1.0, 64)  # over the largest squared singular value


class Smooth(Programme):
    _of_last_model: Indices  # the atoms that begin this model's too
    _failures = 0  # of the active-set method, in a row

    @cached_property
    def _newton(self) -> Newton[Optimum]:
        return Newton(self._problem, self._clock)

    @cached_property
    def _lasso(self) -> Lasso:
        return Lasso(len(self._problem.y), self._clock)

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        self._of_last_model = np.zeros(0, np.intp) if kept is None else kept
        return self._newton.run(partial(self._solve_model, atoms), accuracy)

    def _solve_model(
        self, atoms: Array, model: LeastSquares, accuracy: float
    ) -> tuple[Iterate, Optimum]:
        kept = self._of_last_model
        self._of_last_model = np.arange(atoms.shape[1])
        if self._backend == "auto" and self._failures < _MOST_FAILURES:
            try:
                fit = self._lasso.solve(atoms, kept, model, self._problem.free_basis, accuracy)
            except SolverFailure:
                self._failures += 1
            else:
                self._failures = 0
                dual = fit.residual / fit.multiplier
                iterate, optimum = self._answer(model, fit.weights, dual, fit.residual, 0.0)
                return iterate, replace(optimum, is_basic=True)
        size = largest_entry(atoms)
        return self._minimise(atoms / size, size, model, accuracy)

    def _minimise(
        self, atoms: Array, size: float, model: LeastSquares, accuracy: float
    ) -> tuple[Iterate, Optimum]:
        """The atoms have been divided by `size`."""
        problem = self._problem
        free = model.orthonormal(problem.free_basis)
        rows = singular_rows(model.scales[:, None] * atoms, free, self._clock)
        assert rows.span is not None
        target = without(free, model.scales * model.target)
        reached = target @ rows.span
        unreached = without(rows.span, target)
        missed = math.hypot(*unreached)
        check_reach(problem, model.scales * unreached, model.excess(missed))

        # Some room must be left, or the dual's share of what is out of reach has no end.
        left = model.after_missing(missed, REACHED * problem.feasibility_tolerance)
        atoms = rows.singular[:, None] * rows.orthonormal
        highest = float(np.abs(reached @ atoms).max(initial=0.0))
        multiplier = left.multiplier(math.hypot(*reached) / (highest or 1.0) / size)
        if highest * size <= multiplier or not highest:
            no_weights = np.zeros(atoms.shape[1])
            return self._answer(model, no_weights, target / (multiplier or 1.0), target, 0.0)

        weights, dual = self._along_singular_vectors(rows, size, left, reached, accuracy)
        residual = reached - atoms @ weights
        owed = math.hypot(*dual) * left.excess(math.hypot(*residual))
        # A larger share of what is out of reach would lose more to rounding than it proves.
        for_proof = model.after_missing(missed, _LEAST_PROVEN_ROOM * missed)
        dual = rows.span @ dual + unreached / (for_proof.multiplier(math.hypot(*dual)) or math.inf)
        return self._answer(model, weights / size, dual, unreached + rows.span @ residual, owed)

    def _along_singular_vectors(
        self, rows: Rows, size: float, model: LeastSquares, target: Array, accuracy: float
    ) -> tuple[Array, Array]:
        """The weights and the dual, from a form with each row divided by its leading term."""
        singular = rows.singular
        unit, ridge = _ridge_fit(singular, target, lambda p: model.multiplier(p / size) / size)
        length = np.sqrt(singular**2 + ridge)
        conic = model.conic_form(target).in_units(length * unit, unit / size)
        form = Form.of((singular / length)[:, None] * rows.orthonormal, conic)
        point = solve_checked(form, self._backend, accuracy, self._clock).point
        return point.weights * unit, point.dual / length / size

    def _answer(
        self, model: LeastSquares, weights: Array, dual: Array, residual: Array, owed: float
    ) -> tuple[Iterate, Optimum]:
        """From the dual and the residual in the scaled rows. A violation is `owed` in norm."""
        iterate = Iterate(model.target - residual / model.scales, float(np.abs(weights).sum()))
        objective = self._problem.misfit.objective(iterate.fitted, iterate.norm) + owed
        return iterate, Optimum(weights, model.scales * dual, objective)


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
