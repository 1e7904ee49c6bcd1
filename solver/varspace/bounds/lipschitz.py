"""A bound at any depth and size, from the Lipschitz constant alone."""

import math

import numpy as np

from varspace.bounds.base import Height, Prover, Witness
from varspace.bounds.rounding import ranges
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.problem import Problem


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
        mass, cost, _ = self._tree(problem.inputs[rows], dual[rows], reach[rows], product)
        return Height(float(np.abs(mass) @ cost))

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        (reach, product), rows = ranges(self.problem), np.flatnonzero(dual)
        mass, _, parent = self._tree(self.problem.inputs[rows], dual[rows], reach[rows], product)
        return {"edges": np.array([rows, rows[parent]])[:, parent >= 0], "flows": mass[parent >= 0]}

    def _tree(
        self, inputs: Array, mass: Array, cost: Array, product: float
    ) -> tuple[Array, Array, Indices]:
        """The mass that leaves each row, its cost per unit, and where it goes: −1 at a root."""
        support, parent = self.problem.parameters.weight_support, np.full(len(mass), -1)
        if self.problem.d == 1:
            order = np.argsort(inputs[:, 0])
            mass[order], parent[order[:-1]] = np.cumsum(mass[order]), order[1:]
            cost[order[:-1]] = product * support(np.diff(inputs[order], axis=0))
            return mass, cost, parent
        outside, order = np.ones(len(mass), bool), np.empty(len(mass), np.intp)
        for step in range(len(mass)):  # Prim's algorithm
            node = order[step] = np.where(outside, cost, np.inf).argmin()
            outside[node] = False
            lengths = product * support(inputs - inputs[node])
            closer = outside & (lengths < cost)
            cost[closer], parent[closer] = lengths[closer], node
        for node in order[::-1]:
            if parent[node] >= 0:
                mass[parent[node]] += mass[node]
        return mass, cost, parent
