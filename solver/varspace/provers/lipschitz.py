"""A bound at any depth and size, from the Lipschitz constant alone."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem
from varspace.provers.base import Height, Prover
from varspace.provers.rounding import ranges


class Lipschitz(Prover):
    """Move the mass p along a spanning tree: atoms change by at most Π·sup |w·(x_i − x_j)| along an
    edge, and what is left at a root meets an atom's largest value."""

    method, description = "lipschitz", "the Lipschitz constant"
    is_tight = searches = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return True

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        problem, (reach, product), rows = self.problem, ranges(self.problem), np.flatnonzero(dual)
        if not np.isfinite(product) or not np.isfinite(reach).all():
            return Height(math.inf)
        inputs, mass, support = problem.inputs[rows], dual[rows], problem.parameters.weight_support
        if problem.d == 1:
            order = np.argsort(inputs[:, 0])
            carried, lengths = np.cumsum(mass[order]), support(np.diff(inputs[order], axis=0))
            at_root = abs(carried[-1]) * reach[rows[order[-1]]]
            return Height(float(product * np.abs(carried[:-1]) @ lengths + at_root))
        cost, parent = reach[rows], np.full(len(rows), -1)
        outside, order = np.ones(len(rows), bool), np.empty(len(rows), np.intp)
        for step in range(len(rows)):  # Prim's algorithm
            node = order[step] = np.where(outside, cost, np.inf).argmin()
            outside[node] = False
            lengths = product * support(inputs - inputs[node])
            closer = outside & (lengths < cost)
            cost[closer], parent[closer] = lengths[closer], node
        for node in order[::-1]:
            if parent[node] >= 0:
                mass[parent[node]] += mass[node]
        return Height(float(np.abs(mass) @ cost))
