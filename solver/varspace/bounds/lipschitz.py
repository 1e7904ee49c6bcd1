"""A bound at any depth and size, from the Lipschitz constant alone."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import Height, Prover, Witness, least_depth
from varspace.bounds.rounding import ranges
from varspace.common import limits
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_FEW_ROWS = 300

_Cost = Callable[[Array], Array]  # of moving a unit of mass by each of these steps


class _Transport(NamedTuple):
    """For each row where p is not 0."""

    flows: Array  # the mass that leaves it
    costs: Array  # for each unit of that
    parents: Indices  # where it goes; −1 at a root

    @property
    def total(self) -> float:
        return float(np.abs(self.flows) @ self.costs)


class Lipschitz(Prover):
    """Move the mass p along a spanning tree: atoms change by at most Π·sup |w·(x_i − x_j)| along an
    edge, and what is left at a root meets an atom's largest value."""

    method = "lipschitz"
    description = "the Lipschitz constant"
    is_tight = False
    searches = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return True

    @property
    def holds_from_depth(self) -> int | None:
        return least_depth(self.problem, self.problem.sigma.lipschitz)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        reach, product = ranges(self.problem)
        if not np.isfinite(product) or not np.isfinite(reach).all():
            return Height(math.inf)
        return Height(self._transport(dual, goal).total)

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        rows = np.flatnonzero(dual)
        transport = self._transport(dual, height)
        has_edge = transport.parents >= 0
        edges = np.array([rows, rows[transport.parents]])
        return {"edges": edges[:, has_edge], "flows": transport.flows[has_edge]}

    def _transport(self, dual: Array, goal: float) -> _Transport:
        """The shortest spanning tree takes N² steps. So for many rows it is tried only where a
        stated goal, which it may have given, is not met without it."""
        problem = self.problem
        reach, product = ranges(problem)
        rows = np.flatnonzero(dual)

        def cost(steps: Array) -> Array:
            return product * problem.parameters.weight_support(steps)

        given = (problem.inputs[rows], dual[rows], reach[rows], cost)
        if problem.d == 1:
            return _along_the_line(*given)
        if len(rows) <= _FEW_ROWS:
            return _along_a_spanning_tree(*given)
        transport = _by_halving(*given)
        if transport.total > goal > 0 and len(rows) <= limits.MAX_ROWS:
            return min(transport, _along_a_spanning_tree(*given), key=lambda each: each.total)
        return transport


def _along_the_line(inputs: Array, mass: Array, reach: Array, cost: _Cost) -> _Transport:
    """Each row sends all that it has to the next on its right."""
    order = np.argsort(inputs[:, 0])
    flows = np.empty(len(mass))
    flows[order] = np.cumsum(mass[order])
    parents = np.full(len(mass), -1)
    parents[order[:-1]] = order[1:]
    costs = reach.copy()
    costs[order[:-1]] = cost(np.diff(inputs[order], axis=0))
    return _Transport(flows, costs, parents)


def _by_halving(inputs: Array, mass: Array, reach: Array, cost: _Cost) -> _Transport:
    """In the order of a k-d tree, each block of 2, 4, 8, … rows gathers its mass at one of them."""
    flows = mass.copy()
    parents = np.full(len(mass), -1)
    holders = _in_tree_order(inputs)
    while len(holders) > 1:
        first = holders[:-1:2]
        second = holders[1::2]
        is_heavier = np.abs(flows[first]) >= np.abs(flows[second])
        receivers = np.where(is_heavier, first, second)
        senders = np.where(is_heavier, second, first)
        parents[senders] = receivers
        flows[receivers] += flows[senders]
        holders = np.append(receivers, holders[2 * len(receivers) :])
    costs = np.where(parents >= 0, cost(inputs - inputs[parents]), reach)
    return _Transport(flows, costs, parents)


def _in_tree_order(inputs: Array) -> Indices:
    """Aligned blocks of 2^k places, ever smaller, are sorted along each input in turn."""
    order = np.arange(len(inputs))
    places = np.arange(len(inputs))
    widest_first = np.argsort(-np.ptp(inputs, axis=0), kind="stable")
    for level, power in enumerate(range(len(inputs).bit_length(), 1, -1)):
        column = inputs[order, widest_first[level % len(widest_first)]]
        order = order[np.lexsort((column, places >> power))]
    return order


def _along_a_spanning_tree(inputs: Array, mass: Array, reach: Array, cost: _Cost) -> _Transport:
    """The shortest one, by Prim's algorithm. A row may be a root at the cost of its reach."""
    costs = reach.copy()
    parents = np.full(len(mass), -1)
    outside = np.arange(len(mass))
    order = []
    while outside.size:
        node = outside[costs[outside].argmin()]
        order.append(node)
        outside = outside[outside != node]
        lengths = cost(inputs.take(outside, axis=0) - inputs[node])
        is_closer = lengths < costs[outside]
        closer = outside[is_closer]
        costs[closer] = lengths[is_closer]
        parents[closer] = node
    flows = mass.copy()
    for node in reversed(order):
        if parents[node] >= 0:
            flows[parents[node]] += flows[node]
    return _Transport(flows, costs, parents)
