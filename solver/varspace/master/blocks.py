"""The complementary pairs of the conic form, one class for each kind.

A block holds primal and dual unknowns whose products the interior-point method drives to 0. For a
Newton step it eliminates them: its primal part then moves by an `offset`, plus a multiple of what
the step Δp does to it. Those multiples make up the matrix of the Newton equations.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array
from varspace.master import second_order
from varspace.model.losses.conic import ConicForm

Level = float | Array  # of all the products in a block, or of each

SIDES = np.array([[1.0], [-1.0]])
_LEAST_FIRST_COST = 1e-3  # a nearly free atom would start so heavy that its two parts cancel
_CENTRAL_RANGE = 10.0  # a product within this factor of the level needs no correction


class Step(NamedTuple):
    primal: Array
    dual: Array


class Block(ABC):
    primal: Array
    dual: Array

    @property
    def degree(self) -> float:
        """On the central path, the block's gap is this times the level."""
        return self.primal.size

    @property
    def gap(self) -> float:
        return float(np.vdot(self.primal, self.dual))

    def gap_after(self, step: Step, forward: float, backward: float) -> float:
        return float(np.vdot(self.primal + forward * step.primal, self.dual + backward * step.dual))

    def steepness(self, step: Step) -> tuple[float, float]:
        """The inverses of the longest primal and dual steps that stay in the cone."""
        return -float((step.primal / self.primal).min()), -float((step.dual / self.dual).min())

    def recentred(self, step: Step, forward: float, backward: float, level: float) -> Level:
        """How far to shift the level of each product, so that none would end far from it."""
        products = (self.primal + forward * step.primal) * (self.dual + backward * step.dual)
        most = _CENTRAL_RANGE * level
        return np.maximum(products.clip(level / _CENTRAL_RANGE, most) - products, -most)

    def move(self, step: Step, forward: float, backward: float) -> None:
        self.primal = self.primal + forward * step.primal
        self.dual = self.dual + backward * step.dual

    @abstractmethod
    def offset(self, level: Level, guess: Step | None) -> Array:
        """How far the primal part would move if p stood still, on the way to the point of the
        central path at this level. A `guess` of the step gives Mehrotra's correction."""

    @abstractmethod
    def step(self, change: Array) -> Step:
        """The step that goes with the last `offset`, when Δp does this to the block."""

    def _wanted_change(self, level: Level, guess: Step | None) -> Array:
        """Of the products primal∘dual."""
        change = level - self.primal * self.dual
        return change if guess is None else change - guess.primal * guess.dual


class Atoms(Block):
    """The parts v⁺ and v⁻ of the weights, against the room cost ∓ p·a that each atom has left."""

    def __init__(self, costs: Array, primal: Array, dual: Array) -> None:
        self._costs = costs
        self.primal = primal
        self.dual = dual

    @staticmethod
    def cold(costs: Array, weights: Array, level: float) -> "Atoms":
        room = np.tile(np.maximum(costs, _LEAST_FIRST_COST), (2, 1))
        return Atoms(costs, np.maximum(SIDES * weights, 0.0) + level / room, room)

    @property
    def weights(self) -> Array:
        return self.primal[0] - self.primal[1]

    def linearise(self, heights: Array) -> Array:
        """The emphasis e of each atom, with Δv = offset + e∘(Δp·a)."""
        self._error = self._costs - SIDES * heights - self.dual
        self._ratio = self.primal / self.dual
        return self._ratio[0] + self._ratio[1]

    def offset(self, level: Level, guess: Step | None) -> Array:
        self._offset = self._wanted_change(level, guess) / self.dual - self._ratio * self._error
        return self._offset[0] - self._offset[1]

    def step(self, change: Array) -> Step:
        signed = SIDES * change
        return Step(self._offset + self._ratio * signed, self._error - signed)


class Slacks(Block):
    """The slacks u, followed by the room under the ceilings of those that have one. Against them
    stand the multipliers s and t of these bounds, with s − t = price − pressure."""

    def __init__(self, cone: ConicForm, slack: Array, multipliers: Array) -> None:
        self._price = cone.price
        self._count = len(slack)
        self._capped = np.flatnonzero(cone.ceiling < np.inf)
        self.primal = np.append(slack, (cone.ceiling - slack)[self._capped])
        self.dual = multipliers

    @staticmethod
    def cold(cone: ConicForm, level: float) -> "Slacks":
        # A dear slack starts small, so that its multiplier starts at its price.
        slack = np.minimum(cone.ceiling / 2, level / np.maximum(cone.price, level))
        room = (cone.ceiling - slack)[cone.ceiling < np.inf]
        return Slacks(cone, slack, level / np.append(slack, room))

    @property
    def slack(self) -> Array:
        return self.primal[: self._count]

    def _combined(self, values: Array, sign: float) -> Array:
        """For each slack, its floor's entry plus `sign` times its ceiling's."""
        combined = values[: self._count].copy()
        combined[self._capped] += sign * values[self._count :]
        return combined

    def linearise(self, pressure: Array) -> Array:
        """The give g of each slack, with Δu = offset + g∘Δpressure."""
        self._error = self._price - pressure - self._combined(self.dual, -1.0)
        self._give = 1 / self._combined(self.dual / self.primal, 1.0)
        return self._give

    def offset(self, level: Level, guess: Step | None) -> Array:
        self._wanted = self._wanted_change(level, guess)
        pull = self._combined(self._wanted / self.primal, -1.0)
        self._offset = (pull - self._error) * self._give
        return self._offset

    def step(self, change: Array) -> Step:
        of_slacks = self._offset + self._give * change
        primal = np.append(of_slacks, -of_slacks[self._capped])
        return Step(primal, (self._wanted - self.dual * primal) / self.primal)


class Ball(Block):
    """(1, z) against (a multiplier, −radii∘p), both in the second-order cone."""

    def __init__(self, size: int, degree: float, level: float) -> None:
        self._degree = degree
        self.primal = np.append(1.0, np.zeros(size))
        self.dual = self.primal * degree * level

    @property
    def degree(self) -> float:
        return self._degree

    def steepness(self, step: Step) -> tuple[float, float]:
        forward = second_order.steepness(self.primal, step.primal)
        backward = second_order.steepness(self.dual, step.dual)
        return forward, backward

    def recentred(self, step: Step, forward: float, backward: float, level: float) -> Level:
        return 0.0

    def linearise(self) -> second_order.Scaling:
        self._scaling = second_order.Scaling(self.primal, self.dual)
        return self._scaling

    def offset(self, level: Level, guess: Step | None) -> Array:
        if guess is None:
            self._change = -self.primal
        else:
            self._change = self._scaling.change(float(level) * self._degree, *guess)
        return self._scaling.offset(self._change)

    def step(self, change: Array) -> Step:
        return Step(*self._scaling.steps(self._change, change))


def total_gap_after(steps: dict[Block, Step], forward: float, backward: float) -> float:
    return sum(block.gap_after(step, forward, backward) for block, step in steps.items())


def raised_to(level: float, primal: Array, dual: Array) -> tuple[Array, Array]:
    """Pairs whose products are at least `level`. Of each, the one that is small beside its kind is
    raised, since the other shows on which side the optimum lay."""
    unit = math.sqrt((primal.mean() + level) / (dual.mean() + level))
    dual = np.maximum(dual, level / np.maximum(primal, math.sqrt(level) * unit))
    return np.maximum(primal, level / dual), dual
