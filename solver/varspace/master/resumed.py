"""The interpolating programme, resumed from its last answer after the dictionary has changed.

    primal   min ‖v‖₁  s.t.  Σ v_j·a_j = target
    dual     max target·p  s.t.  |p·a_j| ≤ 1

Divided by its height, the last dual is feasible again and nearly central, so about five of
Mehrotra's steps do what takes twenty from a cold start. Residuals are in double precision. Steps
are in single, which suffices in coordinates where the normal equations are near the identity.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, FINEST
from varspace.master.form import Point, SolverFailure
from varspace.master.leeway import Leeway
from varspace.master.rows import PRODUCT_SPEED, Rows

_SIDES = np.array([[1.0], [-1.0]])
_MOST_STEPS = 40
_TO_BOUNDARY = 0.995  # the share of the longest step that is taken
_MOST_CENTRING = 0.3
_FIRST_ROOM = 0.3  # under the constraints, as a share of the dual's excess over them
_FIRST_LEVEL = 2.0  # no complementary product starts below this times their mean
_MOST_CONDITION = 500  # of a Cholesky factor, as one random vector shows it


class _NormalEquations:
    """Σ emphasis_j·a_j·a_jᵀ, held in the coordinates W·a in which it was lately the identity."""

    def __init__(self, atoms: Array) -> None:
        self.atoms, self.rough = atoms, atoms.astype(np.float32)  # one atom in each row
        self.whitening = np.eye(atoms.shape[1])
        self.factor = self.whitening.astype(np.float32)
        self._probe = np.random.default_rng(0).normal(size=atoms.shape[1:]).astype(np.float32)

    def change(self, kept: Indices, new: Array) -> None:
        self.atoms = _stacked(self.atoms, kept, new)
        self.rough = _stacked(self.rough, kept, self._whitened(new))

    def _whitened(self, atoms: Array) -> Array:
        return blas.dtrmm(1.0, self.whitening, atoms.T, lower=1).T

    def factorise(self, emphasis: Array) -> None:
        roots = np.sqrt(emphasis)[:, None]
        normal = blas.ssyrk(1.0, (self.rough * roots.astype(np.float32)).T, lower=1)
        largest = np.sqrt(normal.diagonal().max())
        self.factor, failed = lapack.spotrf(normal, lower=1, overwrite_a=1)
        if failed or not largest * blas.snrm2(self._forward(self._probe)) < _MOST_CONDITION:
            self._whiten(roots)

    def _forward(self, vector: np.ndarray) -> np.ndarray:
        return blas.strsv(self.factor, vector, lower=1)

    def _whiten(self, roots: Array) -> None:
        normal = blas.dsyrk(1.0, (self.rough * roots).T, lower=1)
        np.fill_diagonal(normal, normal.diagonal() * (1 + 4 * EPSILON))
        factor, failed = lapack.dpotrf(normal, lower=1, overwrite_a=1)
        if failed:
            raise SolverFailure("the normal equations are singular")
        self.whitening = blas.dtrsm(1.0, factor, self.whitening, lower=1)
        self.rough = self._whitened(self.atoms).astype(np.float32)
        self.factor = np.eye(len(factor), dtype=np.float32, order="F")

    def solve(self, missing: Array, change: Array | None = None) -> tuple[Array, Array]:
        """For the right side `missing` − W·Σ change_j·a_j: W⁻ᵀΔp, and each Δp·a_j."""
        left = missing.astype(np.float32)
        if change is not None:
            left -= change.astype(np.float32) @ self.rough
        step = blas.strsv(self.factor, self._forward(left), lower=1, trans=1)
        return step.astype(float), (self.rough @ step).astype(float)


def _stacked(rows: np.ndarray, kept: Indices, new: Array) -> np.ndarray:
    result = np.empty((len(kept) + len(new), rows.shape[1]), rows.dtype)
    np.take(rows, kept, axis=0, out=result[: len(kept)], mode="clip")
    result[len(kept) :] = new
    return result


@dataclass(frozen=True)
class _Step:
    primal: Array
    room: Array
    whitened_dual: Array
    forward: float
    backward: float


class Resumed:
    """In the coordinates `rows` and with weights in this `unit`, from an answer there. `primal`
    holds v⁺ and v⁻, and `room` their complements 1 ∓ p·a."""

    def __init__(self, rows: Rows, target: Array, unit: float, start: Point, clock: Clock) -> None:
        self.rows, self._target, self.unit, self._clock = rows, target, unit, clock
        self.weights, self.dual = start.weights, start.dual
        self._kept = np.arange(len(self.weights))
        self._equations = _NormalEquations(np.ascontiguousarray(rows.orthonormal.T))
        self._emphasis = np.zeros(0)

    def __len__(self) -> int:
        return len(self._kept)

    def keep(self, kept: Indices) -> None:
        """In rising order. Those past its own are yet to come."""
        self._kept = self._kept[kept[kept < len(self)]]

    def solve(self, new: Array, accuracy: float) -> None:
        """Over the atoms kept, followed by these rows. Raises `SolverFailure`."""
        self._equations.change(self._kept, new)
        self.weights = np.append(self.weights[self._kept], np.zeros(len(new)))
        self._kept, atoms = np.arange(len(self.weights)), self._equations.atoms
        primal, room = self._start(accuracy)
        for count in range(_MOST_STEPS):
            self._clock.check()
            self._clock.check_before(atoms.size * atoms.shape[1] / PRODUCT_SPEED)
            weights, tilt = primal[0] - primal[1], atoms @ self.dual
            norm, missing = float(np.abs(weights).sum()), self._target - weights @ atoms
            if count and norm - weights @ tilt <= accuracy * norm:
                self.weights, missed = self._fitted(weights, missing)
                gap = abs(1 - self._target @ self.dual / np.abs(self.weights).sum())
                if missed <= FINEST and max(gap, np.abs(tilt).max() - 1) <= accuracy:
                    return
            step = self._step(primal, room, missing, 1 - _SIDES * tilt - room, accuracy * norm)
            primal, room = primal + step.forward * step.primal, room + step.backward * step.room
            self.dual = self.dual + step.backward * step.whitened_dual @ self._equations.whitening
        raise SolverFailure("the steps do not converge")

    def leeway(self, random: np.random.Generator) -> Leeway | None:
        if not len(self._emphasis):
            return None
        equations = self._equations
        moves = blas.dtrsm(
            1.0, equations.factor, Leeway.draws(random, len(self.dual)), side=1, lower=1
        )
        return Leeway(moves @ equations.whitening @ self.rows.transform, self._emphasis)

    def _start(self, accuracy: float) -> tuple[Array, Array]:
        tilt = self._equations.atoms @ self.dual
        height = max(float(np.abs(tilt).max()), 1.0)
        divisor = height + _FIRST_ROOM * max(height - 1, accuracy)
        self.dual = self.dual / divisor
        primal, room = np.maximum(_SIDES * self.weights, 0.0), 1 - _SIDES * (tilt / divisor)
        return np.maximum(primal, _FIRST_LEVEL * (primal * room).mean() / room), room

    def _fitted(self, weights: Array, missing: Array) -> tuple[Array, float]:
        """With the residual handed to the atoms that it costs least, and what is left of it."""
        equations = self._equations
        for _ in range(2):
            weights = weights + self._emphasis * equations.solve(equations.whitening @ missing)[1]
            missing = self._target - weights @ equations.atoms
        return weights, float(np.abs(missing).max() / np.abs(self._target).max())

    def _step(self, primal: Array, room: Array, missing: Array, error: Array, gap: float) -> _Step:
        """Towards the point of the central path with this `gap`, and not beyond: it prices well."""
        equations, ratio = self._equations, primal / room
        emphasis = ratio[0] + ratio[1]
        size = float(emphasis.max())
        self._emphasis = emphasis / size
        equations.factorise(self._emphasis)
        missing, drift, ratio = equations.whitening @ missing, ratio * error, ratio / size

        def newton(change: Array) -> _Step:
            """`change` is what `primal` would do if the dual stood still."""
            dual, tilt = equations.solve(missing, change[0] - change[1])
            tilt = _SIDES * tilt
            steps = change + ratio * tilt, error - tilt / size
            forward, backward = (
                _TO_BOUNDARY / max(_TO_BOUNDARY, -float((step / values).min()))
                for step, values in zip(steps, (primal, room), strict=True)
            )
            return _Step(*steps, dual / size, forward, backward)

        guess, now = newton(to_zero := -primal - drift), float(np.vdot(primal, room))
        after = np.vdot(primal + guess.forward * guess.primal, room + guess.backward * guess.room)
        level = max((after / now) ** 3 * now, min(now, _MOST_CENTRING * gap)) / primal.size
        return newton(to_zero + (level - guess.primal * guess.room) / room)
