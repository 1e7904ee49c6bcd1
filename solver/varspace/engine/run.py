"""One solve from start to finish, whatever ends it."""

import contextlib
from dataclasses import replace

import numpy as np

from varspace.common.clock import Clock, OutOfTime
from varspace.common.errors import Interrupted
from varspace.common.settings import Settings
from varspace.engine import feasibility
from varspace.engine.generation import Generation, Observer
from varspace.engine.ladder import Ladder
from varspace.master.form import SolverFailure
from varspace.master.programme import OutOfReach, with_best_free_part
from varspace.model import losses
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import certificate as proofs
from varspace.provers.certificate import Certificate
from varspace.results.outcome import Round
from varspace.results.solution import Solution

_GRACE = 0.7  # seconds for each of the two steps that tidy up after a stop
_SUBSET_ROWS = 8


def run(
    problem: Problem,
    settings: Settings,
    atoms: Neurons | None = None,
    observer: Observer | None = None,
    shallower: Neurons | None = None,
) -> Solution:
    """`atoms` join the first dictionary; `shallower` is the optimum at one layer less, if known."""
    clock = Clock(settings.time_limit)
    feasibility.check_ties(problem)
    if (solution := _without_neurons(problem, settings)) is not None:
        return solution
    generation, ladder = (
        Generation(problem, settings, clock, observer),
        Ladder(problem, settings, clock),
    )
    if shallower is not None:
        ladder.solved[problem.activation, problem.depth - 1] = shallower
    try:
        _work(generation, ladder, settings, atoms)
        status = "stopped" if clock.has_cut_work else "converged"
        return _solution(generation, settings, status if settings.refine else "restricted")
    except OutOfReach as failure:
        if not generation.history:
            raise feasibility.unreachable(problem, failure, settings.refine) from None
    except SolverFailure:
        if not generation.history:
            raise feasibility.beyond_precision(problem) from None
    except OutOfTime:
        _tidy_up(generation, ladder, clock)
        if generation.best is None:
            raise TimeoutError(
                f"no network fitted within time_limit={settings.time_limit:g} seconds; raise it"
            ) from None
    except KeyboardInterrupt:
        _tidy_up(generation, ladder, clock)
        fits = generation.best and generation.best.fit.violation <= problem.slack
        raise Interrupted(_solution(generation, settings, "stopped") if fits else None) from None
    generation.prune()
    return _solution(generation, settings, "stopped")


def _work(
    generation: Generation, ladder: Ladder, settings: Settings, atoms: Neurons | None
) -> None:
    problem = generation.problem
    if atoms is not None:
        generation.add(atoms)
    if settings.refine or atoms is None:
        generation.add(generation.search.start())
    if not settings.refine:
        dual = generation.solve_master(1e-9).dual
        generation.prune()
        generation.prove(dual, 1.0)
        return
    if problem.depth > 2:
        generation.solve_master(1e-2)  # something to return if time runs out among the seeds
        for seed in ladder.seeds(problem.activation, problem.depth, search=True):
            generation.add(seed)
    generation.run()
    if settings.proof == "full":
        _bound_by_subsets(generation, settings)


def _bound_by_subsets(generation: Generation, settings: Settings) -> None:
    """The minimum never falls when a point is added, so a proof on fewer rows bounds it."""
    problem = generation.problem
    order = np.argsort(-np.abs(generation.dual))
    if proofs.full_method(problem, generation.dual, "full") is not None:
        return
    for count in range(min(_SUBSET_ROWS, len(order) - 1), len(order), 4):
        dual = np.zeros(len(order))
        dual[order[:count]] = generation.dual[order[:count]]
        if proofs.full_method(problem, dual, "auto") is None:
            return
        part = Generation(
            problem.on_rows(order[:count]), replace(settings, proof="auto"), generation.clock
        )
        with contextlib.suppress(OutOfReach, SolverFailure):
            part.add(part.search.start())
            part.run()
        dual[order[:count]] = part.certificate.dual
        generation.offer(replace(part.certificate, dual=dual))


def _tidy_up(generation: Generation, ladder: Ladder, clock: Clock) -> None:
    """After a stop: use any seeds found so far, and prune the best answer."""
    problem = generation.problem
    if problem.depth > 2 and not generation.history and generation.dual.any():
        clock.extend(_GRACE)
        with contextlib.suppress(OutOfTime, OutOfReach, SolverFailure):
            for seed in ladder.seeds(problem.activation, problem.depth, search=False):
                generation.add(seed)
            generation.solve_master(1e-6)
    clock.extend(_GRACE)
    generation.prune()


def _without_neurons(problem: Problem, settings: Settings) -> Solution | None:
    fitted = with_best_free_part(problem, np.zeros(len(problem.y)))
    if not feasibility.needs_no_neurons(problem, fitted):
        return None
    neurons = Neurons.none(problem.d, problem.depth)
    return Solution(
        problem, problem.network(neurons, np.zeros(0), fitted @ problem.free_basis),
        Certificate.trivial(problem), 0.0, np.zeros(len(fitted)), "optimal", settings.tol,
        neurons.widths, (Round(0.0, 0.0, 0.0),),
    )  # fmt: skip


def _solution(generation: Generation, settings: Settings, status: str) -> Solution:
    problem, best = generation.problem, generation.best
    assert best is not None
    fit = best.fit
    if not (np.isfinite(fit.weights).all() and np.isfinite(fit.free).all()):
        raise feasibility.beyond_precision(problem)
    network = problem.network(fit.neurons, fit.weights, fit.free)
    fitted = network(problem.X)
    if not losses.violation(problem.loss, problem.y, fitted) <= problem.slack:
        raise feasibility.beyond_precision(problem)
    if status == "stopped":
        generation.offer(proofs.cheap_certificate(problem, [generation.dual]))
    objective = losses.objective(problem.loss, problem.y, fitted, network.norm)
    lower_bound = feasibility.capped(problem, generation.lower_bound, objective, settings.tol)
    if status != "restricted" and objective - lower_bound <= settings.tol * objective:
        status = "optimal"
    estimate = generation.history[-1].estimate if generation.history else lower_bound
    last = Round(objective, min(max(estimate, lower_bound), objective), lower_bound)
    return Solution(
        problem, network, generation.certificate, lower_bound, generation.dual, status,
        settings.tol, best.unmerged_widths, (*generation.history, last),
    )  # fmt: skip
