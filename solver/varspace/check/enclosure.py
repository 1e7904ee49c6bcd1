"""The whole argument, from a saved fit and a witness to two numbers around the minimum.

1. The saved dual p is moved to a dual q that is exactly orthogonal to the free part.
2. One of the arguments proves a bound H on the height of q, the largest |q·a| over all atoms a.
3. The loss turns q and H into the lower end.
4. The loss turns the saved network into the upper end.

With several outputs, q is a matrix and its height is the largest ‖qᵀa‖₂. It may be saved along some
directions, and is then turned back to the outputs between steps 2 and 3.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from varspace.check import arguments
from varspace.check.core import duality, network
from varspace.check.core.errors import CheckerFault
from varspace.check.core.exact import above, below
from varspace.check.core.fit_file import SavedFit, read_fit
from varspace.check.core.intervals import Array, Range
from varspace.check.core.precision import Tick, checking, never_stop
from varspace.check.core.witness import Witness


class Verdict(NamedTuple):
    low: float
    high: float
    reading: str  # how the data were read, if not as they stand; the ends are for that problem
    argument: str  # the name of the one that bounded the height


def enclose(
    document: bytes | dict[str, Any],
    arrays: Mapping[str, Array] | None = None,
    tick: Tick = never_stop,
) -> Range:
    """Two doubles between which the minimum lies, for the data as the fit reads them.

    It takes what `verdict_on` takes. Only that also says whether the reading changes the data.
    """
    verdict = verdict_on(document, arrays, tick)
    return Range(verdict.low, verdict.high)


def verdict_on(
    document: bytes | dict[str, Any],
    arrays: Mapping[str, Array] | None = None,
    tick: Tick = never_stop,
) -> Verdict:
    """Check a saved fit, given as the bytes of its file or as parsed JSON.

    `arrays` are those of its witness. Without them, the best of the arguments that need none
    serves. `tick` is called between pieces of work, and may raise to stop the check.
    """
    with checking(tick):
        fit = read_fit(document)
        problem = fit.problem
        witness = Witness({} if arrays is None else arrays, tick)

        dual = fit.loss.orthogonal(problem, fit.dual)
        at_inputs = duality.Dual(exact=problem.totals(dual), rounded=problem.totals(fit.dual))
        if arrays is None:
            height = arguments.least_height_without_arrays(problem, at_inputs, witness)
        else:
            height = arguments.height(witness.text("argument"), problem, at_inputs, witness)
        low = _lower_end(fit, dual, height.bound, witness)

        evaluation = network.evaluate(problem, fit.network, tick)
        high = above(fit.loss.upper_end(problem, evaluation, witness))

    if not low <= high:
        raise CheckerFault(f"its ends have crossed, at {low!r} and {high!r}")
    return Verdict(low, high, fit.reading, height.argument)


def _lower_end(fit: SavedFit, dual: Array, height: float, witness: Witness) -> float:
    """Weak duality (Lemma 3.1): q·f(X) ≤ H·‖f‖ for every network f.

    The free part of f meets q in 0, and the rest is a sum of atoms whose weights add up to ‖f‖ in
    size. Each loss turns this into a bound on its objective, and no objective is below 0. With
    several outputs, q·f(X) sums the products of all entries (Lemma 16.1).
    """
    if fit.directions is not None:
        dual = duality.along_directions(dual, fit.directions)
        height = duality.height_along_directions(height, fit.directions)
    if not height < math.inf:
        # Nothing was proven of this dual, but the dual 0 has the height 0.
        dual = 0 * dual
        height = 0.0
    positive_height = max(height, math.ulp(0.0))  # so that a loss may divide by it
    bound = fit.loss.lower_end(fit.problem, dual, positive_height, witness)
    return max(0.0, below(bound))
