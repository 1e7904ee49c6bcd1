"""The programme for a loss that is piecewise linear in each row.

The rows stay as they are, with their slacks. So two rows that nearly coincide matter only if both
bind, and the Newton equations can be in the atoms where those are fewer.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.master.backends.choice import Solved, is_tall, solve_checked, solve_cold, solve_warm
from varspace.master.dikin import DikinEllipsoid
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.programme import Optimum, Programme
from varspace.master.reach import OutOfReach, check_span, dual_without_neurons, free_part_alone
from varspace.master.rows import orthonormal_rows
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.linear import Slopes

_ELASTIC_PRICE = 1e3  # in norm, for missing a row by the size of the targets
_ELASTIC_ACCURACY = 1e-7
_MOST_PAID = 1e-5  # of the norm: more is no remainder of the interior-point method


class Rowwise(Programme):
    """In the form, atoms are divided by `size`, and the rows by `unit`."""

    _size: float
    _cone: ConicForm
    _solved: Solved | None = None

    @cached_property
    def _unit(self) -> float:
        return float(np.abs(self._problem.remainder).max()) or 1.0

    @cached_property
    def _without_neurons(self) -> Optimum | None:
        problem = self._problem
        if (dual := dual_without_neurons(problem)) is None:
            return None
        fitted = free_part_alone(problem)
        return Optimum(np.zeros(0), dual, problem.misfit.objective(fitted, 0.0), fitted)

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        last = self._solved
        self._solved = None
        idle = self._without_neurons
        if idle is not None and np.abs(idle.dual @ atoms).max(initial=0.0) <= 1:
            return replace(idle, weights=np.zeros(atoms.shape[1]))
        if last is not None and kept is not None and self._backend == "auto":
            form = self._form(atoms)
            with suppress(SolverFailure):
                return self._optimum(form, solve_warm(form, last, kept, accuracy, self._clock))
        return self._start(atoms, accuracy)

    def _start(self, atoms: Array, accuracy: float) -> Optimum:
        problem = self._problem
        form = self._first_form(atoms)
        if not problem.loss.is_penalised:
            self._check_reach(atoms, form)
        return self._optimum(form, solve_checked(form, self._backend, accuracy, self._clock))

    def _first_form(self, atoms: Array) -> Form:
        """It sets the units, which later forms keep."""
        problem = self._problem
        self._size = self._usual_size(atoms)
        # The best free part is taken out first, or a large one would hide the neurons' share.
        cone = problem.misfit.conic_form()
        n = len(problem.y)
        offset = np.pad(problem.y - problem.remainder, (0, len(cone.target) - n))
        cone = replace(cone, target=cone.target - offset)
        self._cone = cone.lengthened(n, 0, self._unit, self._unit / self._size)
        return self._form(atoms)

    def _check_reach(self, atoms: Array, form: Form) -> None:
        """Raises `OutOfReach`. On long data the simplex method would be slow, so there each row may
        be missed at a high price. Atoms that would rather pay it are as good as unable to fit."""
        problem = self._problem
        n = len(atoms)
        if not (self.can_grow and is_tall(atoms.shape, has_slacks=True)):
            span = orthonormal_rows(atoms / self._size, problem.free_basis, self._clock).span
            if span is not None:
                check_span(problem, span, self._clock)
            return
        point = solve_cold(
            replace(form, cone=_elastic(form.cone, n)), _ELASTIC_ACCURACY, self._clock
        ).point
        missed = point.slack[-2 * n :]
        if _ELASTIC_PRICE * missed.sum() > _MOST_PAID * np.abs(point.weights).sum():
            raise OutOfReach(point.dual[:n], float(missed.max()) * self._unit)

    def _usual_size(self, atoms: Array) -> float:
        """Of an atom that the answer may use. Under a penalty, far smaller ones cannot pay."""
        misfit = self._problem.misfit
        sizes = np.abs(atoms).max(axis=0)
        if not sizes.any():
            return 1.0
        least = misfit.penalty / misfit.weights.max() if isinstance(misfit, Slopes) else 0.0
        return float(min(max(np.median(sizes[sizes > 0]), least), sizes.max()))

    def _form(self, atoms: Array) -> Form:
        cone = self._cone
        budget_rows = ((0, len(cone.target) - len(atoms)), (0, 0))
        if not is_tall(atoms.shape, has_slacks=True):
            cone = replace(cone, slacks=cone.slacks.toarray())
        free = np.pad(self._problem.free_basis, budget_rows)
        return Form.of(np.pad(atoms / self._size, budget_rows), cone, free)

    def _optimum(self, form: Form, solved: Solved) -> Optimum:
        self._solved = solved
        problem = self._problem
        point = solved.point
        n = len(problem.y)
        norm_unit = self._unit / self._size
        cost = form.objective(point) + abs(float(point.dual @ form.residuals(point).missing))
        from_slacks = (form.cone.target - form.cone.slacks @ point.slack)[:n]
        return Optimum(
            weights=point.weights * norm_unit,
            dual=point.dual[:n] / self._size,
            objective=cost * norm_unit * problem.misfit.norm_price,
            fitted=from_slacks * self._unit + (problem.y - problem.remainder),
            binding_rows=max(n - _slacks_in_use(form.cone, point), 0),
        )

    def ellipsoid(self, random: np.random.Generator) -> DikinEllipsoid | None:
        if self._solved is None or (equations := self._solved.equations) is None:
            return None
        moves = equations.inverse_root(DikinEllipsoid.draws(random, equations.size))
        return DikinEllipsoid(moves[:, : len(self._problem.y)], equations.emphasis)


def _elastic(conic: ConicForm, n: int) -> ConicForm:
    """With two more slacks for each of the first n rows, by which it may be missed either way."""
    identity = sparse.eye_array(len(conic.target), n)
    return replace(
        conic,
        slacks=sparse.hstack([conic.slacks, identity, -identity], format="csr"),
        price=np.append(conic.price, np.full(2 * n, _ELASTIC_PRICE)),
        ceiling=np.append(conic.ceiling, np.full(2 * n, np.inf)),
    )


def _slacks_in_use(conic: ConicForm, point: Point) -> int:
    """How many lie between their bounds. Each row that does not bind has one such.

    A slack is in use if its room, beside the usual, exceeds its multiplier, beside the usual.
    """
    room = np.minimum(point.slack, conic.ceiling - point.slack)
    multipliers = np.abs(conic.price - conic.pressure(point.dual))
    usual_multiplier = multipliers @ multipliers / (multipliers.sum() or 1.0)
    return int((room * usual_multiplier > multipliers * room.mean()).sum())
