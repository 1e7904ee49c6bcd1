"""Terms of the objective that no fit can change are taken out for the solve, and then put back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from varspace.bounds.catalogue import prover_for
from varspace.common.errors import Interrupted
from varspace.engine.failures import beyond_precision
from varspace.engine.outliers import PulledIn, pulled_in
from varspace.model.pooling import Pooled, pooled
from varspace.model.problem import Problem
from varspace.model.projection import Projection
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import Round, certificate_of
from varspace.results.solution import Solution

_TOL_WITHOUT_OUTLIERS = 0.5  # of `tol`: the bound loses a little when they are put back


class Solve(Protocol):
    def __call__(self, problem: Problem, tol: float, constant: float) -> Solution:
        """`constant` is what the user's objective has more than this problem's."""


def solve_reduced(problem: Problem, tol: float, solve: Solve) -> Solution:
    if (pool := pooled(problem)) is not None:
        reduced = partial(solve, pool.problem, tol, pool.lower_bound(0.0))
        return _restored(reduced, partial(_unpooled, pool))
    for pulled in pulled_in(problem):
        reduced = partial(solve, pulled.problem, _TOL_WITHOUT_OUTLIERS * tol, pulled.constant)
        solution = _restored(reduced, partial(_with_outliers, pulled, tol))
        if solution.status == "stopped":
            return solution
        if not pulled.is_reached_by(problem.fitted(solution.network)):
            return solution
    return solve(problem, tol, 0.0)


def solve_projected(projection: Projection, solve: Callable[[], Solution]) -> Solution:
    """From a solve of the projected problem."""
    return _restored(solve, partial(_lifted, projection))


def _lifted(projection: Projection, solution: Solution) -> Solution:
    """As a solution of the whole problem. Turning the weights back rounds them, so the network is
    measured again."""
    whole = projection.whole
    network = projection.lifted_network(solution.network)
    if not Pruned.of(whole, network, network.widths).fits:
        raise beyond_precision(whole)
    certificate = certificate_of(solution)
    lifted = replace(
        solution,
        _problem=whole,
        network=network,
        dual=projection.lifted(solution.dual),
        _certificate=replace(certificate, directions=projection.directions),
    )
    bound = projection.lower_bound(solution.lower_bound, certificate.dual, certificate.height)
    return _judged_again(_with_bound(lifted, bound, 0.0))


def _judged_again(solution: Solution) -> Solution:
    is_open = solution.status == "optimal" and solution.gap > solution.tol
    return replace(solution, status="converged") if is_open else solution


def _restored(solve: Callable[[], Solution], restore: Callable[[Solution], Solution]) -> Solution:
    try:
        return restore(solve())
    except Interrupted as stop:
        raise Interrupted(stop.fit and restore(stop.fit)) from None


def raised(entry: Round, constant: float) -> Round:
    return Round(*(value + constant for value in entry))


def _unpooled(pool: Pooled, solution: Solution) -> Solution:
    """As a solution of the whole problem, whose dual also shows the scatter of ties."""
    whole = replace(solution, _problem=pool.whole, dual=pool.dual(solution.dual))
    return _with_bound(whole, pool.lower_bound(solution.lower_bound), pool.lower_bound(0.0))


def _with_outliers(pulled: PulledIn, tol: float, solution: Solution) -> Solution:
    """As a solution of the whole problem. A height holds for any targets, so the certificate
    bounds that problem too."""
    certificate = certificate_of(solution)
    prover = prover_for(certificate, pulled.whole)
    bound = 0.0 if prover is None else prover.lower_bound(certificate.dual, certificate.height)
    whole = replace(solution, _problem=pulled.whole, tol=tol)
    return _judged_again(_with_bound(whole, bound, pulled.constant))


def _with_bound(solution: Solution, bound: float, constant: float) -> Solution:
    """With this lower bound, and a history in which the objective has this constant more."""
    objective = solution.objective
    bound = min(bound, objective)
    *earlier, last = (raised(entry, constant) for entry in solution.history)
    earlier = [entry._replace(lower_bound=min(entry.lower_bound, bound)) for entry in earlier]
    last = Round(objective, min(max(last.estimate, bound), objective), bound)
    return replace(solution, lower_bound=bound, history=(*earlier, last))
