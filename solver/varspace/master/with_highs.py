"""HiGHS: the simplex method, which ends on a vertex, or its active-set method for Squared."""

from typing import Any

import highspy
import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import Form, Point, SolverFailure


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    n, m = form.atoms.shape
    if form.softness.any():
        unbounded, ones = np.full(n, np.inf), np.ones(m)
        dual, multipliers = minimise(
            -form.low, form.atoms.T, (-ones, ones), (-unbounded, unbounded), clock, form.softness
        )
        return Point(-multipliers, np.zeros(0), dual)
    sizes = [2 * m, form.free.shape[1]]
    floor = np.repeat([0.0, -np.inf], sizes)
    values, dual = minimise(
        np.repeat([1.0, 0.0], sizes),
        np.hstack([form.atoms, -form.atoms, form.free]),
        (form.low, form.high),
        (floor, np.full(len(floor), np.inf)),
        clock,
    )
    return Point(values[:m] - values[m : 2 * m], values[2 * m :], dual)


def minimise(
    cost: Array,
    matrix: Array,
    rows: tuple[Array, Array],
    columns: tuple[Array, Array],
    clock: Clock,
    curvature: Array | None = None,
) -> tuple[Array, Array]:
    """min cost·x + ½·Σ curvature·x² with matrix·x and x between their limits.

    Returns x and the rows' multipliers, which are the objective's derivatives by their limits.
    """
    highs = highspy.Highs()
    options = {
        "output_flag": False,
        "presolve": "off",  # it gains nothing on dense rows
        "small_matrix_value": 1e-12,  # entries up to this are dropped; the least allowed
        "primal_feasibility_tolerance": 1e-10,
        "dual_feasibility_tolerance": 1e-10,
        "qp_regularization_value": 0.0,
        "qp_iteration_limit": 50 * sum(matrix.shape),  # it can cycle
        "time_limit": max(clock.remaining, 1e-3),
    }
    for name, value in options.items():
        highs.setOptionValue(name, value)
    model = highspy.HighsModel()
    _fill(model.lp_, cost, matrix, rows, columns)
    if curvature is not None:
        hessian, n = model.hessian_, len(cost)
        hessian.dim_, hessian.start_, hessian.index_ = n, np.arange(n + 1), np.arange(n)
        hessian.value_ = curvature
    # highspy reports errors by return code.
    if highspy.HighsStatus.kError in (highs.passModel(model), highs.run()):
        raise SolverFailure("HiGHS reported an error")
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise SolverFailure(f"HiGHS ended with {highs.getModelStatus().name}")
    solution = highs.getSolution()
    return np.array(solution.col_value), np.array(solution.row_dual)


def _fill(
    lp: Any, cost: Array, matrix: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]
) -> None:
    column, row = np.nonzero(matrix.T)
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_cost_ = cost
    lp.row_lower_, lp.row_upper_ = rows
    lp.col_lower_, lp.col_upper_ = columns
    lp.a_matrix_.start_ = np.searchsorted(column, np.arange(len(cost) + 1))
    lp.a_matrix_.index_ = row
    lp.a_matrix_.value_ = matrix[row, column]
