"""A bound for one input at any depth, from the total variation of slopes: docs/depth.md."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem
from varspace.bounds.base import Height, Prover
from varspace.bounds.rounding import ranges


def most_variation(problem: Problem) -> float:
    """Of an atom's slope, with a 0 added at each end: 2r·Λ^(L − 1)."""
    growth = problem.sigma.variation_growth
    assert growth is not None
    with np.errstate(over="ignore"):
        return float(2 * problem.parameters.radius * np.float64(growth) ** (problem.depth - 1))


class Variation(Prover):
    """p·a sums a potential ψ against the slope changes of a, whose total size each layer raises by
    at most the factor Λ."""

    method, description = "variation", "the total variation of slopes"
    is_tight = searches = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.d == 1 and problem.sigma.variation_growth is not None

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        problem, order = self.problem, np.argsort(self.problem.inputs[:, 0])
        carried = np.cumsum(dual[order])
        potential = np.append(0.0, np.cumsum(carried[:-1] * np.diff(problem.inputs[order, 0])))
        at_end = abs(carried[-1]) * ranges(problem)[0][order[-1]]
        return Height(float(most_variation(problem) * np.ptp(potential) / 2 + at_end))
