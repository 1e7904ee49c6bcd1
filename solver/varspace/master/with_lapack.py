"""Our interior-point method with dense normal equations, on BLAS and LAPACK.

It serves large programmes and cones, and looks at the clock between steps, which PIQP cannot.
"""

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master import interior
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.rows import PRODUCT_SPEED

_ROUGH = 1e-3  # above this error, single precision gives as good a step
_SHIFTS = (4 * EPSILON, 1e-12, 1e-9)  # of the diagonal, until the normal equations factorise


class _NormalEquations(interior.NewtonEquations):
    def __init__(self, form: Form) -> None:
        self._form, self._rough_atoms = form, form.atoms.astype(np.float32)

    def factorise(self, terms: interior.Terms, error: float) -> None:
        slacks, size = self._form.cone.slacks, terms.emphasis.max()
        is_rough = error > _ROUGH and not len(terms.give) and terms.spike is None
        for shift in (0.0, *_SHIFTS)[not is_rough :]:
            atoms = self._form.atoms if shift else self._rough_atoms
            scaled = atoms * np.sqrt(terms.emphasis / size).astype(atoms.dtype)
            normal = (scaled @ scaled.T).astype(float, copy=False) * size
            if len(terms.give):
                normal += (slacks * terms.give) @ slacks.T
            if terms.spike is not None:
                normal -= np.outer(terms.spike, terms.spike)
            np.fill_diagonal(normal, (normal.diagonal() + terms.softness) * (1 + shift))
            self._factor, failed = lapack.dpotrf(normal.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                return
        raise SolverFailure("the normal equations are singular")

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        step = lapack.dpotrs(self._factor, missing, lower=1)[0]
        return step, step @ self._form.atoms, np.zeros(0)


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    clock.check_before(len(form.atoms) * form.atoms.size / PRODUCT_SPEED)
    start = form.cone.target @ form.atoms  # about the least-squares solution
    method = interior.Method(form, _NormalEquations(form), start, np.abs(start).mean() or 1.0)
    return method.run(accuracy, clock)
