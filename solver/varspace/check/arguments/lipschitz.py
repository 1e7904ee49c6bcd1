"""The Lipschitz bound, for any σ at any depth. Chapter 5, docs/mathematics/lipschitz.md."""

import numpy as np

from varspace.check.arguments import ranges
from varspace.check.core.duality import Dual
from varspace.check.core.errors import require
from varspace.check.core.exact import rationals
from varspace.check.core.intervals import Interval
from varspace.check.core.problem import Problem
from varspace.check.core.witness import ANY, Witness


def height(problem: Problem, dual: Dual, witness: Witness) -> float:
    """H = Π·Σ |flow|·distance, plus the charge for what the flows leave of q (Lemma 5.5).

    A flow along an edge is the dual with that value at the edge's start and its negative at the
    end. It meets an atom in flow·(a_start − a_end), which Lemma 5.4 bounds.
    """
    rows = len(problem.y)
    starts, ends = problem.input_of_row[witness.indices("edges", range(rows), 2, ANY)]
    require(len(starts) <= rows, "it has more edges than a forest")
    flows = witness.floats("flows", len(starts))

    rest = dual.exact.copy()
    np.subtract.at(rest, starts, rationals(flows))
    np.add.at(rest, ends, rationals(flows))

    steps = (Interval(problem.inputs[starts]) - problem.inputs[ends]) * problem.weights.radius
    distances = Interval(problem.weights.support(steps))  # the largest w·(x_start − x_end)
    of_flows = distances @ abs(flows) * _lipschitz_constant(problem)
    return ranges.plus_rest(problem, float(of_flows.high), rest)


def _lipschitz_constant(problem: Problem) -> float:
    """Π, such that every atom has |a_j − a_k| ≤ Π·(the largest w·(x_j − x_k)) (Lemma 5.4).

    On inputs of size at most u, the slope of σ_s is at most Lip·m·u^(m − 1). The layers' slopes
    multiply, and a mixture is no steeper than its steepest neuron.
    """
    m = problem.sigma.power
    product = Interval(1)
    for range_of_input in problem.ranges_by_layer[:-1]:
        largest = Interval(range_of_input.high.max())
        product = product * problem.sigma.lipschitz * m * largest ** (m - 1)
    return float(product.high)
