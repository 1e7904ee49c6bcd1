"""HiGHS: the simplex method, which ends on a vertex, or its active-set method for a quadratic."""

from typing import Any

import highspy
import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.master.form import Form, Point, SolverFailure

Ranges = tuple[Array, Array]

_LEAST_ENTRY = 1e-12  # HiGHS drops entries up to this, and allows no lower setting
_STEPS_PER_LINE = 50  # per row and column, since both methods can cycle on degenerate programmes
_ENTRIES_AT_ONCE, _LEAST_STEPS_AT_ONCE = 2e8, 50  # about half a second of steps
_PRIMAL_SIMPLEX, _DUAL_SIMPLEX = 4, 1
_DEVEX = 1


class Unbounded(SolverFailure):
    """The objective has no lower end."""


class LinearProgramme:
    """min cost·x with matrix·x and x between their limits. A new run starts from the last basis."""

    def __init__(
        self, matrix: Any, rows: Ranges, columns: Ranges, clock: Clock, tolerance: float = FINEST
    ) -> None:
        self._highs, self._clock = highspy.Highs(), clock
        self._set(
            output_flag=False,
            presolve="off",  # it gains nothing on dense rows
            small_matrix_value=_LEAST_ENTRY,
            primal_feasibility_tolerance=tolerance,
            dual_feasibility_tolerance=tolerance,
            qp_regularization_value=0.0,
        )
        none = np.zeros(0, np.int32)
        _checked(self._highs.addRows(matrix.shape[0], *rows, 0, none, none, np.zeros(0)))
        self.add_columns(matrix, columns)

    def _set(self, **options: object) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

    def add_columns(self, matrix: Any, limits: Ranges) -> None:
        columns = sparse.csc_array(matrix)
        count = columns.shape[1]
        starts = columns.indptr[:-1].astype(np.int32)
        entries = columns.nnz, starts, columns.indices.astype(np.int32), columns.data
        _checked(self._highs.addCols(count, np.zeros(count), *limits, *entries))

    def add_rows(self, matrix: Any, limits: Ranges) -> None:
        rows = sparse.csr_array(matrix)
        entries = rows.indptr[:-1].astype(np.int32), rows.indices.astype(np.int32), rows.data
        _checked(self._highs.addRows(rows.shape[0], *limits, rows.nnz, *entries))

    def drop_last_columns(self, count: int) -> None:
        total = self._highs.getNumCol()
        _checked(self._highs.deleteCols(count, np.arange(total - count, total, dtype=np.int32)))

    def hold_at_zero(self, columns: Indices) -> None:
        zeros = np.zeros(len(columns))
        _checked(self._highs.changeColsBounds(len(columns), columns.astype(np.int32), zeros, zeros))

    def release(self, row: int) -> None:
        _checked(self._highs.changeRowBounds(row, -np.inf, np.inf))

    def refactorise(self) -> None:
        """The next run works out its point from the last basis, without the errors of updates."""
        basis = self._highs.getBasis()
        self._highs.clearSolver()
        _checked(self._highs.setBasis(basis))

    def favour_short_runs(self) -> None:
        """For a matrix of order 1: without the set-up that only pays over many steps."""
        self._set(simplex_scale_strategy=0, simplex_dual_edge_weight_strategy=_DEVEX)

    def restart_within(self, limits: Ranges) -> None:
        """Other limits for the rows, so unlike the last that its basis would only mislead."""
        self._highs.clearSolver()
        for row, (low, high) in enumerate(zip(*limits, strict=True)):
            _checked(self._highs.changeRowBounds(row, low, high))

    def add_curvature(self, diagonal: Array) -> None:
        """Add ½·Σ diagonal·x² to every objective."""
        places, size = np.arange(len(diagonal) + 1, dtype=np.int32), len(diagonal)
        triangular = int(highspy.HessianFormat.kTriangular)
        _checked(self._highs.passHessian(size, size, triangular, places, places[:-1], diagonal))

    def minimise(self, cost: Array) -> tuple[Array, Array]:
        """x and the rows' multipliers, which are the objective's derivatives by their limits."""
        return self._run(cost, _DUAL_SIMPLEX)

    def minimise_again(self, cost: Array) -> tuple[Array, Array]:
        """For a new cost, under which the last basis is still feasible."""
        try:
            return self._run(cost, _PRIMAL_SIMPLEX)
        except Unbounded:
            raise
        except SolverFailure:  # that basis was too ill-conditioned to go on from
            self._highs.clearSolver()
            return self.minimise(cost)

    def _run(self, cost: Array, strategy: int) -> tuple[Array, Array]:
        highs, statuses = self._highs, highspy.HighsModelStatus
        steps = _STEPS_PER_LINE * (highs.getNumRow() + highs.getNumCol() + 1)
        # Compiled code sees no Ctrl-C, so the simplex method goes on in slices from its last basis.
        at_once = max(_LEAST_STEPS_AT_ONCE, int(_ENTRIES_AT_ONCE / (highs.getNumNz() + 1)))
        self._set(
            simplex_strategy=strategy,
            simplex_iteration_limit=at_once,
            qp_iteration_limit=steps,
            time_limit=highs.getRunTime() + self._clock.allowance,  # it counts all runs together
        )
        _checked(highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost))
        for _ in range(0, steps, at_once):
            self._clock.check()
            _checked(highs.run())
            if highs.getModelStatus() != statuses.kIterationLimit or highs.getHessianNumNz():
                break
        if (status := highs.getModelStatus()) != statuses.kOptimal:
            self._clock.check()
            failure = Unbounded if status == statuses.kUnbounded else SolverFailure
            raise failure(f"HiGHS ended with {status.name}")
        solution = highs.getSolution()
        return np.array(solution.col_value), np.array(solution.row_dual)


def _checked(status: object) -> None:
    """highspy reports errors by return code."""
    if status == highspy.HighsStatus.kError:
        raise SolverFailure("HiGHS reported an error")


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    cone = form.cone
    if cone.has_ball or (cone.is_quadratic and (cone.has_slacks or form.free.size)):
        raise SolverFailure("HiGHS lacks this cone")
    return _quadratic(form, clock) if cone.is_quadratic else _linear(form, clock)


def _quadratic(form: Form, clock: Clock) -> Point:
    """On the dual."""
    unbounded = np.full(len(form.atoms), np.inf)
    programme = LinearProgramme(
        form.atoms.T, (-form.costs, form.costs), (-unbounded, unbounded), clock
    )
    programme.add_curvature(form.cone.softness)
    dual, multipliers = programme.minimise(-form.cone.target)
    return Point(-multipliers, np.zeros(0), np.zeros(0), dual)


def _linear(form: Form, clock: Clock) -> Point:
    """The unknowns are v⁺, v⁻, u and c."""
    cone = form.cone
    m = len(form.costs)
    unbounded = np.full(form.free.shape[1], np.inf)
    blocks = (form.atoms, -form.atoms, cone.slacks, form.free)
    matrix = sparse.hstack([sparse.csc_array(block) for block in blocks])
    floor = np.append(np.zeros(2 * m + len(cone.price)), -unbounded)
    ceiling = np.concatenate([np.full(2 * m, np.inf), cone.ceiling, unbounded])
    programme = LinearProgramme(matrix, (cone.target, cone.target), (floor, ceiling), clock)
    costs = np.concatenate([form.costs, form.costs, cone.price, np.zeros(len(unbounded))])
    values, dual = programme.minimise(costs)
    up, down, slack, free = np.split(values, np.cumsum([m, m, len(cone.price)]))
    return Point(up - down, slack, np.zeros(0), dual, free)
