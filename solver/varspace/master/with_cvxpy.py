"""ECOS and Clarabel, through CVXPY."""

from typing import Any

import cvxpy as cp
import numpy as np

from varspace.common.clock import Clock
from varspace.master.form import Form, Point, SolverFailure


def solve(name: str, form: Form, accuracy: float, clock: Clock) -> Point:
    (n, m), n_free = form.atoms.shape, form.free.shape[1]
    unknowns = cp.Variable(m + n_free)
    fitted = np.hstack([form.atoms, form.free]) @ unknowns
    cost = cp.norm1(unknowns[:m])
    if form.softness.any():
        error = cp.Variable(n)
        fitted = fitted + cp.multiply(np.sqrt(form.softness), error)
        cost = cost + cp.sum_squares(error) / 2
    # Each constraint with its rows, and the sign that turns CVXPY's multiplier into p.
    if form.is_equations:
        limits = [(fitted == form.low, np.arange(n), -1)]
    else:
        below, above = np.flatnonzero(np.isfinite(form.low)), np.flatnonzero(np.isfinite(form.high))
        limits = [(fitted[below] >= form.low[below], below, 1)] if below.size else []
        limits += [(fitted[above] <= form.high[above], above, -1)] if above.size else []
    problem = cp.Problem(cp.Minimize(cost), [limit[0] for limit in limits])
    # In a cone, p converges more slowly than the objective.
    options = _options(name, accuracy / 100 if form.softness.any() else accuracy, clock)
    try:
        # In steps, since Problem.solve warns of inaccuracy, which the master measures itself.
        data, chain, inverse = problem.get_problem_data(name.upper(), solver_opts=options)
        problem.unpack(
            chain.invert(chain.solve_via_data(problem, data, False, False, options), inverse)
        )
    except (cp.SolverError, ValueError) as error:
        raise SolverFailure(f"{name} failed: {error}") from error
    if unknowns.value is None:
        raise SolverFailure(f"{name} ended with {problem.status}")
    dual = np.zeros(n)
    for constraint, rows, sign in limits:
        dual[rows] += sign * constraint.dual_value
    return Point(unknowns.value[:m], unknowns.value[m:], dual)


def _options(name: str, accuracy: float, clock: Clock) -> dict[str, Any]:
    feasibility = min(accuracy, 1e-8)
    if name == "ecos":
        return {"abstol": accuracy, "reltol": accuracy, "feastol": feasibility}
    return {
        "tol_gap_abs": accuracy,
        "tol_gap_rel": accuracy,
        "tol_feas": feasibility,
        "time_limit": max(clock.remaining, 1e-3),
    }
