"""Mehrotra's interior-point method for the conic form, whatever solves its Newton equations."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master import second_order
from varspace.master.form import Form, Point, SolverFailure

_SIDES = np.array([[1.0], [-1.0]])
_MOST_STEPS = 200  # a dense programme needs about 20, and a long chain about 60
_TO_BOUNDARY = 0.995  # the share of the longest step that is taken
_MOST_CENTRING = 0.3
_LEAST_FIRST_COST = 1e-3  # a nearly free atom would start so heavy that its two parts cancel
# Below this error, a tenfold rise or a few steps with no gain mean that rounding has taken over.
_NEAR_THE_END, _IDLE_STEPS = 10 * FIT, 3


@dataclass(frozen=True)
class Terms:
    """The matrix M = A·diag(emphasis)·Aᵀ + G·diag(give)·Gᵀ + diag(softness) − spike·spikeᵀ, for the
    atoms A and the slacks G."""

    emphasis: Array
    give: Array
    softness: Array
    spike: Array | None


class NewtonEquations(ABC):
    """M·Δp + F·Δc = missing and Fᵀ(p + Δp) = 0, for the free columns F."""

    @abstractmethod
    def factorise(self, terms: Terms, error: float) -> None:
        """`error` is the iterate's, and tells how much precision is needed."""

    @abstractmethod
    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        """Δp, AᵀΔp and Δc."""


@dataclass(frozen=True)
class _Step:
    primal: Array
    dual: Array
    p: Array
    free: Array
    ball: tuple[Array, Array]


class Method:
    """Complementary pairs lie in two flat vectors, `primal` and `dual`, with one pair for the ball.

    First come v⁺ and v⁻ against cost ∓ p·a, then the slacks u, then the room under their ceilings.
    The ball's pair is (1, z) against (a multiplier, −radii∘p). All products begin near `level`.
    """

    def __init__(self, form: Form, equations: NewtonEquations, start: Array, level: float) -> None:
        cone, (n, m) = form.cone, form.atoms.shape
        self._form, self._equations, self._costs = form, equations, np.tile(form.costs, 2)
        self._capped, count = np.flatnonzero(cone.ceiling < np.inf), len(cone.price)
        self._v, self._u = slice(0, 2 * m), slice(2 * m, 2 * m + count)
        self._room = slice(2 * m + count, None)
        # A dear slack starts small, so that its multiplier starts at its price.
        slack = np.minimum(cone.ceiling / 2, level / np.maximum(cone.price, level))
        slacks = np.append(slack, (cone.ceiling - slack)[self._capped])
        costs = np.maximum(form.costs, _LEAST_FIRST_COST)
        self.primal = np.append(np.maximum(_SIDES * start, 0.0) + level / costs, slacks)
        self.dual = np.append(np.tile(costs, 2), level / slacks)
        self.p, self.free = np.zeros(n), np.zeros(form.free_count)
        # Counted as one pair among thousands, the ball would be neared too soon to move along it.
        self._ball_weight = m * float(cone.radii.any())
        axis = np.append(1.0, np.zeros(n))
        self.ball = axis, axis * self._ball_weight * level
        self.best = self._point()

    def run(self, accuracy: float, clock: Clock) -> Point:
        """The best iterate, which the caller checks. After a stop it is still at hand as `best`."""
        least, idle, seconds = np.inf, 0, 0.0
        # An overflow means that the iterates have diverged.
        with suppress(SolverFailure, FloatingPointError), np.errstate(over="raise"):
            for _ in range(_MOST_STEPS):
                clock.check()
                error, idle = self._form.error(point := self._point()), idle + 1
                if error < least:
                    self.best, least, idle = point, error, 0
                is_spent = least < _NEAR_THE_END and (error > 10 * least or idle >= _IDLE_STEPS)
                if error <= accuracy or is_spent or error == np.inf:
                    break
                clock.check_before(seconds)
                started = clock.elapsed
                # A dual on the central path, not beyond the accuracy, prices well.
                self._advance(point, error, _MOST_CENTRING * min(accuracy / error, 1.0))
                seconds = clock.elapsed - started
        return self.best

    def _signed(self, pairs: Array) -> Array:
        return np.subtract(*pairs[self._v].reshape(2, -1))

    def _point(self) -> Point:
        primal = self.primal
        return Point(self._signed(primal), primal[self._u], self.ball[0][1:], self.p, self.free)

    def _advance(self, point: Point, error: float, least_centring: float) -> None:
        form, cone, primal, dual = self._form, self._form.cone, self.primal, self.dual
        v, u, room, capped = self._v, self._u, self._room, self._capped
        ratio, missing = primal / dual, form.missing(point)
        atom_error = self._costs - (_SIDES * (self.p @ form.atoms)).ravel() - dual[v]
        slack_error, stiffness = cone.price - self.p @ cone.slacks - dual[u], 1 / ratio[u]
        slack_error[capped] += dual[room]
        stiffness[capped] += 1 / ratio[room]
        scaling, softness, spike = None, cone.softness, None
        if self._ball_weight:
            scaling = second_order.Scaling(*self.ball)
            softness, spike = softness + scaling.level * cone.radii**2, cone.radii * scaling.spike
        emphasis = ratio[v].reshape(2, -1).sum(axis=0)
        self._equations.factorise(Terms(emphasis, 1 / stiffness, softness, spike), error)

        def newton(goal: Array, ball_change: Array) -> _Step:
            """The step that changes primal∘dual by `goal`."""
            of_atoms, pull = goal[v] / dual[v] - ratio[v] * atom_error, goal[u] / primal[u]
            pull[capped] -= goal[room] / primal[room]
            of_slacks = (pull - slack_error) / stiffness
            left = missing - form.atoms @ self._signed(of_atoms) - cone.slacks @ of_slacks
            if scaling is not None:
                left -= cone.radii * scaling.offset(ball_change)
            p, tilt, free = self._equations.solve(left, self.p)
            tilt, of_slacks = (_SIDES * tilt).ravel(), of_slacks + p @ cone.slacks / stiffness
            step = np.concatenate([of_atoms + ratio[v] * tilt, of_slacks, -of_slacks[capped]])
            rest = slice(v.stop, None)
            of_rest = (goal[rest] - dual[rest] * step[rest]) / primal[rest]
            ball = (
                scaling.steps(ball_change, -cone.radii * p) if scaling else (0 * ball_change,) * 2
            )
            return _Step(step, np.append(atom_error - tilt, of_rest), p, free, ball)

        products = primal * dual
        guess = newton(-products, -self.ball[0])
        gap = float(products.sum() + self.ball[0] @ self.ball[1])
        centring = max((self._gap_after(guess) / gap) ** 3, least_centring)
        centre = centring * gap / (len(products) + self._ball_weight)
        change = (
            scaling.change(centre * self._ball_weight, *guess.ball) if scaling else self.ball[0]
        )
        step = newton(centre - products - guess.primal * guess.dual, change)
        forward, backward = self._lengths(step)
        if cone.softness.any():
            forward = backward = min(forward, backward)
        self.primal, self.free = primal + forward * step.primal, self.free + forward * step.free
        self.dual, self.p = dual + backward * step.dual, self.p + backward * step.p
        self.ball = self.ball[0] + forward * step.ball[0], self.ball[1] + backward * step.ball[1]

    def _gap_after(self, step: _Step) -> float:
        """The sum of the complementary products."""
        forward, backward = self._lengths(step)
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
