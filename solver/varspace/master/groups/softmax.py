"""The programme for the softmax loss.

The probabilities Q are unknowns of their own, kept above 0 as in a linear programme. Under a small
penalty the loss is nearly piecewise linear, and Newton's method on the loss itself would crawl.
Its curvature differs between the outputs, so the equations are solved in the weights.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master.groups.cones import Cones, Scaling
from varspace.master.groups.interior import Conditions, Point, Solver, minimise
from varspace.master.groups.normal import cholesky, solved
from varspace.master.groups.rays import Rays
from varspace.master.multinomial import centred, contrasts_for, hessian
from varspace.master.programme import Optimum, Programme
from varspace.master.reach import free_part_alone
from varspace.master.rows import PRODUCT_SPEED
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.outputs import heights, lengths, times

_FIRST_HEIGHT = 0.5  # of the dual
_RAYS_PER_ATOM = 0.25  # the degree of all rays together; more doubles the steps on many rows


class GroupSoftmax(Programme):
    @cached_property
    def _alone(self) -> Array:
        return free_part_alone(self._problem)

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        misfit = self._problem.misfit
        assert isinstance(misfit, SoftmaxTerms)
        dual = misfit.dual_at(self._alone)
        if heights(atoms, dual).max(initial=0.0) <= 1:
            no_weights = np.zeros((atoms.shape[1], dual.shape[1]))
            return Optimum(no_weights, dual, misfit.objective(self._alone, 0.0), self._alone)
        conditions = _Calibrated(misfit, atoms, self._problem.free_basis, self._alone, self._clock)
        return conditions.optimum(minimise(conditions, accuracy, self._clock))


class _Calibrated(Conditions):
    """With c = ω/penalty and P = c·(Y − Q):

        Pᵀa = g for each atom, and 0 for each free function;
        log Q = f + z, up to a constant in each row.

    The point has the atoms' cones, and rays with x = c·Q. Its own unknowns are the free part's
    change from `alone`, which is the best fit without neurons.
    """

    def __init__(
        self, misfit: SoftmaxTerms, atoms: Array, free: Array, alone: Array, clock: Clock
    ) -> None:
        self._misfit = misfit
        self._count = atoms.shape[1]
        self._columns = np.hstack([without(free, atoms), free])
        self._alone = alone
        self._clock = clock
        self._prices = misfit.weights / misfit.penalty
        self._contrasts = contrasts_for(alone.shape[1])
        self._last: tuple[Array, Array] | None = None  # a factor, and the blocks of S⁻¹ in it

    def start(self) -> Point:
        """No neurons, and a multiple of their dual that no atom breaks."""
        misfit = self._misfit
        errors = misfit.errors_of(misfit.dual_at(self._alone))
        dual = misfit.dual_with(errors + EPSILON * errors.max())
        slopes = self._columns[:, : self._count].T @ dual @ self._contrasts.T
        multiple = _FIRST_HEIGHT / lengths(slopes).max()
        masses = times(self._prices, misfit.y) - multiple * dual

        degree = _RAYS_PER_ATOM * self._count
        mu = misfit.objective(self._alone, 0.0) / misfit.penalty / (self._count + degree)
        cones = Cones(np.full(self._count, mu), 0 * slopes, multiple * slopes)
        free = np.zeros((self._columns.shape[1] - self._count, slopes.shape[1]))
        return Point((cones, Rays(masses, mu * degree / masses.size / masses, degree)), free)

    def _fitted(self, point: Point) -> Array:
        return self._alone + self._values(np.vstack([point.cones[0].v, point.own]))

    def _values(self, coefficients: Array) -> Array:
        return self._columns @ coefficients @ self._contrasts

    def _dual(self, masses: Array) -> Array:
        """From the wrong classes alone, since the right one has lost their digits. It is linear."""
        return self._misfit.dual_with(self._misfit.errors_of(-masses))

    def _missing(self, point: Point, masses: Array) -> Array:
        """Pᵀa − g for every column."""
        missing = self._columns.T @ self._dual(masses) @ self._contrasts.T
        missing[: self._count] -= point.cones[0].g
        return missing

    def figures(self, point: Point) -> tuple[float, float]:
        """The loss adds to the gap the divergence of Q from the softmax of f."""
        cones, rays = point.cones
        fitted = self._fitted(point)
        norm = float(lengths(cones.v).sum())
        objective = self._misfit.objective(fitted, norm) / self._misfit.penalty
        ratios = np.log(times(1 / self._prices, rays.x)) - special.log_softmax(fitted, axis=1)
        # Each term is at least 0, so rounding cannot cancel them.
        divergence = (rays.x * (ratios + np.expm1(-ratios))).sum()
        sizes = lengths(np.vstack([cones.v, point.own]))
        return objective, float(divergence + lengths(self._missing(point, rays.x)) @ sizes)

    def linearised(self, point: Point, scalings: Sequence[Any]) -> Solver:
        """Δx = yields·centred(Δf + error + shift/x), with yields = x/(1 + z). So
        (Hessian + S⁻¹)·ΔV = missing + S⁻¹·shift, with S = η·(I + 2·w·wᵀ) for each atom."""
        scaling, rays = scalings
        yields = rays.x / (1 + rays.z)
        error = self._fitted(point) + rays.z - np.log(rays.x)
        factor = self._factorised(yields, scaling)

        def step(shifts: Sequence[Any]) -> Point:
            pushed = yields * centred(error + shifts[1] / rays.x, yields)
            right = self._missing(point, rays.x + pushed)
            right[: self._count] += scaling.slopes_for(shifts[0].tail)
            change = solved(factor, right.T.ravel()).reshape(right.T.shape).T
            masses = pushed + yields * centred(self._values(change), yields)
            of_atoms = scaling.given_weights(shifts[0], change[: self._count])
            of_rays = Rays(masses, (shifts[1] - rays.z * masses) / rays.x, rays.degree)
            return Point((of_atoms, of_rays), change[self._count :])

        return step

    def _factorised(self, yields: Array, scaling: Scaling) -> Array:
        rows, count = self._columns.shape
        size = count * len(self._contrasts)
        self._clock.check_before(size**2 * (rows + size / 3) / PRODUCT_SPEED)
        matrix = hessian(self._columns, yields)
        w = scaling.w
        blocks = np.eye(w.shape[1]) - np.einsum("k,ks,kt->kst", scaling.share, w, w)
        blocks /= scaling.eta[:, None, None]
        every = np.arange(self._count)
        matrix[:, every, :, every] += blocks
        factor = cholesky(matrix.reshape(size, size))
        self._last = (factor, blocks)
        return factor

    def optimum(self, point: Point) -> Optimum:
        weights = point.cones[0].v @ self._contrasts
        fitted = self._fitted(point)
        objective = self._misfit.objective(fitted, float(lengths(weights).sum()))
        dual = self._dual(point.cones[1].x)
        return Optimum(weights, dual, objective, fitted, leverages=self._leverages())

    def _leverages(self) -> Array | None:
        """The share of each atom's stiffness that is the loss's and not its cone's."""
        if self._last is None:
            return None
        factor, blocks = self._last
        size = len(self._contrasts)
        root = lapack.dtrtri(factor, lower=1)[0].reshape(len(factor), size, -1)
        root = root[:, :, : self._count].transpose(2, 0, 1)
        return 1 - (root @ blocks * root).sum(axis=(1, 2)) / size
