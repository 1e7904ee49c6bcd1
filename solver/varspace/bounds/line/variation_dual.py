"""The dual that suits the bound by the variation of slopes, under any loss."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from varspace.line.chain_master import typical_bend
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.banded.chain import Chain
from varspace.master.banded.solve import solve_chain
from varspace.master.form import SolverFailure
from varspace.model.problem import Problem
from varspace.bounds.rounding import ranges
from varspace.bounds.line.variation import Variation, most_variation


def variation_duals(problem: Problem, clock: Clock) -> Iterator[Array]:
    """That of the relaxation in which a function costs its variation, and its value at the last
    point, each over the most that an atom can have."""
    x, nodes = np.unique(problem.inputs[:, 0], return_inverse=True)
    if not Variation.applies(problem) or (n := len(x)) < 2 or most_variation(problem) == np.inf:
        return
    span, reach = x[-1] - x[0], float(ranges(problem)[0][nodes.argmax()])
    if not 0 < reach < np.inf:
        return
    chain, order = Chain(n), np.arange(n)[::-1]
    values, slopes = chain.states(), chain.states()
    last = chain.unknowns(np.array([1 / reach]))
    bends = chain.unknowns(np.full(n, 1 / (span * most_variation(problem))))
    value_rows, slope_rows, level_end = chain.rows(order), chain.rows(order), chain.rows(order[-1:])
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
