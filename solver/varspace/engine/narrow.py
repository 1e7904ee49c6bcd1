"""The fewest neurons that search can find within a slack of a solution's objective."""

import warnings
from dataclasses import replace

import numpy as np

from varspace.common import checks, limits
from varspace.common.clock import Clock
from varspace.common.errors import InputError, Interrupted, StoppedWarning
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.engine.outliers import pulled_in
from varspace.model.posing import check_one_output
from varspace.model.problem import Problem
from varspace.pruning.narrowest import Search
from varspace.pruning.pruned import Pruned
from varspace.pruning.repair import is_closed
from varspace.results.outcome import Round, problem_of
from varspace.results.solution import Solution


def narrowest(fit: Solution, slack: float = 1e-3, *, time_limit: float = 60.0) -> Solution:
    """A solution of the same problem with as few neurons, over all layers, as search can find.

    Its objective is at most (1 + slack) times that of `fit`, whose lower bound it keeps. So its
    status is "optimal" only if its own gap is within `tol`. That no narrower network exists is not
    proven. If the time limit ends the search, it warns with `StoppedWarning`.

    Under `Absolute`, the slack is a share of what is left once far outliers are pulled in.
    """
    if not isinstance(fit, Solution):
        raise InputError(f"narrowest takes a Solution from solve or load, not {type(fit).__name__}")
    check_one_output(problem_of(fit), "narrowest")
    slack = checks.as_number(slack, option("slack"), low=0)
    check_rows(len(fit.y))
    clock = Clock(Settings(time_limit=time_limit).time_limit)
    problem, constant = _without_outliers(fit)
    start = Pruned.of(problem, fit.network, fit.unmerged_widths)
    # Below a proven bound, a network would owe that to its residual.
    floor = fit.lower_bound - constant
    search = Search(problem, start, fit.dual, floor, slack, clock)
    best = None
    try:
        with one_blas_thread(), np.errstate(all="ignore"), clock.child():
            for narrower in search.networks():
                best = narrower
    except KeyboardInterrupt:
        raise Interrupted(_solution(fit, problem, best, floor, is_stopped=True)) from None
    if clock.has_cut_work:
        limit = option("time_limit", time_limit)
        warnings.warn(
            StoppedWarning(limit + " ended the search for a narrower network"), stacklevel=2
        )
    return _solution(fit, problem, best, floor, clock.has_cut_work)


def check_rows(rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise InputError(
            f"the search for a narrower network takes at most {limits.MAX_ROWS:,} rows, not "
            f"{rows:,}; fit a subsample"
        )


def _without_outliers(fit: Solution) -> tuple[Problem, float]:
    """The problem with far targets pulled in, and the constant by which that lowers the fit's
    objective. By the triangle inequality, it lowers that of no other network by more."""
    problem = problem_of(fit)
    for pulled in pulled_in(problem):
        if not pulled.is_reached_by(problem.fitted(fit.network)):
            return pulled.problem, pulled.constant
    return problem, 0.0


def _solution(
    fit: Solution, problem: Problem, best: Pruned | None, floor: float, is_stopped: bool
) -> Solution:
    """`best` and its lower bound `floor` belong to `problem`, which has no far outliers."""
    if best is None:
        return replace(fit, status="stopped") if is_stopped and fit.status != "optimal" else fit
    best = best.priced_by(problem, fit.dual)
    if fit.status != "restricted" and is_closed(problem, best, floor, fit.tol):
        status = "optimal"
    elif is_stopped:
        status = "stopped"
    else:
        status = "converged" if fit.status == "optimal" else fit.status
    objective = Pruned.of(problem_of(fit), best.network, fit.unmerged_widths).objective
    lower_bound = min(fit.lower_bound, objective)
    last = Round(objective, min(fit.history[-1].estimate, objective), lower_bound)
    history = (*fit.history, last)
    return replace(
        fit,
        network=best.network,
        lower_bound=lower_bound,
        status=status,
        history=history,
        _by_tight_atoms=None,  # they speak of exact minimisers
    )
