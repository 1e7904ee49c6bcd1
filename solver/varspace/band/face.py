"""The optimal face of the ℓ¹ programme, and the range of f(x) over it.

Given one optimal dual p, a network is a minimiser exactly when it fits, uses only atoms with
|p·a| = 1, each with the sign of p·a, and sits at its limit in every row where p_i ≠ 0.
"""

import math

import highspy
import numpy as np

from varspace.checks import EPSILON, Array
from varspace.master.form import SolverFailure
from varspace.master.programme import Master
from varspace.master.rows import without
from varspace.master.with_highs import minimise
from varspace.model import arrangement, losses
from varspace.model.formulas import kink
from varspace.model.losses import Within
from varspace.model.network import with_ones
from varspace.problem import Problem
from varspace.settings import Clock

_TIGHT = 1e-8  # an atom this close to |p·a| = 1 may carry weight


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
        matrix = np.hstack([atoms / self._size, free])
        self._rows = _whitening(matrix) if (low == high).all() else np.eye(len(low))
        self._restrict(self._rows @ matrix, *self._in_rows(low, high))

    def _in_rows(self, low: Array, high: Array) -> tuple[Array, Array]:
        if (low == high).all():
            target = self._rows @ low
            self._unit = max(float(np.abs(target).max(initial=0.0)), self._unit)
            low = high = target
        return low / self._unit, high / self._unit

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

    def _restrict(self, matrix: Array, low: Array, high: Array) -> None:
        atoms, free = np.hsplit(matrix, [len(self._theta)])
        sizes = [2 * atoms.shape[1], free.shape[1]]
        floor = np.repeat([0.0, -np.inf], sizes)
        self._dual = np.zeros(len(low))
        if (low > 0).any() or (high < 0).any():
            self._dual = minimise(
                np.repeat([1.0, 0.0], sizes), np.hstack([atoms, -atoms, free]), (low, high),
                (floor, np.full(len(floor), np.inf)), self._clock,
            )[1]  # fmt: skip
        pressed = np.abs(self._dual) > _TIGHT * np.abs(self._dual).max(initial=0.0)
        limit = np.where(self._dual > 0, low, high)
        self._highs = highspy.Highs()
        for name, value in {
            "output_flag": False,
            "presolve": "off",
            "simplex_strategy": 4,  # primal, since only the cost changes between runs
            "small_matrix_value": 1e-12,
            "primal_feasibility_tolerance": 1e-9,
            "dual_feasibility_tolerance": 1e-10,
        }.items():
            self._highs.setOptionValue(name, value)
        empty = np.zeros(0, np.int32)
        self._highs.addRows(
            len(low), np.where(pressed, limit, low), np.where(pressed, limit, high),
            0, empty, empty, np.zeros(0),
        )  # fmt: skip
        self._add(free, -np.inf)
        self._theta, self._signs = self._add_tight(self._theta)

    def _add(self, columns: Array, floor: float) -> None:
        (n, count), ones = columns.shape, np.ones(columns.shape[1])
        self._highs.addCols(
            count, 0 * ones, floor * ones, np.inf * ones, n * count,
            np.arange(count, dtype=np.int32) * n, np.tile(np.arange(n, dtype=np.int32), count),
            columns.T.ravel(),
        )  # fmt: skip

    def _add_tight(self, theta: Array) -> tuple[Array, Array]:
        columns = self._rows @ self._atoms(self._problem.design, theta) / self._size
        heights = self._dual @ columns
        tight = np.abs(heights) >= 1 - _TIGHT
        self._add(columns[:, tight] * np.sign(heights[tight]), 0.0)
        return theta[tight], np.sign(heights[tight])

    def range_at(self, point: Array) -> tuple[float, float]:
        """The least and greatest f(point) over all minimisers."""
        self._clock.check()
        problem, design, kept = self._problem, with_ones(point[None]), self._highs.getNumCol()
        cut = design if problem.d == 1 else np.vstack([problem.design, design])
        theta = arrangement.exact_dictionary(problem.parameters, cut)
        on_plane = np.abs(theta @ design[0]) <= 1e-9 * (problem.parameters.extent @ abs(design[0]))
        theta, signs = self._add_tight(theta[on_plane])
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
        for _ in range(2):
            highs.run()
            if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                return float(cost @ highs.getSolution().col_value)
            if highs.getModelStatus() == highspy.HighsModelStatus.kUnbounded:
                return -math.inf
            highs.clearSolver()  # once more, without the old basis
        raise SolverFailure("HiGHS found no end of the band")


def _whitening(matrix: Array) -> Array:
    """T such that T·matrix has orthonormal rows, leaving out directions that are only rounding."""
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    kept = singular > 4 * EPSILON * np.linalg.norm(matrix)
    return left[:, kept].T / singular[kept, None]
