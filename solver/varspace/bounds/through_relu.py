"""Every smooth neuron is a constant plus a mixture of ReLU neurons of total weight at most κ."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from varspace.bounds.base import (
    ROOM_FOR_A_FORMULA,
    Certificate,
    Height,
    Progress,
    Prover,
    Task,
    Witness,
)
from varspace.bounds.cones.prover import Cones
from varspace.bounds.line.knots import Knots
from varspace.bounds.line.sweep import Sweep
from varspace.bounds.line.variation import Variation
from varspace.bounds.lipschitz import Lipschitz
from varspace.bounds.rounding import ranges, rounding_margin
from varspace.bounds.semidefinite.prover import Semidefinite
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.common.tolerances import EPSILON
from varspace.model.activations.activation import Activation
from varspace.model.free.base import Constant
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.model.weights import Ball

_OF_RELU = (Sweep, Lipschitz, Variation, Knots, Cones, Semidefinite)  # the provers at depth 2
_ARITHMETIC = 1 + 4 * EPSILON  # for the sums and the product below
# The file does not say which prover bounded the ReLU atoms, and the wrong one might never end. So
# they take turns, with budgets that start here and grow by this ratio.
_FIRST_TURN = 15.0
_TURN_RATIO = 4.0
_TURNS = 8

_GOOD_ENOUGH = 0.9  # of the objective: this bound is seldom higher
_TOL = 1e-3  # of the ReLU problem: far less than the factor κ loses
_MOST_ROWS = 150  # those with the largest duals: with several inputs, more take too long
_BUDGET_SHARE = 0.5  # a tree of boxes may want the rest


def relu_problem(problem: Problem) -> Problem:
    """The ReLU problem whose duals serve best: the same W, every knot, and a free constant."""
    weights = problem.weights
    if problem.parameters.is_hollow or not problem.parameters.takes_bias:
        weights = Ball("l2", weights.radius)
    # Under a penalty, the dual must have κ·h_ReLU(p) ≤ penalty.
    assert problem.sigma.slope_variation is not None
    problem = problem.with_penalty(problem.misfit.norm_price / problem.sigma.slope_variation)
    return replace(
        problem,
        X=problem.inputs,
        activation=Activation("relu"),
        weights=weights,
        bias="cover",
        free=problem.free if problem.free.has_constant else Constant(),
        rescale=False,
        is_centred=True,
    )


class ThroughRelu(Prover):
    method = "through_relu"
    description = "a bound on ReLU neurons, of which each neuron is a mixture"
    is_tight = False
    _is_exhausted = False  # whether the ReLU problem has been proven

    @staticmethod
    def applies(problem: Problem) -> bool:
        sigma = problem.sigma
        return problem.depth == 2 and sigma.degree is None and sigma.slope_variation is not None

    @cached_property
    def relu(self) -> Problem:
        return relu_problem(self.problem)

    def _provers(self) -> list[Prover]:
        return [prover(self.relu) for prover in _OF_RELU if prover.applies(self.relu)]

    def is_promising(self, task: Task) -> bool:
        fit = task.fit
        has_room = task.proven < _GOOD_ENOUGH * fit.objective
        return has_room and not (self._is_exhausted or fit.is_restricted)

    def attempt(self, task: Task) -> Iterator[Progress]:
        """No nudge makes a good dual out of one for σ, so it solves the ReLU problem."""
        dual = np.zeros(len(self.problem.y))
        rows = np.arange(len(dual))
        if self.problem.d > 1:
            rows = np.sort(np.argsort(-np.abs(task.fit.dual), kind="stable")[:_MOST_ROWS])
        assert task.solve is not None
        part = task.solve(self.relu.on_rows(rows), _TOL, _BUDGET_SHARE * task.budget)
        self._is_exhausted = part is None or part.is_proven
        if part is None or not part.certificate.dual.any():
            return
        dual[rows] = part.certificate.dual
        height = self.height_from(dual, part.certificate.height) * (1 + ROOM_FOR_A_FORMULA)
        yield Progress(Certificate(self.method, dual, height), spent=part.spent)

    def height_from(self, dual: Array, of_relu: float) -> float:
        """A bound on h_σ(dual) from one for ReLU, whose own rounding is not yet allowed for."""
        factor, extra = self._conversion(dual)
        return factor * of_relu + extra

    def _conversion(self, dual: Array) -> tuple[float, float]:
        """The two numbers in h_σ(p) ≤ factor·h_ReLU(p) + extra."""
        assert self.problem.sigma.slope_variation is not None
        factor = self.problem.sigma.slope_variation * _ARITHMETIC
        # Taking Σp off one entry makes p orthogonal, which moves both heights.
        moved = (factor * ranges(self.relu)[0] + ranges(self.problem)[0]).min()
        # One margin is the ReLU prover's. The other is for the rounding of the cover's ends.
        extra = 2 * factor * rounding_margin(self.relu, dual) + abs(math.fsum(dual)) * moved
        return factor, float(extra) * _ARITHMETIC

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """ReLU atoms that break the goal are not atoms of σ, so none is returned."""
        return Height(self.height_from(dual, self._best(dual, goal, clock, budget)[0]))

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        of_relu, prover = self._best(dual, height, clock, math.inf)
        if prover is None or of_relu > self._relu_goal(dual, height):
            raise NumericalError(f"the bound through ReLU cannot prove the height {height!r}")
        of_relu = self._relu_goal(dual, height)
        inner = {
            f"relu_{name}": part for name, part in prover.witness(dual, of_relu, clock).items()
        }
        own = {"method": prover.method, "height": of_relu, "shift": self.relu.input_map[0]}
        return inner | {name: np.array(part) for name, part in own.items()}

    def _relu_goal(self, dual: Array, goal: float) -> float:
        factor, extra = self._conversion(dual)
        return max((goal - extra) / factor, 0.0)

    def _best(
        self, dual: Array, goal: float, clock: Clock, budget: float
    ) -> tuple[float, Prover | None]:
        """The least ReLU height found on the way to σ's `goal`, and its prover."""
        goal = self._relu_goal(dual, goal)
        best = math.inf
        winner = None
        for turn in sorted({min(_FIRST_TURN * _TURN_RATIO**k, budget) for k in range(_TURNS)}):
            for prover in self._provers():
                if prover.cost(dual, len(dual)) == math.inf:
                    continue
                height = prover.prove(dual, goal, clock, turn)
                if height.bound < best:
                    best = height.bound
                    winner = prover
                if best <= goal or self._highest(height.violators, dual) > goal:
                    return best, winner
        return best, winner

    def _highest(self, atoms: Neurons | None, dual: Array) -> float:
        if atoms is None or not len(atoms):
            return 0.0
        return float(np.abs(dual @ atoms.values(self.relu.sigma, self.relu.design)).max())
