"""The penalties of a path."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from varspace.common import checks, limits
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import FIT
from varspace.engine.failures import check_posed
from varspace.engine.heights import highest_found
from varspace.master.reach import dual_without_neurons, needs_no_neurons
from varspace.model.losses import Squared
from varspace.model.problem import Problem


def falling_penalties(
    problem: Problem, settings: Settings, penalties: int | Iterable[float], ratio: float
) -> list[float]:
    """From the arguments of `penalty_path`."""
    if isinstance(penalties, Iterable):
        given = list(islice(penalties, limits.MAX_PENALTIES + 1))
        if len(given) > limits.MAX_PENALTIES:
            raise InputError(f"penalties is past the limit of {limits.MAX_PENALTIES:,}; pass fewer")
        values = sorted((Squared(penalty).penalty for penalty in given), reverse=True)
        if not values:
            raise InputError("penalties is empty; pass a count, or at least one penalty")
    else:
        count = checks.as_count(penalties, spelled("penalties", "--count"), 1, limits.MAX_PENALTIES)
        if checks.as_number(ratio, option("ratio"), low=0, strict=True) >= 1:
            raise InputError(
                option("ratio") + f" is the last penalty over the first, so below 1, not {ratio}"
            )
        values = (_silencing_penalty(problem, settings) * np.geomspace(1, ratio, count)).tolist()
    return values


def _silencing_penalty(problem: Problem, settings: Settings) -> float:
    """h_L of the dual of the free part's own fit, raised by a rounding error."""
    check_posed(problem := replace(problem, is_centred=True))
    if needs_no_neurons(problem):
        raise InputError("y needs no neurons at any penalty, so there is no path; use solve")
    dual = dual_without_neurons(problem)
    assert dual is not None
    with one_blas_thread():
        shifted = problem.on_rows(np.arange(len(problem.y)))
        height = highest_found(shifted, dual, settings)
    return height * problem.misfit.norm_price * (1 + FIT)
