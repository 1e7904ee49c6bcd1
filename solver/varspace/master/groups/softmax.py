"""The programme for the softmax loss.

The probabilities Q are unknowns of their own, kept above 0 as in a linear programme. Under a small
penalty the loss is nearly piecewise linear, and Newton's method on the loss itself would crawl.
Its curvature differs between the outputs, so the equations are solved in the weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master.groups.cones import Cones
from varspace.master.groups.conjugate import WeightEquations
from varspace.master.groups.interior import Conditions, Point, Solver, minimise
from varspace.master.groups.rays import Rays
from varspace.master.multinomial import Curvature
from varspace.master.programme import Optimum, Programme
from varspace.master.reach import free_part_alone
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.outputs import heights, lengths, times

_FIRST_HEIGHT = 0.5  # of the dual
_RAYS_PER_ATOM = 0.25  # the degree of all rays together; more doubles the steps on many rows
_STEP_ERROR = 0.3  # of an atom's slack: how far a step may miss Pᵀa = g
_SHARE_OF_LOSS = 1e-2
_COLD_SHARES = (1e-4, 0.5)  # the least and the most that a warm start takes of the cold one
_COLD_PER_EXCESS = 2.0  # that share, over the excess of the highest new atom


@dataclass(frozen=True)
class _LastAnswer:
    optimum: Optimum
    rays: Rays


class GroupSoftmax(Programme):
    _last: _LastAnswer | None = None

    @cached_property
    def _alone(self) -> Array:
        return free_part_alone(self._problem)

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        misfit = self._problem.misfit
        assert isinstance(misfit, SoftmaxTerms)
        last = self._last
        self._last = None
        dual = misfit.dual_at(self._alone)
        if heights(atoms, dual).max(initial=0.0) <= 1:
            no_weights = np.zeros((atoms.shape[1], dual.shape[1]))
            return Optimum(no_weights, dual, misfit.objective(self._alone, 0.0), self._alone)

        conditions = _Calibrated(misfit, atoms, self._problem.free_basis, self._alone, self._clock)
        if last is None or kept is None:
            start = conditions.cold_start(misfit.objective(self._alone, 0.0) / misfit.penalty)
        else:
            start = conditions.warm_start(last, kept)
        point = minimise(conditions, start, accuracy, self._clock)
        self._last = _LastAnswer(conditions.optimum(point), point.cones[1])
        return self._last.optimum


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
        self._degree = _RAYS_PER_ATOM * self._count
        self._equations: WeightEquations | None = None  # of the last step

    def cold_start(self, gap: float) -> Point:
        """No neurons, and a multiple of their dual that no atom breaks."""
        misfit = self._misfit
        errors = misfit.errors_of(misfit.dual_at(self._alone))
        dual = misfit.dual_with(errors + EPSILON * errors.max())
        dual *= _FIRST_HEIGHT / lengths(self._slopes(dual)).max()
        slopes = self._slopes(dual)
        masses = self._masses(dual)

        mu = gap / (self._count + self._degree)
        cones = Cones(np.full(self._count, mu), 0 * slopes, slopes)
        rays = Rays(masses, mu * self._degree / masses.size / masses, self._degree)
        free = np.zeros((self._columns.shape[1] - self._count, slopes.shape[1]))
        return Point((cones, rays), free)

    def warm_start(self, last: _LastAnswer, kept: Indices) -> Point:
        """The last answer, with its dual shrunk until no new atom breaks it. That lies on the edge
        of the cones, so it is blended with a cold start, the more the further it had to shrink."""
        optimum = last.optimum
        assert optimum.fitted is not None
        height = max(float(lengths(self._slopes(optimum.dual)).max()), 1.0)
        share = float(np.clip(_COLD_PER_EXCESS * (height - 1), *_COLD_SHARES))
        cold = self.cold_start(self._yardstick(optimum.weights, optimum.fitted))
        cones, rays = cold.cones

        def blend(old: Array, new: Array) -> Array:
            return (1 - share) * old + share * new

        weights = np.zeros_like(cones.v)
        weights[: len(kept)] = optimum.weights[kept]
        dual = optimum.dual / height
        cones = Cones(
            lengths(weights) + share * cones.t, weights, blend(self._slopes(dual), cones.g)
        )
        rays = Rays(blend(self._masses(dual), rays.x), blend(last.rays.z, rays.z), self._degree)
        free = self._columns[:, self._count :].T @ (optimum.fitted - self._alone)
        return Point((cones, rays), free)

    def _yardstick(self, weights: Array, fitted: Array) -> float:
        """What the gap is measured against. Where classes overlap, most of the objective is a loss
        that no neuron removes, and a gap that is small beside it says nothing about the dual."""
        norm = float(lengths(weights).sum())
        loss = self._misfit.objective(fitted, 0.0) / self._misfit.penalty
        return norm + _SHARE_OF_LOSS * loss

    def _slopes(self, dual: Array) -> Array:
        return self._columns[:, : self._count].T @ dual

    def _masses(self, dual: Array) -> Array:
        return times(self._prices, self._misfit.y) - dual

    def _fitted(self, point: Point) -> Array:
        return self._alone + self._columns @ np.vstack([point.cones[0].v, point.own])

    def _dual(self, masses: Array) -> Array:
        """From the wrong classes alone, since the right one has lost their digits. It is linear."""
        return self._misfit.dual_with(self._misfit.errors_of(-masses))

    def _missing(self, point: Point, masses: Array) -> Array:
        """Pᵀa − g for every column."""
        missing = self._columns.T @ self._dual(masses)
        missing[: self._count] -= point.cones[0].g
        return missing

    def figures(self, point: Point) -> tuple[float, float]:
        """The loss adds to the gap the divergence of Q from the softmax of f. An atom that breaks
        the dual would cost that share of the whole norm."""
        cones, rays = point.cones
        fitted = self._fitted(point)
        norm = float(lengths(cones.v).sum())
        ratios = np.log(times(1 / self._prices, rays.x)) - special.log_softmax(fitted, axis=1)
        # Each term is at least 0, so rounding cannot cancel them.
        divergence = (rays.x * (ratios + np.expm1(-ratios))).sum()
        sizes = lengths(np.vstack([cones.v, point.own]))
        missing = self._missing(point, rays.x)
        excess = max(float(lengths(cones.g + missing[: self._count]).max()) - 1, 0.0)
        unmet = float(divergence + lengths(missing) @ sizes + excess * norm)
        return self._yardstick(cones.v, fitted), unmet

    def linearised(self, point: Point, scalings: Sequence[Any]) -> Solver:
        """Δx = D(Δf + error + shift/x), where D is the curvature for the masses x/(1 + z). So
        AᵀD(A·ΔV) + S⁻¹·ΔV = missing + S⁻¹·shift, with S = η·(I + 2·w·wᵀ) for each atom."""
        scaling, rays = scalings
        error = self._fitted(point) + rays.z - np.log(rays.x)
        curvature = Curvature(rays.x / (1 + rays.z))
        self._equations = None  # so that the memory does not hold two
        self._equations = equations = WeightEquations(
            self._columns, curvature, scaling, self._clock
        )
        allowed = self._allowed_errors(point)
        change = np.zeros((len(allowed), rays.x.shape[1]))

        def step(shifts: Sequence[Any]) -> Point:
            nonlocal change  # the corrector starts from the predictor
            pushed = curvature.times(error + shifts[1] / rays.x)
            right = self._missing(point, rays.x + pushed)
            right[: self._count] += scaling.slopes_for(shifts[0].tail)
            change = equations.solve(right, allowed, change)
            masses = pushed + curvature.times(self._columns @ change)
            of_atoms = scaling.given_weights(shifts[0], change[: self._count])
            of_rays = Rays(masses, (shifts[1] - rays.z * masses) / rays.x, rays.degree)
            return Point((of_atoms, of_rays), change[self._count :])

        return step

    def _allowed_errors(self, point: Point) -> Array:
        """In Pᵀa for each column. A free function has unit length, so it is smaller than an atom
        by about the root of the number of rows."""
        slacks = 1 - lengths(point.cones[0].g)
        of_free = np.full(len(point.own), slacks.min() / math.sqrt(len(self._columns)))
        return _STEP_ERROR * np.append(slacks, of_free)

    def optimum(self, point: Point) -> Optimum:
        weights = point.cones[0].v
        fitted = self._fitted(point)
        objective = self._misfit.objective(fitted, float(lengths(weights).sum()))
        dual = self._dual(point.cones[1].x)
        leverages = None if self._equations is None else self._equations.preconditioner.leverages()
        return Optimum(weights, dual, objective, fitted, leverages=leverages)
