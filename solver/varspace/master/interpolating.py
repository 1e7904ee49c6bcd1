"""The programme for interpolation.

Equations stay the same under any change of rows. So the rows are made orthonormal, without which
close inputs would cost every solver its digits.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import ROUNDING
from varspace.master.backends.choice import Solved, solve_checked, solve_warm
from varspace.master.dense import stacked
from varspace.master.dikin import DikinEllipsoid
from varspace.master.form import Form, SolverFailure
from varspace.master.programme import Optimum, Programme, largest_entry
from varspace.master.reach import OutOfReach, check_reach
from varspace.master.rows import Rows, orthonormal_rows
from varspace.model.free.base import without
from varspace.model.losses.conic import ConicForm

_MOST_CORRECTIONS = 5  # each is in single precision, and gains from two digits to seven


class Interpolating(Programme):
    """The form has the rows `transform`·A, and its weights are in multiples of `unit`."""

    _rows: Rows
    _unit: float
    _form: Form
    _solved: Solved

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        if kept is not None and self._backend == "auto":
            new = atoms[:, len(kept) :]
            if self._rows.hold(new, self._problem.free_basis):
                with suppress(SolverFailure):
                    return self._resume(kept, new, accuracy)
        return self._start(atoms, accuracy)

    def _start(self, atoms: Array, accuracy: float) -> Optimum:
        problem = self._problem
        size = largest_entry(atoms)
        rows = orthonormal_rows(atoms / size, problem.free_basis, self._clock)
        if rows.span is not None:
            unreached = without(rows.span, problem.remainder)
            check_reach(problem, unreached, float(np.abs(unreached).max()))
        if not len(rows.transform):
            raise OutOfReach(problem.remainder, float(np.abs(problem.remainder).max()))

        target = rows.transform @ problem.remainder
        length = math.hypot(*target)
        self._rows = replace(rows, transform=rows.transform / size)
        self._unit = length / size
        self._form = Form.of(np.asfortranarray(rows.orthonormal), ConicForm.of(target / length))
        self._solved = solve_checked(self._form, self._backend, accuracy, self._clock)
        # With orthonormal rows, this is the shortest change that meets the equations.
        missing = self._form.residuals(self._solved.point).missing
        return self._optimum(self._solved.point.weights + missing @ self._form.atoms)

    def _resume(self, kept: Indices, new: Array, accuracy: float) -> Optimum:
        added = without(self._problem.free_basis, new).T @ self._rows.transform.T
        self._form = Form.of(stacked(self._form.atoms.T, kept, added).T, self._form.cone)
        self._solved = solve_warm(self._form, self._solved, kept, accuracy, self._clock)
        return self._optimum(self._fitted_weights())

    def _fitted_weights(self) -> Array:
        """With the residual handed to the atoms that it costs least."""
        form = self._form
        equations = self._solved.equations
        assert equations is not None
        weights = self._solved.point.weights
        for _ in range(_MOST_CORRECTIONS):
            missing = form.cone.target - form.atoms @ weights
            if np.abs(missing).max() <= ROUNDING:
                break
            weights = weights + equations.emphasis * equations.solve(missing, missing)[1]
        return weights

    def _optimum(self, weights: Array) -> Optimum:
        point = replace(self._solved.point, weights=weights)
        self._solved = replace(self._solved, point=point)
        norm = float(np.abs(weights).sum()) * self._unit
        return Optimum(weights * self._unit, point.dual @ self._rows.transform, norm)

    def ellipsoid(self, random: np.random.Generator) -> DikinEllipsoid | None:
        if (equations := self._solved.equations) is None:
            return None
        moves = equations.inverse_root(DikinEllipsoid.draws(random, equations.size))
        return DikinEllipsoid(moves @ self._rows.transform, equations.emphasis)
