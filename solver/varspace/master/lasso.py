"""A least-squares model over a working set of atoms, by an active-set method.

It goes on from the last round's weights, and from the part of their Gram matrix that is kept. So
with M atoms of which m are new, a round costs about N·M·m. Its answers use few atoms, and so need
little pruning.
"""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.dense import stacked
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.master.rows import PRODUCT_SPEED
from varspace.model.free.base import without
from varspace.model.losses.least_squares import LeastSquares

_STEPS_PER_ATOM = 10  # it needs one or two
_WORK_AT_ONCE = 3e8  # steps times the entries of the Gram matrix, between looks at the clock
_MOST_PASSES = 40  # each starts from exact correlations, and may have another penalty
_MOST_REFINEMENTS = 3  # passes under one penalty: each regains what the Gram matrix lost
_FINEST_STEP = FIT / 30  # the excess of an atom that is not worth a step
_MOST_CHANGE = 4.0  # of the penalty, in one pass towards a radius
_LEAST_PENALTY = 1e-4  # of the one that keeps every atom out: below it the radius needs more atoms


@dataclass(frozen=True)
class LassoFit:
    """In the model's scaled rows. The dual is the residual over the `multiplier`."""

    weights: Array
    residual: Array
    multiplier: float


class Lasso:
    """It holds the atoms in the scaled rows and without their free part, one in each row."""

    def __init__(self, rows: int, clock: Clock) -> None:
        self._clock = clock
        self._scales = np.zeros(0)
        self._atoms = np.zeros((0, rows))
        self._gram = np.zeros((0, 0))
        self._weights = np.zeros(0)
        self._multiplier = math.inf

    def solve(
        self, atoms: Array, kept: Indices, model: LeastSquares, free: Array, accuracy: float
    ) -> LassoFit:
        """The atoms begin with those `kept` of the last call. Raises `SolverFailure` if their Gram
        matrix is too ill-conditioned for the accuracy, and `OutOfReach`."""
        free = model.orthonormal(free)
        self._take(atoms, kept, model.scales, free)
        target = without(free, model.scales * model.target)
        if model.penalty:
            return self._under_penalty(target, model.penalty, accuracy)[0]
        return self._within_radius(target, model, accuracy)

    def _take(self, atoms: Array, kept: Indices, scales: Array, free: Array) -> None:
        count = atoms.shape[1]
        self._weights = np.append(self._weights[kept], np.zeros(count - len(kept)))
        if not np.array_equal(scales, self._scales):
            kept = kept[:0]
        old = len(kept)
        self._clock.check_before(len(atoms) * count * (count - old) / PRODUCT_SPEED)

        new = atoms[:, old:] if scales.min() == 1 else scales[:, None] * atoms[:, old:]
        self._atoms = stacked(self._atoms, kept, without(free, new).T)
        self._scales = scales
        gram = np.empty((count, count))
        gram[:old, :old] = self._gram[np.ix_(kept, kept)]
        gram[old:, old:] = self._atoms[old:] @ self._atoms[old:].T
        gram[old:, :old] = self._atoms[old:] @ self._atoms[:old].T
        gram[:old, old:] = gram[old:, :old].T
        self._gram = gram

    def _residual(self, target: Array) -> Array:
        return target - self._weights @ self._atoms

    def _under_penalty(
        self, target: Array, penalty: float, accuracy: float
    ) -> tuple[LassoFit, float]:
        """Also the growth of the squared residual with penalty²."""
        correlations = self._atoms @ self._residual(target)
        for _ in range(_MOST_REFINEMENTS):
            growth = self._minimise(correlations, penalty)
            residual = self._residual(target)
            correlations = self._atoms @ residual
            if self._error(correlations / penalty) <= max(accuracy, FIT):
                return LassoFit(self._weights.copy(), residual, penalty), growth
        raise SolverFailure("the Gram matrix is too ill-conditioned")

    def _error(self, heights: Array) -> float:
        """How far any p·a is above 1 in size, or from the sign of its weight."""
        used = self._weights != 0
        off = np.abs(heights[used] - np.sign(self._weights[used])).max(initial=0.0)
        return float(np.maximum(off, np.abs(heights).max(initial=0.0) - 1))

    def _minimise(self, correlations: Array, penalty: float) -> float:
        from varspace.master.kernels import ActiveSet, minimise

        count = len(correlations)
        active = ActiveSet(
            np.empty(count, np.intp), np.empty(count), np.empty((count, count)), np.empty(count)
        )
        steps = _STEPS_PER_ATOM * count + 1
        at_once = min(steps, math.ceil(_WORK_AT_ONCE / (count**2 + 1)))
        growth = 0.0
        for _ in range(0, steps, at_once):
            self._clock.check()
            growth = minimise(
                self._gram, correlations, self._weights, active, penalty, _FINEST_STEP, at_once
            )
            if self._error(correlations / penalty) <= FIT:
                break
        return growth

    def _within_radius(self, target: Array, model: LeastSquares, accuracy: float) -> LassoFit:
        """The lasso's residual grows with its penalty, so some penalty meets the radius.

        While the active atoms stay the same, ‖residual‖² is a constant plus growth·penalty².
        """
        silencing = float(np.abs(self._atoms @ target).max(initial=0.0))
        if not silencing:
            raise OutOfReach(model.scales * target, model.excess(float(np.linalg.norm(target))))
        low = 0.0
        high = silencing
        penalty = min(self._multiplier, silencing / _MOST_CHANGE)
        for _ in range(_MOST_PASSES):
            fit, growth = self._under_penalty(target, penalty, accuracy)
            length = float(np.linalg.norm(fit.residual))
            # The norm changes by length/penalty for each unit of the radius.
            owed = abs(length - model.radius) * length / penalty
            if owed <= _FINEST_STEP * np.abs(fit.weights).sum():
                self._multiplier = penalty
                return fit
            if length < model.radius:
                low = penalty
            elif penalty > _LEAST_PENALTY * silencing:
                high = penalty
            else:
                raise SolverFailure("the radius is too close to what these atoms can reach")
            square = penalty**2 + (model.radius**2 - length**2) / (growth or math.nan)
            guess = max(math.sqrt(max(square, 0.0)), penalty / _MOST_CHANGE)
            penalty = guess if low < guess < high else (low + high) / 2
        raise SolverFailure("no penalty meets the radius")
