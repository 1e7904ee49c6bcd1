"""PIQP's dense interior-point method, on the dual."""

import numpy as np
import piqp

from varspace.common.clock import Clock
from varspace.master.form import Form, Point


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    n, m = form.atoms.shape
    if form.is_equations:
        rows, signs, cost, floor = np.arange(n), np.ones(n), -form.low, None
    else:
        # One non-negative multiplier per finite limit.
        below, above = np.flatnonzero(np.isfinite(form.low)), np.flatnonzero(np.isfinite(form.high))
        rows = np.concatenate([below, above])
        signs = np.repeat([1.0, -1.0], [len(below), len(above)])
        cost, floor = np.concatenate([-form.low[below], form.high[above]]), np.zeros(len(rows))
    has_free = form.free.shape[1] > 0
    solver = piqp.DenseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_rel = min(accuracy, 1e-6)
    settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = accuracy
    settings.max_iter = 80
    solver.setup(
        np.asfortranarray(np.diag(form.softness[rows])),
        cost,
        np.asfortranarray(form.free[rows].T * signs) if has_free else None,
        np.zeros(form.free.shape[1]) if has_free else None,
        np.asfortranarray(form.atoms[rows].T * signs),
        -np.ones(m),
        np.ones(m),
        floor,
    )
    solver.solve()
    result = solver.result
    dual = np.bincount(rows, signs * result.x, n).astype(float)
    return Point(result.z_u - result.z_l, np.array(result.y), dual)
