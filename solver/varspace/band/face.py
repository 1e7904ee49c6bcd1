"""The optimal face of the ℓ¹ programme, and the range of f(x) over it.

Given one optimal dual p, a network is a minimiser exactly when it fits, uses only atoms with
|p·a| = 1, each with the sign of p·a, and sits at its limit in every row where p_i ≠ 0.
"""

import math

import highspy
import numpy as np
from scipy import sparse

from varspace.band import rows
from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master.form import SolverFailure
from varspace.master.programme import Master
from varspace.master.rows import without
from varspace.master.with_highs import minimise
from varspace.model import arrangement, losses
from varspace.model.formulas import kink
from varspace.model.losses import Within
from varspace.model.network import with_ones
from varspace.model.problem import Problem

_TIGHT = 1e-8  # an atom this close to |p·a| = 1 may carry weight
_MOST_DOUBT = 1e-5
_PRIMAL_SIMPLEX, _DUAL_SIMPLEX = 4, 1  # the first suits runs that differ only in their cost
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Face:
    """Points are in the units that the first layer sees."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self._theta = arrangement.exact_dictionary(problem.parameters, problem.design)
        atoms, free = self._atoms(problem.design, self._theta), self._free(problem.inputs)
        # The best free part is taken out first, or a large one would hide the neurons' share.
        self._offset = np.linalg.lstsq(free, problem.y)[0]
        low, high = (limit - free @ self._offset for limit in self._limits(atoms))
        self._unit = float(np.abs(problem.y - free @ self._offset).max())
        if self._unit <= problem.rounding:
            self._unit = float(np.abs(problem.y).max()) or 1.0
            low, high = (np.where(abs(end) <= problem.rounding, 0.0, end) for end in (low, high))
        self._size = float(np.abs(without(problem.free_basis, atoms)).max(initial=0.0))
        if self._size <= 64 * EPSILON * np.abs(atoms).max(initial=0.0):
            self._size = float(np.abs(atoms).max(initial=0.0)) or 1.0
        self._rows = sparse.eye_array(len(low), format="csr")
        if (low == high).all():
            self._choose_rows(atoms / self._size, free)
            low = high = self._transformed(low[:, None], np.abs(problem.y).max(keepdims=True))[0][
                :, 0
            ]
            self._unit = float(np.abs(low).max(initial=0.0)) or self._unit
        free = self._transformed(free, np.ones(free.shape[1]))[0]
        self._restrict(free, low / self._unit, high / self._unit)

    def _choose_rows(self, atoms: Array, free: Array) -> None:
        if self._problem.d > 1:
            self._rows = rows.whitening(np.hstack([atoms, free]))
            return
        self._rows = rows.differences(self._problem.inputs[:, 0])
        sizes = np.abs(self._columns(self._theta)[0]).max(axis=1, initial=0.0)
        sizes = np.where(sizes > 0, sizes, abs(self._rows).sum(axis=1))
        self._rows = sparse.diags_array(1 / sizes) @ self._rows

    def _transformed(self, values: Array, sizes: Array) -> tuple[Array, Array]:
        """Columns in the chosen rows, with what is only rounding set to 0; and their errors."""
        columns = self._rows @ values
        errors = 4 * EPSILON * np.outer(abs(self._rows).sum(axis=1), sizes)
        is_real = np.abs(columns) > errors
        return columns * is_real, errors * is_real

    def _columns(self, theta: Array) -> tuple[Array, Array]:
        design, lipschitz = self._problem.design, self._problem.sigma.lipschitz
        sizes = lipschitz * np.abs(theta) @ np.abs(design).max(axis=0)
        return self._transformed(self._atoms(design, theta) / self._size, sizes / self._size)

    def _atoms(self, design: Array, theta: Array) -> Array:
        return kink(self._problem.sigma.at_zero, design @ theta.T)

    def _free(self, points: Array) -> Array:
        """Every free function, also those that vanish on the data and so leave f unbounded."""
        inputs, free = self._problem.inputs, self._problem.free
        spans = np.ptp(inputs, axis=0)
        columns = with_ones((points - inputs[0]) / np.where(spans > 0, spans, 1.0))
        return {"affine": columns, "constant": columns[:, -1:], None: columns[:, :0]}[free]

    def _limits(self, atoms: Array) -> tuple[Array, Array]:
        """A strictly convex loss gives all minimisers the same values on the data."""
        problem = self._problem
        if (limits := losses.row_limits(problem.loss, problem.y)) is not None:
            return limits
        values = np.zeros(len(problem.y))
        if self._room() < 0 and np.abs(without(problem.free_basis, problem.y)).max() > 0:
            values = atoms @ Master(problem, "auto", self._clock).solve(atoms, 1e-11).weights
        fitted = problem.y - without(problem.free_basis, problem.y - values)
        return fitted, fitted

    def _room(self) -> float:
        """What the free part alone leaves of the squared radius of an ℓ² ball; negative if none."""
        loss, remainder = self._problem.loss, without(self._problem.free_basis, self._problem.y)
        if isinstance(loss, Within) and loss.ord == 2:
            return loss.radius**2 - float(remainder @ remainder)
        return -1.0

    def _restrict(self, free: Array, low: Array, high: Array) -> None:
        atoms = self._columns(self._theta)[0]
        weights, coefficients, dual = _optimum(atoms, free, low, high, self._clock)
        weights = rows.without_noise(weights)
        # The atoms in use are tight for certain, so they show how accurate the dual is.
        self._doubt = 10 * np.abs(np.abs(dual @ atoms[:, weights != 0]) - 1).max(
            initial=_TIGHT / 10
        )
        self._dual, self._pivot = dual, sparse.eye_array(len(dual), format="csr")
        tight, self._signs, columns = self._tight(self._theta)
        self._theta, columns = self._theta[tight], np.hstack([free, columns])
        known = np.append(coefficients, np.abs(weights[tight]))
        if (low == high).all():
            self._pivot = rows.pivoting(columns)
            columns = rows.without_noise(self._pivot @ columns)
            low = high = columns @ known
        else:
            pressed, values = np.abs(dual) > _TIGHT * np.abs(dual).max(), columns @ known
            low = np.where(pressed, values, np.minimum(low, values))
            high = np.where(pressed, values, np.maximum(high, values))
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.setOptionValue("simplex_iteration_limit", 1000 + 20 * sum(columns.shape))
        empty = np.zeros(0, np.int32)
        self._highs.addRows(len(low), low, high, 0, empty, empty, np.zeros(0))
        self._add(columns, np.repeat([-np.inf, 0.0], [free.shape[1], len(self._signs)]))

    def _add(self, columns: Array, floor: Array) -> None:
        (column, row), count = np.nonzero(columns.T), len(floor)
        self._highs.addCols(
            count, np.zeros(count), floor, np.full(count, np.inf), len(row),
            np.searchsorted(column, np.arange(count)).astype(np.int32), row.astype(np.int32),
            columns[row, column],
        )  # fmt: skip

    def _tight(self, theta: Array) -> tuple[Mask, Array, Array]:
        """Which atoms may carry weight, with which signs, and their signed columns."""
        columns, errors = self._columns(theta)
        heights, doubt = self._dual @ columns, self._doubt + np.abs(self._dual) @ errors
        tight = np.abs(heights) >= 1 - doubt
        if (doubt[tight] > _MOST_DOUBT).any():
            raise SolverFailure("rounding hides which atoms are tight")
        signs = np.sign(heights[tight])
        return tight, signs, columns[:, tight] * signs

    def range_at(self, point: Array) -> tuple[float, float]:
        """The least and greatest f(point) over all minimisers."""
        self._clock.check()
        problem, design, kept = self._problem, with_ones(point[None]), self._highs.getNumCol()
        cut = design if problem.d == 1 else np.vstack([problem.design, design])
        theta = arrangement.exact_dictionary(problem.parameters, cut)
        on_plane = np.abs(theta @ design[0]) <= 1e-9 * (problem.parameters.extent @ abs(design[0]))
        tight, signs, columns = self._tight(theta[on_plane])
        theta = theta[on_plane][tight]
        self._add(rows.without_noise(self._pivot @ columns), np.zeros(len(signs)))
        free = self._free(point[None])[0]
        atoms = self._atoms(design, np.vstack([self._theta, theta]))[0] / self._size
        cost = np.append(free, atoms * np.append(self._signs, signs))
        low, high = self._least(cost), -self._least(-cost)
        self._highs.deleteCols(len(theta), np.arange(kept, len(cost), dtype=np.int32))
        centre, spread = float(free @ self._offset), 0.0
        if self._room() > 0:  # no neurons, and the free part ranges over an ellipsoid
            leverage = np.linalg.norm(free @ np.linalg.pinv(self._free(problem.inputs)))
            spread = math.sqrt(self._room()) * float(leverage)
        return centre + self._unit * low - spread, centre + self._unit * high + spread

    def _least(self, cost: Array) -> float:
        highs, size = self._highs, float(np.abs(cost).max(initial=0.0))
        if size == 0:
            return 0.0
        highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost / size)
        for strategy in (_PRIMAL_SIMPLEX, _DUAL_SIMPLEX):
            highs.setOptionValue("simplex_strategy", strategy)
            highs.run()
            if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                return float(cost @ highs.getSolution().col_value)
            if highs.getModelStatus() == highspy.HighsModelStatus.kUnbounded:
                return -math.inf
            highs.clearSolver()  # once more, without the old basis
        raise SolverFailure("HiGHS found no end of the band")


def _optimum(
    atoms: Array, free: Array, low: Array, high: Array, clock: Clock
) -> tuple[Array, Array, Array]:
    """One minimiser's weights and free coefficients, and a dual."""
    count, sizes = atoms.shape[1], [2 * atoms.shape[1], free.shape[1]]
    if (low <= 0).all() and (high >= 0).all():
        return np.zeros(count), np.zeros(free.shape[1]), np.zeros(len(low))
    floor = np.repeat([0.0, -np.inf], sizes)
    values, dual = minimise(
        np.repeat([1.0, 0.0], sizes), np.hstack([atoms, -atoms, free]), (low, high),
        (floor, np.full(len(floor), np.inf)), clock,
    )  # fmt: skip
    return values[:count] - values[count : 2 * count], values[2 * count :], dual
