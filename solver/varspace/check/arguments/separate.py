"""Each output by itself. Chapter 16, docs/mathematics/several-outputs.md."""

from collections.abc import Callable

import numpy as np
from flint import arb

from varspace.check.core.duality import Dual
from varspace.check.core.errors import require
from varspace.check.core.exact import above, rational
from varspace.check.core.problem import Problem
from varspace.check.core.witness import Witness

HeightByName = Callable[[str, Problem, Dual, Witness], float]


def height(height_by: HeightByName, problem: Problem, dual: Dual, witness: Witness) -> float:
    """H² = Σ (c_t·H_t)², where H_t bounds the height of q_t/c_t, for the columns q_t (Lemma 16.6).

    The witness names the multiples c_t and an argument for each column. It also holds the doubles
    for which the arrays of that argument were made.
    """
    outputs = dual.exact.shape[1]
    multiples = witness.floats("multiples", outputs)
    require(multiples.all(), "the multiple of an output is 0")
    duals = witness.floats("duals", outputs, len(problem.y))

    square = arb(0)
    for t in range(outputs):
        witness.tick()
        part = witness.part(f"output_{t}_")
        exact = dual.exact[:, t] / rational(multiples[t])
        column = Dual(exact, rounded=problem.totals(duals[t]))
        require(np.isfinite(column.rounded).all(), "the dual of an output overflows")
        of_column = arb(height_by(part.text("argument"), problem, column, part)) * multiples[t]
        square += of_column * of_column
    return above(square.sqrt())
