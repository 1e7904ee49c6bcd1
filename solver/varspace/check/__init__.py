"""An independent and rigorous check of a saved fit. docs/proofs.md says what it trusts.

It imports nothing else of varspace and no solver, and it does not search. Of the fit it uses the
problem, the network and the dual. A wrong network, dual or witness can only widen the enclosure.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from flint import ctx

from varspace.check.arithmetic import BITS, EXACT_BITS, Array
from varspace.check.duality import lower_end, orthogonal
from varspace.check.heights import height
from varspace.check.problem import read
from varspace.check.repair import upper_end
from varspace.check.witness import Witness


def enclose(
    document: dict[str, Any], arrays: Mapping[str, Array], tick: Callable[[], None] = lambda: None
) -> tuple[float, float]:
    """Two doubles between which the minimum lies, from a saved fit's JSON and a witness."""
    with np.errstate(all="ignore"), ctx.workprec(BITS):
        problem, witness = read(document), Witness(arrays, tick)
        dual = np.array(document["certificate"]["dual"], float)[problem.rows]
        dual = np.ldexp(dual, -np.frexp(abs(dual).max())[1])
        exact, argument = orthogonal(problem, dual), str(witness.array("argument", "U"))
        bound = height(problem, problem.totals(exact), problem.totals(dual), argument, witness)
        low = lower_end(problem, exact, bound, witness)
        with ctx.workprec(BITS if problem.sigma.gap else EXACT_BITS):
            return low, upper_end(problem, document["network"], witness)
