"""SCS, in warm-started slices of iterations."""

import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.provers.semidefinite.moments import KINDS, Matrix, Rule

_ACCURACY = 1e-6  # certification loses about a hundred times this


@dataclass(frozen=True)
class Iterate:
    """None of it is proven."""

    duals: dict[Hashable, Array]  # by rule, with cost = Σ matrixᵀ·dual
    objective: float


def iterates(
    cost: Array, squares: Array, rules: dict[Hashable, Rule], steps: int, clock: Clock
) -> Iterator[Iterate]:
    """Minimise cost·x + ½·squares·x² under the rules, `steps` iterations at a time, until SCS has
    converged or failed."""
    import scs  # with its own BLAS, it is slow to load

    names = sorted(rules, key=lambda name: KINDS.index(rules[name].kind))
    ordered = [rules[name] for name in names]
    counts = [rule.matrix.shape[0] for rule in ordered]
    cones: dict[str, int | list[int]] = {
        kind: [size for rule in ordered if rule.kind == kind for size in rule.sizes]
        if kind in "qs"
        else sum(rule.matrix.shape[0] for rule in ordered if rule.kind == kind)
        for kind in KINDS
    }
    data: dict[str, Matrix] = {
        "A": sparse.csc_matrix(-sparse.vstack([rule.matrix for rule in ordered])),
        "b": np.concatenate([np.zeros(n) + r.offset for r, n in zip(ordered, counts, strict=True)]),
        "c": cost,
        "P": sparse.csc_matrix(sparse.diags_array(squares)) if squares.any() else None,
    }
    clock.check()
    solver = scs.SCS(
        data, cones, verbose=False, max_iters=steps, eps_abs=_ACCURACY, eps_rel=_ACCURACY,
        **eval(os.environ.get("KW", "{}"))
    )
    while True:
        clock.check()
        answer = solver.solve()
        info = answer["info"]
        if info["status_val"] == scs.SIGINT:  # SCS takes over Ctrl-C while it runs
            raise KeyboardInterrupt
        if not np.isfinite(answer["y"]).all():
            return
        duals = np.split(answer["y"], np.cumsum(counts)[:-1])
        yield Iterate(dict(zip(names, duals, strict=True)), info["pobj"])
        if info["iter"] < steps:
            return
