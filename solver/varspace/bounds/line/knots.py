"""Exact pricing where atoms are hinges: compare those at the data and at the corners of W×B.

Where W×B is a rectangle that holds 0, the sweep proves as much in less time. There this names the
atoms that break a proof, and serves the saved fits that name it.
"""

import math

from varspace.bounds.base import Height, Prover, merged_rows
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model import arrangement
from varspace.model.activations.formulas import kink
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import heights
from varspace.model.problem import Problem

_VALUES_PER_SECOND = 5e7


class Knots(Prover):
    method = "patterns"
    description = "exact pricing over every activation pattern"
    takes_several_outputs = True

    @staticmethod
    def applies(problem: Problem) -> bool:
        is_shallow_kinked = problem.depth == 2 and problem.sigma.degree == 1
        return is_shallow_kinked and problem.d == 1 and problem.parameters.is_polytope

    def cost(self, dual: Array, active_atoms: int) -> float:
        return len(dual) ** 2 / _VALUES_PER_SECOND

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        design, total = merged_rows(self.problem, dual)
        theta = arrangement.line_vertices(self.problem.parameters, design[:, 0])
        found = heights(kink(self.problem.sigma.at_zero, design @ theta.T), total)
        return Height(float(found.max()), Neurons.shallow(theta[found > goal]))
