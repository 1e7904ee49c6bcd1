"""Mehrotra's interior-point method for the conic form, whatever solves its Newton equations."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.blocks import (
    SIDES,
    Atoms,
    Ball,
    Block,
    Level,
    Slacks,
    Step,
    raised_to,
    total_gap_after,
)
from varspace.master.form import Form, Point, Residuals, SolverFailure

_MOST_STEPS = 200  # a dense programme needs about 20, and a long chain about 60
_TO_BOUNDARY = 0.995  # the share of the longest step that is taken
_LAST_GAP = 0.3  # of the one asked for: no step aims lower
# Below this error, a tenfold rise or a few steps with no gain mean that rounding has taken over.
_NEAR_THE_END = 10 * FIT
_IDLE_STEPS = 3
_FURTHER = 0.5  # of a whole step: how much longer a corrector tries to make it
_LONG_ENOUGH = 1.8  # the primal and the dual length together
_FIRST_ROOM = 0.3  # of a warm start under the constraints, as a share of its excess over them
_FIRST_LEVEL = 2.0  # no product of a warm start lies below this times their mean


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

    @property
    def correctors(self) -> int:
        """How many more solves are cheap beside a factorisation."""
        return 0

    @abstractmethod
    def factorise(self, terms: Terms) -> None: ...

    @abstractmethod
    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        """Δp, AᵀΔp and Δc."""


@dataclass(frozen=True)
class _Direction:
    """A Newton step, with the primal and dual lengths that keep it inside the cones."""

    steps: dict[Block, Step]
    dual: Array
    free: Array
    forward: float
    backward: float

    @property
    def length(self) -> float:
        return self.forward + self.backward


class Method:
    """An iterate, and the steps that take it along the central path."""

    def __init__(
        self,
        form: Form,
        equations: NewtonEquations,
        blocks: tuple[Atoms, Slacks | None, Ball | None],
        dual: Array,
        free: Array,
    ) -> None:
        self._form = form
        self._equations = equations
        self._atoms, self._slacks, self._ball = blocks
        self._blocks = [block for block in blocks if block is not None]
        self._dual = dual
        self._free = free
        self.best = self._point()
        self.error = np.inf

    @staticmethod
    def cold(form: Form, equations: NewtonEquations, weights: Array, level: float) -> "Method":
        """From p = 0, near these weights, and with all products near `level`."""
        cone = form.cone
        n, m = form.atoms.shape
        atoms = Atoms.cold(form.costs, weights, level)
        slacks = Slacks.cold(cone, level) if cone.has_slacks else None
        # Counted as one pair among thousands, the ball would be neared too soon to move along it.
        ball = Ball(n, m, level) if cone.has_ball else None
        free = np.zeros(form.free.shape[1])
        return Method(form, equations, (atoms, slacks, ball), np.zeros(n), free)

    @staticmethod
    def warm(form: Form, equations: NewtonEquations, last: Point, accuracy: float) -> "Method":
        """From the answer for other atoms, in a linear programme whose atoms cost 1.

        Divided by its height, the last dual is feasible again and nearly central. So about five
        steps do what takes twenty from a cold start.
        """
        heights = last.dual @ form.atoms
        height = max(float(np.abs(heights).max()), 1.0)
        divisor = height + _FIRST_ROOM * max(height - 1, accuracy)
        dual = last.dual / divisor

        parts = np.maximum(SIDES * last.weights, 0.0)
        room = 1 - SIDES * (heights / divisor)
        level = _FIRST_LEVEL * float((parts * room).mean())
        if not level > 0:
            raise SolverFailure("the last answer has no weights to start from")
        atoms = Atoms(form.costs, np.maximum(parts, level / room), room)
        slacks = _warm_slacks(form, last.slack, dual, level) if form.cone.has_slacks else None
        return Method(form, equations, (atoms, slacks, None), dual, last.free)

    def run(self, accuracy: float, clock: Clock, finest_detail: float = np.inf) -> Point:
        """The best iterate. After a stop it is still at hand as `best`, with its `error`.

        The error may pause above the programme's `finest_detail`, and rounding is not the cause.
        """
        idle_steps = 0
        step_seconds = 0.0
        # An overflow means that the iterates have diverged.
        with suppress(SolverFailure, FloatingPointError), np.errstate(over="raise"):
            for count in range(_MOST_STEPS):
                clock.check()
                point = self._point()
                residuals = self._form.residuals(point)
                error = self._form.error(point, residuals)
                idle_steps += 1
                if error < self.error:
                    self.best = point
                    self.error = error
                    idle_steps = 0
                if (count and error <= accuracy) or self._is_spent(
                    error, idle_steps, finest_detail
                ):
                    break
                clock.check_before(step_seconds)
                started = clock.elapsed
                # A dual on the central path, and not beyond the accuracy, prices well.
                self._advance(residuals, _LAST_GAP * accuracy * self._form.objective(point))
                step_seconds = clock.elapsed - started
        return self.best

    def _is_spent(self, error: float, idle_steps: int, finest_detail: float) -> bool:
        has_stalled = error > 10 * self.error or idle_steps >= _IDLE_STEPS
        return error == np.inf or (self.error < min(_NEAR_THE_END, finest_detail) and has_stalled)

    def _point(self) -> Point:
        slack = np.zeros(0) if self._slacks is None else self._slacks.slack
        ball = np.zeros(0) if self._ball is None else self._ball.primal[1:]
        return Point(self._atoms.weights, slack, ball, self._dual, self._free)

    def _advance(self, residuals: Residuals, least_gap: float) -> None:
        """A step straight at the optimum shows how far along the path the real one can aim."""
        self._equations.factorise(self._linearised(residuals.heights))
        guess = self._direction(residuals.missing, dict.fromkeys(self._blocks, 0.0), {})
        gap = sum(block.gap for block in self._blocks)
        gap_after = total_gap_after(guess.steps, guess.forward, guess.backward)
        wanted_gap = max((gap_after / gap) ** 3 * gap, min(gap, least_gap))
        level = wanted_gap / sum(block.degree for block in self._blocks)
        self._move(self._centred(residuals.missing, level, guess.steps))

    def _centred(self, missing: Array, level: float, guess: dict[Block, Step]) -> _Direction:
        """With Gondzio's correctors. A few products that would end far from the level cut a step
        short, so these aim at levels of their own."""
        levels: dict[Block, Level] = dict.fromkeys(self._blocks, level)
        best = self._direction(missing, levels, guess)
        for _ in range(self._equations.correctors):
            if best.length >= _LONG_ENOUGH:
                break
            forward = min(best.forward + _FURTHER, 1.0)
            backward = min(best.backward + _FURTHER, 1.0)
            for block, step in best.steps.items():
                levels[block] = levels[block] + block.recentred(step, forward, backward, level)
            corrected = self._direction(missing, levels, guess)
            if corrected.length <= best.length:
                break
            best = corrected
        return best

    def _linearised(self, heights: Array) -> Terms:
        cone = self._form.cone
        emphasis = self._atoms.linearise(heights)
        give = np.zeros(0)
        if self._slacks is not None:
            give = self._slacks.linearise(cone.pressure(self._dual))
        if self._ball is None:
            return Terms(emphasis, give, cone.softness, None)
        scaling = self._ball.linearise()
        softness = cone.softness + scaling.level * cone.radii**2
        return Terms(emphasis, give, softness, cone.radii * scaling.spike)

    def _direction(
        self, missing: Array, levels: dict[Block, Level], guess: dict[Block, Step]
    ) -> _Direction:
        """Newton's step to the point of the central path at these levels."""
        cone = self._form.cone
        offsets = {block: block.offset(level, guess.get(block)) for block, level in levels.items()}
        missing = missing - self._form.atoms @ offsets[self._atoms]
        if self._slacks is not None:
            missing -= cone.slacks @ offsets[self._slacks]
        if self._ball is not None:
            missing -= cone.radii * offsets[self._ball]

        dual, heights, free = self._equations.solve(missing, self._dual)
        steps: dict[Block, Step] = {self._atoms: self._atoms.step(heights)}
        if self._slacks is not None:
            steps[self._slacks] = self._slacks.step(cone.pressure(dual))
        if self._ball is not None:
            steps[self._ball] = self._ball.step(-cone.radii * dual)

        steepness = [block.steepness(step) for block, step in steps.items()]
        forward, backward = (
            _TO_BOUNDARY / max(_TO_BOUNDARY, *side) for side in zip(*steepness, strict=True)
        )
        return _Direction(steps, dual, free, forward, backward)

    def _move(self, direction: _Direction) -> None:
        forward = direction.forward
        backward = direction.backward
        if self._form.cone.is_quadratic:  # p is then a primal unknown too
            forward = backward = min(forward, backward)
        for block, step in direction.steps.items():
            block.move(step, forward, backward)
        self._free = self._free + forward * direction.free
        self._dual = self._dual + backward * direction.dual


def _warm_slacks(form: Form, slack: Array, dual: Array, level: float) -> Slacks:
    """Near these values, and with no product below the level."""
    cone = form.cone
    is_capped = cone.ceiling < np.inf
    surplus = cone.price - cone.pressure(dual)
    slack = slack.clip(0.0, cone.ceiling)
    primal = np.append(slack, (cone.ceiling - slack)[is_capped])
    multipliers = np.maximum(np.append(surplus, -surplus[is_capped]), 0.0)
    primal, multipliers = raised_to(level, primal, multipliers)

    # A slack and the room above it must still add up to its ceiling.
    slack, room = np.split(primal, [len(slack)])
    slack[is_capped] *= cone.ceiling[is_capped] / (slack[is_capped] + room)
    return Slacks(cone, slack, multipliers)
