"""Choose between the sparse route for data on a line and the general engine."""

import contextlib
from collections.abc import Callable

from varspace.atoms.hinges.route import solve_on_a_line
from varspace.common import limits
from varspace.common.errors import InfeasibleError, InputError
from varspace.common.settings import Settings
from varspace.engine.run import run
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem, is_on_a_line
from varspace.results.outcome import Round
from varspace.results.solution import Solution

_SECOND_TRY_ROWS = 200  # up to here the general engine is quick enough to try after a failure


def solve_posed(
    problem: Problem,
    settings: Settings,
    atoms: Neurons | None,
    observer: Callable[[Round], None] | None,
    shallower: Neurons | None,
) -> Solution:
    rows = len(problem.y)
    is_plain = settings.refine and atoms is None and settings.backend in ("auto", "highs")
    if not (is_plain and is_on_a_line(problem)):
        if rows > limits.MAX_ROWS:
            raise InputError(
                f"X has {rows:,} rows, and past {limits.MAX_ROWS:,} only the sparse programme can "
                "fit them; leave out dictionary, refine and backend, or fit a subsample"
            )
        return run(problem, settings, atoms, observer, shallower)
    try:
        return solve_on_a_line(problem, settings, observer)
    except InputError as failure:
        if rows <= _SECOND_TRY_ROWS and not isinstance(failure, InfeasibleError):
            with contextlib.suppress(TimeoutError):
                return run(problem, settings, None, observer)
        raise
