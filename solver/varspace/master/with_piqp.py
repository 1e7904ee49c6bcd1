"""PIQP's dense interior-point method, on the dual."""

import numpy as np
import piqp

from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.form import Form, Point, SolverFailure

_LOOSEST_FEASIBILITY = 100 * FIT  # however wide the gap, the objective must be that of a fit
_MOST_STEPS = 80  # it needs about 20, and past this it only circles


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    cone, (n, m) = form.cone, form.atoms.shape
    if cone.radii.any():
        raise SolverFailure("PIQP has no second-order cone")
    # The unknowns are p and, for each slack with a ceiling, the multiplier t ≥ 0 of that.
    capped, count = np.flatnonzero(cone.ceiling < np.inf), len(cone.price)
    size = n + len(capped)
    rows = np.zeros((m + count, size), order="F")
    rows[:m, :n] = form.atoms.T
    rows[m:, :n], rows[m + capped, np.arange(n, size)] = cone.slacks.T, -1.0
    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_rel = min(accuracy, _LOOSEST_FEASIBILITY)
    settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = accuracy
    settings.max_iter = _MOST_STEPS
    solver.setup(
        np.asfortranarray(np.diag(np.append(cone.softness, np.zeros(len(capped))))),
        np.append(-cone.target, cone.ceiling[capped]),
        None,
        None,
        rows,
        np.repeat([-1.0, -np.inf], [m, count]),
        np.append(np.ones(m), cone.price),
        np.repeat([-np.inf, 0.0], [n, len(capped)]) if len(capped) else None,
    )
    solver.solve()
    result = solver.result
    weights, slack = np.split(result.z_u - result.z_l, [m])
    return Point(weights, slack, np.zeros(n), np.array(result.x[:n]))
