"""PIQP's dense interior-point method, on the dual."""

import numpy as np
import piqp
from scipy.sparse import issparse

from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.form import Form, Point, SolverFailure

_LOOSEST_FEASIBILITY = 100 * FIT  # however wide the gap, the objective must be that of a fit
_MOST_STEPS = 80  # it needs about 20, and past this it only circles


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    """The unknowns are p and, for each slack with a ceiling, the multiplier t ≥ 0 of that."""
    cone = form.cone
    if cone.has_ball:
        raise SolverFailure("PIQP has no second-order cone")
    n, m = form.atoms.shape
    capped = np.flatnonzero(cone.ceiling < np.inf)
    size = n + len(capped)

    inequalities = np.zeros((m + len(cone.price), size), order="F")
    inequalities[:m, :n] = form.atoms.T
    inequalities[m:, :n] = cone.slacks.T.toarray() if issparse(cone.slacks) else cone.slacks.T
    inequalities[m + capped, np.arange(n, size)] = -1.0
    equations = np.zeros((form.free.shape[1], size), order="F")
    equations[:, :n] = form.free.T

    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_rel = min(accuracy, _LOOSEST_FEASIBILITY)
    settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = accuracy
    settings.max_iter = _MOST_STEPS
    solver.setup(
        np.asfortranarray(np.diag(np.append(cone.softness, np.zeros(len(capped))))),
        np.append(-cone.target, cone.ceiling[capped]),
        equations if len(equations) else None,
        np.zeros(len(equations)) if len(equations) else None,
        inequalities,
        np.append(-form.costs, np.full(len(cone.price), -np.inf)),
        np.append(form.costs, cone.price),
        np.repeat([-np.inf, 0.0], [n, len(capped)]) if len(capped) else None,
    )
    solver.solve()
    result = solver.result
    weights, slack = np.split(result.z_u - result.z_l, [m])
    return Point(weights, slack, np.zeros(0), np.array(result.x[:n]), np.array(result.y))
