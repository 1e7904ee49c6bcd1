"""The optimal face of the ℓ¹ programme, and the range of f(x) over it.

Given one optimal dual p, a network is a minimiser exactly when it fits, uses only atoms with
|p·a| = 1, each with the sign of p·a, and sits at its limit in every row where p_i ≠ 0. Under a
loss with kinks, the slacks of its cone take part like atoms, at their own prices.
"""

import math

import numpy as np
from scipy import sparse

from varspace.band import rows
from varspace.band.dictionaries import ExactDictionary
from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, FINEST, FIT, ROUNDING
from varspace.master.backends.with_highs import LinearProgramme, Ranges, Unbounded
from varspace.master.choice import programme_for
from varspace.master.form import SolverFailure
from varspace.master.reach import with_best_free_part
from varspace.model.free.base import without
from varspace.model.losses.linear import Budget, Limits, Slopes
from varspace.model.losses.squares import Ellipsoid
from varspace.model.outputs import length, times
from varspace.model.problem import Problem

_TIGHT = FIT  # an atom this close to |p·a| = 1 may carry weight
_MOST_ERROR = 1000 * FIT  # of a height, beyond which it cannot tell which atoms are tight
_TOLERANCE = _TIGHT / 10  # of the programmes on the face
_FITTED_ACCURACY = FINEST / 10  # of the values that a strictly convex loss fixes
_ROW_ULPS = 4  # in each entry of a changed row


class Face:
    """Points are in the units that the first layer sees."""

    def __init__(self, problem: Problem, dictionary: ExactDictionary, clock: Clock) -> None:
        self._problem = problem
        self._dictionary = dictionary
        self._clock = clock
        self._room = room_in_an_ellipsoid(problem)
        self._atoms = dictionary.at_the_data()
        atoms = dictionary.values(problem.inputs, self._atoms)
        free = self._free(problem.inputs)
        # The best free part is taken out first, or a large one would hide the neurons' share.
        self._offset = np.linalg.lstsq(free, problem.y)[0]
        n = len(free)
        self._slacks = np.zeros((len(free), 0))
        self._prices = np.zeros(0)
        if not isinstance(problem.misfit, Slopes | Budget):
            low, high = (limit - free @ self._offset for limit in self._limits(atoms))
        else:
            cone = problem.misfit.conic_form()
            self._slacks = cone.slacks.toarray()
            self._prices = cone.price
            low = high = np.append(cone.target[:n] - free @ self._offset, cone.target[n:])
        self._unit = float(np.abs(problem.y - free @ self._offset).max())
        if self._unit <= problem.rounding:
            self._unit = float(np.abs(problem.y).max()) or 1.0
            low, high = (np.where(abs(end) <= problem.rounding, 0.0, end) for end in (low, high))
        self._size = float(np.abs(without(problem.free_basis, atoms)).max(initial=0.0))
        if self._size <= ROUNDING * np.abs(atoms).max(initial=0.0):
            self._size = float(np.abs(atoms).max(initial=0.0)) or 1.0
        self._rows = sparse.eye_array(len(low), n, format="csr")
        if (low == high).all() and not len(self._prices):
            self._choose_rows(atoms / self._size, free)
            size = np.abs(problem.y).max(keepdims=True)
            low = high = self._transformed(low[:, None], size)[0][:, 0]
            self._unit = float(np.abs(low).max(initial=0.0)) or self._unit
        free = self._transformed(free, np.ones(free.shape[1]))[0]
        self._restrict(free, low / self._unit, high / self._unit)

    def _choose_rows(self, atoms: Array, free: Array) -> None:
        """Equations may be combined freely, so they are replaced by well-conditioned ones."""
        if self._problem.d > 1:
            self._rows = rows.whitening(np.hstack([atoms, free]))
            return
        self._rows = rows.differences(self._problem.inputs[:, 0])
        sizes = np.abs(self._columns(self._atoms)[0]).max(axis=1, initial=0.0)
        sizes = np.where(sizes > 0, sizes, abs(self._rows).sum(axis=1))
        self._rows = sparse.diags_array(1 / sizes) @ self._rows

    def _transformed(self, values: Array, sizes: Array) -> tuple[Array, Array]:
        """Columns in the chosen rows, with what is only rounding set to 0; and their errors."""
        columns = self._rows @ values
        errors = _ROW_ULPS * EPSILON * np.outer(abs(self._rows).sum(axis=1), sizes)
        is_real = np.abs(columns) > errors
        return columns * is_real, errors * is_real

    def _columns(self, parameters: Array) -> tuple[Array, Array]:
        values = self._dictionary.values(self._problem.inputs, parameters)
        return self._transformed(
            values / self._size, self._dictionary.term_sizes(parameters) / self._size
        )

    def _free(self, points: Array) -> Array:
        return free_functions(self._problem, points)

    def _limits(self, atoms: Array) -> tuple[Array, Array]:
        """A strictly convex loss gives all minimisers the same values on the data."""
        problem = self._problem
        if isinstance(problem.misfit, Limits):
            return problem.misfit.intervals
        values = np.zeros(len(problem.y))
        if not self._room and problem.remainder.any():
            programme = programme_for(problem, "auto", self._clock)
            values = atoms @ programme.solve(atoms, _FITTED_ACCURACY).weights
        fitted = with_best_free_part(problem, values)
        return fitted, fitted

    def _restrict(self, free: Array, low: Array, high: Array) -> None:
        """Set up the programme whose feasible set is the face, from one optimum and its dual."""
        atoms = self._columns(self._atoms)[0]
        prices = self._prices * self._size
        slacks = self._slacks if len(prices) else np.zeros((len(low), 0))
        weights, coefficients, amounts, dual = _optimum(
            atoms, free, slacks, prices, (low, high), self._clock
        )
        is_open = (amounts > 0) | (prices - dual @ slacks <= _TIGHT * np.abs(dual).max(initial=0.0))
        self._open_slacks = int(is_open.sum())
        weights = rows.without_noise(weights)
        # The atoms in use are tight for certain, so they show how accurate the dual is.
        heights = np.abs(dual @ atoms[:, weights != 0])
        self._dual_error = 10 * np.abs(heights - 1).max(initial=_TIGHT / 10)
        self._dual = dual
        self._pivot = sparse.eye_array(len(dual), format="csr")
        tight, self._signs, columns = self._tight(self._atoms)
        self._atoms = self._atoms[tight]
        columns = np.hstack([free, slacks[:, is_open], columns])
        known = np.concatenate([coefficients, amounts[is_open], np.abs(weights[tight])])
        if (low == high).all() and not len(prices):
            self._pivot = rows.pivoting(columns)
            columns = rows.without_noise(self._pivot @ columns)
            low = high = columns @ known
        else:
            pressed = np.abs(dual) > _TIGHT * np.abs(dual).max()
            values = columns @ known
            low = np.where(pressed, values, np.minimum(low, values))
            high = np.where(pressed, values, np.maximum(high, values))
        floor = np.repeat([-np.inf, 0.0], [free.shape[1], self._open_slacks + len(self._signs)])
        self._programme = LinearProgramme(
            columns, (low, high), rows.above(floor), self._clock, _TOLERANCE
        )

    def _tight(self, parameters: Array) -> tuple[Mask, Array, Array]:
        """Which atoms may carry weight, with which signs, and their signed columns."""
        columns, errors = self._columns(parameters)
        heights = self._dual @ columns
        error = self._dual_error + np.abs(self._dual) @ errors
        tight = np.abs(heights) >= 1 - error
        if (error[tight] > _MOST_ERROR).any():
            raise SolverFailure("rounding hides which atoms are tight")
        signs = np.sign(heights[tight])
        return tight, signs, columns[:, tight] * signs

    def range_at(self, point: Array) -> tuple[float, float]:
        """The least and greatest f(point) over all minimisers."""
        self._clock.check()
        problem = self._problem
        parameters = self._dictionary.through(point)
        tight, signs, columns = self._tight(parameters)
        parameters = parameters[tight]
        self._programme.add_columns(
            rows.without_noise(self._pivot @ columns), rows.above(0 * signs)
        )
        free = self._free(point[None])[0]
        every = np.vstack([self._atoms, parameters])
        atoms = self._dictionary.values(point[None], every)[0] / self._size
        cost = np.concatenate(
            [free, np.zeros(self._open_slacks), atoms * np.append(self._signs, signs)]
        )
        low = self._least(cost)
        high = -self._least(-cost)
        self._programme.drop_last_columns(len(parameters))
        centre = float(free @ self._offset + problem.y_shift)
        spread = 0.0
        if self._room:  # no neurons, and the free part ranges over an ellipsoid
            scales = np.sqrt(problem.misfit.shares)[:, None]
            leverage = np.linalg.norm(free @ np.linalg.pinv(scales * self._free(problem.inputs)))
            spread = self._room * float(leverage)
        return centre + self._unit * low - spread, centre + self._unit * high + spread

    def _least(self, cost: Array) -> float:
        if (size := float(np.abs(cost).max(initial=0.0))) == 0:
            return 0.0
        try:
            return float(cost @ self._programme.minimise_again(cost / size)[0])
        except Unbounded:
            return -math.inf


def free_functions(problem: Problem, points: Array) -> Array:
    """Every free function, also those that vanish on the data and so leave f unbounded."""
    inputs = problem.inputs
    spans = np.ptp(inputs, axis=0)
    return problem.free.functions((points - inputs[0]) / np.where(spans > 0, spans, 1.0))


def room_in_an_ellipsoid(problem: Problem) -> float:
    """How far the free part can stray from its best fit at no cost, under such a constraint."""
    if not isinstance(problem.misfit, Ellipsoid):
        return 0.0
    model = problem.misfit.model
    missed = without(model.orthonormal(problem.free_basis), times(model.scales, problem.remainder))
    return model.after_missing(length(missed)).radius


def _optimum(
    atoms: Array, free: Array, slacks: Array, prices: Array, limits: Ranges, clock: Clock
) -> tuple[Array, Array, Array, Array]:
    """One minimiser's weights, free coefficients and slacks, and a dual."""
    low, high = limits
    sizes = [2 * atoms.shape[1], free.shape[1], len(prices)]
    values = np.zeros(sum(sizes))
    dual = np.zeros(len(low))
    if (low > 0).any() or (high < 0).any():
        matrix = np.hstack([atoms, -atoms, free, slacks])
        programme = LinearProgramme(
            matrix, limits, rows.above(np.repeat([0.0, -np.inf, 0.0], sizes)), clock
        )
        values, dual = programme.minimise(np.append(np.repeat([1.0, 0.0], sizes[:2]), prices))
    weights, coefficients, amounts = np.split(values, np.cumsum(sizes[:2]))
    return np.subtract(*weights.reshape(2, -1)), coefficients, amounts, dual
