"""A bound for kinked σ and one input at any depth, from the total variation of slopes."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem
from varspace.provers.base import Height, Prover
from varspace.provers.rounding import ranges


class Variation(Prover):
    """p·a sums a potential ψ against the slope changes of a, whose total size each layer raises by
    at most a known factor."""

    method, description = "variation", "the total variation of slopes"
    is_tight = searches = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.d == 1 and problem.sigma.degree == 1

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        problem, (left, right) = self.problem, self.problem.sigma.at_zero
        first = problem.parameters.radius * (abs(left) + abs(right - left) + abs(right))
        later = max(left, right) if min(left, right) >= 0 else abs(left) + abs(right - left)
        order = np.argsort(problem.inputs[:, 0])
        carried = np.cumsum(dual[order])
        potential = np.append(0.0, np.cumsum(carried[:-1] * np.diff(problem.inputs[order, 0])))
        variation = first * later ** (problem.depth - 2)
        at_end = abs(carried[-1]) * ranges(problem)[0][order[-1]]
        return Height(float(variation * np.ptp(potential) / 2 + at_end))
