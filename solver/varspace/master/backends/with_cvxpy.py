"""ECOS and Clarabel, through CVXPY."""

from typing import Any

import cvxpy as cp
import numpy as np

from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.form import Form, Point, SolverFailure

_CONE_SHARPENING = 100  # in a cone, p converges more slowly than the objective
_ECOS_INTERRUPTED = -4  # it catches Ctrl-C itself


def solve(name: str, form: Form, accuracy: float, clock: Clock) -> Point:
    cone, (n, m) = form.cone, form.atoms.shape
    weights, ball, slack = cp.Variable(m), cp.Variable(n), None
    total, cost = form.atoms @ weights, form.costs @ cp.abs(weights)
    rules = []
    free = cp.Variable(form.free.shape[1]) if form.free.size else None
    if free is not None:
        total += form.free @ free
    if cone.softness.any():
        error = cp.Variable(n)
        total += cp.multiply(np.sqrt(cone.softness), error)
        cost += cp.sum_squares(error) / 2
    if cone.radii.any():
        total += cp.multiply(cone.radii, ball)
        rules.append(cp.norm2(ball) <= 1)
    if len(cone.price):
        slack, capped = cp.Variable(len(cone.price)), np.flatnonzero(cone.ceiling < np.inf)
        total, cost = total + cone.slacks @ slack, cost + cone.price @ slack
        rules += [slack >= 0, *([slack[capped] <= cone.ceiling[capped]] if capped.size else [])]
    equations = total == cone.target
    problem = cp.Problem(cp.Minimize(cost), [equations, *rules])
    is_curved = cone.softness.any() or cone.radii.any()
    options = _options(name, accuracy / _CONE_SHARPENING if is_curved else accuracy, clock)
    try:
        # In steps, since Problem.solve warns of inaccuracy, which the master measures itself.
        data, chain, inverse = problem.get_problem_data(name.upper(), solver_opts=options)
        raw = chain.solve_via_data(problem, data, False, False, options)
        if name == "ecos" and raw["info"]["exitFlag"] == _ECOS_INTERRUPTED:
            raise KeyboardInterrupt
        problem.unpack(chain.invert(raw, inverse))
    except (cp.SolverError, ValueError) as error:
        raise SolverFailure(f"{name} failed: {error}") from error
    if weights.value is None:
        raise SolverFailure(f"{name} ended with {problem.status}")
    return Point(
        weights.value,
        np.zeros(0) if slack is None else slack.value,
        np.zeros(n) if ball.value is None else ball.value,
        -equations.dual_value,  # CVXPY's sign is the opposite of ours
        np.zeros(0) if free is None else free.value,
    )


def _options(name: str, accuracy: float, clock: Clock) -> dict[str, Any]:
    feasibility = min(accuracy, FIT)
    if name == "ecos":
        return {"abstol": accuracy, "reltol": accuracy, "feastol": feasibility}
    return {
        "tol_gap_abs": accuracy,
        "tol_gap_rel": accuracy,
        "tol_feas": feasibility,
        "time_limit": clock.allowance,
    }
