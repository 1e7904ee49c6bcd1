"""Mehrotra's interior-point method on BLAS and LAPACK, for large programmes and for cones.

It looks at the clock between steps, which PIQP cannot.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, FIT
from varspace.master import second_order
from varspace.master.form import Form, Point, SolverFailure

_SIDES = np.array([[1.0], [-1.0]])
_ROUGH = 1e-3  # above this error, single precision gives as good a step
_SHIFTS = (4 * EPSILON, 1e-12, 1e-9)  # of the diagonal, until the normal equations factorise
_MOST_STEPS = 100  # it needs about 20
_TO_BOUNDARY = 0.995  # the share of the longest step that is taken
_MOST_CENTRING = 0.3
_NEAR_THE_END = 10 * FIT  # below this error, a tenfold rise means that rounding has taken over


@dataclass(frozen=True)
class _Step:
    primal: Array
    dual: Array
    p: Array
    ball: tuple[Array, Array]


class _Iterate:
    """Complementary pairs in two flat vectors, `primal` and `dual`, and one pair for the ball.

    First come v⁺ and v⁻ against 1 ∓ p·a, then the slacks u, then the room under their ceilings.
    The ball's pair is (1, z) against (a multiplier, −radii∘p).
    """

    def __init__(self, form: Form) -> None:
        cone, (n, m) = form.cone, form.atoms.shape
        self.form, self._rough_atoms = form, form.atoms.astype(np.float32)
        self._capped, count = np.flatnonzero(cone.ceiling < np.inf), len(cone.price)
        self._v, self._u = slice(0, 2 * m), slice(2 * m, 2 * m + count)
        self._room = slice(2 * m + count, None)
        start = cone.target @ form.atoms  # about the least-squares solution
        level, slack = np.abs(start).mean() or 1.0, np.minimum(cone.ceiling / 2, 1.0)
        slacks = np.append(slack, (cone.ceiling - slack)[self._capped])
        self.primal = np.append(np.maximum(_SIDES * start, 0.0) + level, slacks)
        self.dual = np.append(np.ones(2 * m), level / slacks)
        self.p = np.zeros(n)
        # Counted as one pair among thousands, the ball would be neared too soon to move along it.
        self._ball_weight = m * float(cone.radii.any())
        axis = np.append(1.0, np.zeros(n))
        self.ball = axis, axis * self._ball_weight * level

    def _signed(self, pairs: Array) -> Array:
        return np.subtract(*pairs[self._v].reshape(2, -1))

    def point(self) -> Point:
        primal = self.primal
        return Point(self._signed(primal), primal[self._u], self.ball[0][1:], self.p)

    def _factor(self, emphasis: Array, rest: Array, is_rough: bool) -> Array:
        """Of the normal equations, whose matrix is most of a step's work."""
        size = emphasis.max()
        for shift in (0.0, *_SHIFTS)[not is_rough :]:
            atoms = self.form.atoms if shift else self._rough_atoms
            scaled = atoms * np.sqrt(emphasis / size).astype(atoms.dtype)
            normal = (scaled @ scaled.T).astype(float, copy=False) * size
            diagonal = np.einsum("ii->i", normal)
            (diagonal if rest.ndim == 1 else normal)[...] += rest
            diagonal *= 1 + shift
            factor, failed = lapack.dpotrf(normal.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                return factor
        raise SolverFailure("the normal equations are singular")

    def _cone_terms(self, give: Array, scaling: second_order.Scaling | None) -> Array:
        """What the cone adds to the normal equations: a matrix, or only its diagonal."""
        cone = self.form.cone
        if not len(give) and scaling is None:
            return cone.softness
        terms = np.diag(cone.softness)
        if len(give):
            terms += (cone.slacks * give) @ cone.slacks.T
        if scaling is not None:
            spike = cone.radii * scaling.spike
            terms += np.diag(scaling.level * cone.radii**2) - np.outer(spike, spike)
        return terms

    def advance(self, least_centring: float, is_rough: bool) -> None:
        form, cone, primal, dual = self.form, self.form.cone, self.primal, self.dual
        v, u, room, capped = self._v, self._u, self._room, self._capped
        ratio, missing = primal / dual, form.missing(self.point())

        def tilts(p: Array) -> tuple[Array, Array]:
            return (_SIDES * (p @ form.atoms)).ravel(), p @ cone.slacks

        atom_tilt, slack_tilt = tilts(self.p)
        atom_error, slack_error = 1 - atom_tilt - dual[v], cone.price - slack_tilt - dual[u]
        slack_error[capped] += dual[room]
        stiffness = 1 / ratio[u]
        stiffness[capped] += 1 / ratio[room]
        scaling = second_order.Scaling(*self.ball) if self._ball_weight else None
        rest = self._cone_terms(1 / stiffness, scaling)
        factor = self._factor(
            ratio[v].reshape(2, -1).sum(axis=0), rest, is_rough and rest.ndim == 1
        )

        def newton(goal: Array, ball_change: Array) -> _Step:
            """The step that changes primal∘dual by `goal`."""
            of_atoms, pull = goal[v] / dual[v] - ratio[v] * atom_error, goal[u] / primal[u]
            pull[capped] -= goal[room] / primal[room]
            of_slacks = (pull - slack_error) / stiffness
            left = missing - form.atoms @ self._signed(of_atoms) - cone.slacks @ of_slacks
            if scaling is not None:
                left -= cone.radii * scaling.offset(ball_change)
            p = lapack.dpotrs(factor, left, lower=1)[0]
            atom_tilt, slack_tilt = tilts(p)
            of_slacks += slack_tilt / stiffness
            step = np.concatenate([of_atoms + ratio[v] * atom_tilt, of_slacks, -of_slacks[capped]])
            dual_step = (goal - dual * step) / primal
            dual_step[v] = atom_error - atom_tilt  # the same, without cancellation
            ball = (
                scaling.steps(ball_change, -cone.radii * p) if scaling else (0 * ball_change,) * 2
            )
            return _Step(step, dual_step, p, ball)

        products = primal * dual
        gap, guess = self._gap(None, 0.0, 0.0), newton(-products, -self.ball[0])
        centring = max((self._gap(guess, *self._lengths(guess)) / gap) ** 3, least_centring)
        centre = centring * gap / (len(products) + self._ball_weight)
        change = (
            scaling.change(centre * self._ball_weight, *guess.ball) if scaling else self.ball[0]
        )
        step = newton(centre - products - guess.primal * guess.dual, change)
        forward, backward = self._lengths(step)
        if cone.softness.any():
            forward = backward = min(forward, backward)
        self.primal = primal + forward * step.primal
        self.dual, self.p = dual + backward * step.dual, self.p + backward * step.p
        self.ball = self.ball[0] + forward * step.ball[0], self.ball[1] + backward * step.ball[1]

    def _gap(self, step: _Step | None, forward: float, backward: float) -> float:
        """The sum of the complementary products, here or after the step."""
        if step is None:
            return float(self.primal @ self.dual + self.ball[0] @ self.ball[1])
        pairs = (self.primal + forward * step.primal) @ (self.dual + backward * step.dual)
        ball = (self.ball[0] + forward * step.ball[0]) @ (self.ball[1] + backward * step.ball[1])
        return float(pairs + ball)

    def _lengths(self, step: _Step) -> tuple[float, float]:
        """Primal and dual step lengths of at most 1 that keep the iterate inside its cones."""
        lengths = []
        for side, (values, change) in enumerate(
            ((self.primal, step.primal), (self.dual, step.dual))
        ):
            steepest = float(-(change / values).min())
            if self._ball_weight:
                steepest = max(steepest, second_order.steepness(self.ball[side], step.ball[side]))
            lengths.append(_TO_BOUNDARY / max(_TO_BOUNDARY, steepest))
        return lengths[0], lengths[1]


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    """The best iterate, which the caller checks."""
    iterate = _Iterate(form)
    best, least = iterate.point(), np.inf
    with suppress(SolverFailure):
        for _ in range(_MOST_STEPS):
            clock.check()
            error = form.error(iterate.point())
            if error < least:
                best, least = iterate.point(), error
            if error <= accuracy or (least < _NEAR_THE_END and error > 10 * least):
                break
            # Stopping on the central path, not beyond the accuracy, gives a dual that prices well.
            iterate.advance(_MOST_CENTRING * min(accuracy / error, 1.0), error > _ROUGH)
    return best
