"""A bound for one input at any depth, from its slopes: docs/mathematics/variation.md."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from varspace.bounds.base import Height, Prover, least_depth
from varspace.bounds.rounding import ranges
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.banded.chain import Chain
from varspace.master.banded.solve import solve_chain, typical_bend
from varspace.master.form import SolverFailure
from varspace.model.problem import Problem


def most_variation(problem: Problem) -> float:
    """Of an atom's slope, with a 0 added at each end: 2r·Λ^(L − 1)."""
    growth = problem.sigma.variation_growth
    assert growth is not None
    with np.errstate(over="ignore"):
        return float(2 * problem.parameters.radius * np.float64(growth) ** (problem.depth - 1))


class Variation(Prover):
    """p·a sums a potential ψ against the slope changes of a, whose total size each layer raises by
    at most the factor Λ."""

    method = "variation"
    description = "the total variation of slopes"
    is_tight = False
    searches = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.d == 1 and problem.sigma.variation_growth is not None

    @property
    def holds_from_depth(self) -> int | None:
        sigma = self.problem.sigma
        return least_depth(self.problem, sigma.variation_growth, sigma.lipschitz)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """|p·a| ≤ (the variation of a′)·(max ψ − min ψ)/2 + |Σp|·|a at the last point|."""
        problem = self.problem
        order = np.argsort(self.problem.inputs[:, 0])
        carried = np.cumsum(dual[order])
        potential = np.append(0.0, np.cumsum(carried[:-1] * np.diff(problem.inputs[order, 0])))
        at_end = abs(carried[-1]) * ranges(problem)[0][order[-1]]
        return Height(float(most_variation(problem) * np.ptp(potential) / 2 + at_end))


def variation_duals(problem: Problem, clock: Clock) -> Iterator[Array]:
    """That of the relaxation in which a function costs its variation, and its value at the last
    point, each over the most that an atom can have."""
    if problem.has_several_outputs:
        return
    x, nodes = np.unique(problem.inputs[:, 0], return_inverse=True)
    if not Variation.applies(problem) or (n := len(x)) < 2 or most_variation(problem) == np.inf:
        return
    span = x[-1] - x[0]
    reach = float(ranges(problem)[0][nodes.argmax()])
    if not 0 < reach < np.inf:
        return
    chain = Chain(n)
    order = np.arange(n)[::-1]
    values = chain.states()
    slopes = chain.states()
    last = chain.unknowns(np.array([1 / reach]))
    bends = chain.unknowns(np.full(n, 1 / (span * most_variation(problem))))
    value_rows = chain.rows(order)
    slope_rows = chain.rows(order)
    level_end = chain.rows(order[-1:])
    chain.put(order, values, 1.0)
    chain.running_sums(value_rows, values)
    chain.running_sums(slope_rows, slopes)
    chain.put(value_rows[:1], last, 1.0)
    chain.put(value_rows[1:], slopes[:-1], np.diff(x)[::-1] / span)
    chain.put(slope_rows, bends, 1.0)
    chain.put(level_end, slopes[-1:], 1.0)
    level = typical_bend(problem, x, nodes)
    with suppress(SolverFailure):
        yield solve_chain(problem, chain, nodes, level, clock).dual
