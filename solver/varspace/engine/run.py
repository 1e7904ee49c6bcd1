"""One solve from start to finish, whatever ends it."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from varspace.atoms.choice import atoms_for, master_for
from varspace.common.clock import Clock, OutOfTime
from varspace.common.errors import Interrupted
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.engine import failures
from varspace.engine.driver import Driver, Observer
from varspace.engine.floor import floor_through_relu
from varspace.engine.relaxed import bound_by_relaxation, seconds_to_keep
from varspace.engine.seeds import Seeds
from varspace.engine.subsets import bound_by_subsets
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, free_part_alone
from varspace.model.network import Network, neurons_of
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers.certificate import Certificate
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import Effort, Round, problem_of
from varspace.results.solution import Solution

# A solve may overrun by a second, or by a tenth of its limit. Each of the two steps that tidy up
# after a stop gets this share of that.
_GRACE, _LEAST_OVERRUN, _OVERRUN_SHARE = 0.35, 1.0, 0.1
_FIRST_ACCURACY = 1e-2  # of the answer that stands by while the seeds are solved
_HURRIED_ACCURACY = 1e-6  # of the one master that is solved after a stop


def run(
    problem: Problem,
    settings: Settings,
    dictionary: Neurons | None = None,
    observer: Observer | None = None,
    known: Solution | None = None,
) -> Solution:
    """`dictionary` joins the first atoms. `known` is a fit of this class or of a subclass."""
    failures.check_posed(problem)
    if (solution := _without_neurons(problem, settings)) is not None:
        return solution
    try:
        return _unpooled(_run(problem.pooled, settings, dictionary, observer, known), problem)
    except Interrupted as stop:
        raise Interrupted(stop.fit and _unpooled(stop.fit, problem)) from None


def _unpooled(solution: Solution, problem: Problem) -> Solution:
    """As a solution of the problem that was posed, whose dual also shows the scatter of ties."""
    if (pooled := problem.pooled) is problem:
        return solution
    multiplier = pooled.loss.multiplier(float(np.linalg.norm(solution.dual))) or np.inf
    dual = solution.dual + (problem.y - pooled.y) / multiplier
    return replace(solution, _problem=problem, dual=dual)


def _run(
    problem: Problem,
    settings: Settings,
    dictionary: Neurons | None,
    observer: Observer | None,
    known: Solution | None,
) -> Solution:
    clock = Clock(settings.time_limit)
    atoms = atoms_for(problem, settings.seed, clock)
    driver = Driver(atoms, master_for(atoms, settings, dictionary is not None), settings, observer)
    seeds = Seeds(problem, settings, clock)
    try:
        if known is not None and driver.master.is_priced:
            seeds.know(problem_of(known), neurons_of(known.network))
        _work(driver, seeds, settings, dictionary)
        status = "stopped" if clock.has_cut_work else "converged"
        return _solution(driver, settings, status if settings.refine else "restricted")
    except OutOfReach as failure:
        if not driver.history:
            raise failures.unreachable(problem, failure, settings.refine) from None
    except SolverFailure:
        if not driver.history and clock.remaining > 0:
            raise failures.beyond_precision(problem) from None
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        _tidy_up(driver, seeds, 0.0)
        fits = driver.best is not None and driver.best.fits
        raise Interrupted(_solution(driver, settings, "stopped") if fits else None) from None
    _tidy_up(driver, seeds, settings.time_limit)
    if driver.best is None and problem.loss.is_penalised:  # the free part alone is an answer too
        driver.best = Pruned.of(problem, network := _free_part_alone(problem), network.widths)
    if driver.best is None and clock.has_cut_work:
        limit = option("time_limit", settings.time_limit)
        raise TimeoutError("no network fitted within " + limit + " seconds; raise it")
    return _solution(driver, settings, "stopped")


def _work(driver: Driver, seeds: Seeds, settings: Settings, dictionary: Neurons | None) -> None:
    if dictionary is not None:
        driver.master.add(dictionary)
    if (own := seeds.known(driver.problem)) is not None:
        driver.master.add(own)
    if driver.master.is_priced and driver.atoms.subclasses():
        driver.solve_master(_FIRST_ACCURACY)
    clock, kept = driver.clock, seconds_to_keep(driver, settings)
    clock.postpone(-kept)
    try:
        if driver.master.is_priced:
            seeds.give_to(driver)
        with floor_through_relu(driver, settings, run):
            driver.run()
    except OutOfTime:
        if kept:
            _tidy_up(driver, seeds, settings.time_limit)
        if not kept or driver.best is None:
            raise
    clock.restore(settings.time_limit)
    if settings.proof != "none" and driver.master.is_priced:
        bound_by_subsets(driver, settings)
    bound_by_relaxation(driver, settings)


def _tidy_up(driver: Driver, seeds: Seeds, time_limit: float) -> None:
    """After a stop: use any seeds found so far, and prune the best answer."""
    grace = _GRACE * max(_LEAST_OVERRUN, _OVERRUN_SHARE * time_limit)
    driver.clock.has_cut_work |= driver.clock.remaining <= 0
    is_seeded = driver.master.is_priced and driver.atoms.subclasses()
    if is_seeded and not driver.history and driver.best is None and driver.dual.any():
        driver.clock.extend(grace)
        with suppress(OutOfTime, OutOfReach, SolverFailure):
            for neurons in seeds.at_hand(driver.atoms):
                driver.master.add(neurons)
            driver.solve_master(_HURRIED_ACCURACY)
    driver.clock.extend(grace)
    with suppress(OutOfTime, SolverFailure):
        driver.prune()


def _free_part_alone(problem: Problem) -> Network:
    fitted = free_part_alone(problem)
    terms = problem.free_span.to_terms @ (fitted @ problem.free_basis)
    return problem.network(Neurons.none(problem.d, problem.depth), np.zeros(0), terms)


def _without_neurons(problem: Problem, settings: Settings) -> Solution | None:
    fitted = free_part_alone(problem)
    if not problem.loss.shortfall(problem.y, fitted) <= problem.rounding:
        return None
    network = _free_part_alone(problem)
    return Solution(
        problem, network, Certificate.trivial(problem), 0.0, np.zeros(len(fitted)), "optimal",
        settings.tol, network.widths, (Round(0.0, 0.0, 0.0),), _effort=Effort(0, {}),
    )  # fmt: skip


def _solution(driver: Driver, settings: Settings, status: str) -> Solution:
    problem, best, bound, clock = driver.problem, driver.best, driver.bound, driver.clock
    if best is None or not best.fits:
        raise failures.beyond_precision(problem)
    if status == "stopped":
        with suppress(OutOfTime):  # some of these duals take a solve
            bound.try_formulas(chain([driver.dual], driver.master.other_duals()))
    objective, lower_bound = best.objective, failures.consistent(problem, bound, best, settings.tol)
    if status != "restricted" and objective - lower_bound <= settings.tol * objective:
        status = "optimal"
    estimate = driver.history[-1].estimate if driver.history else lower_bound
    last = Round(objective, min(max(estimate, lower_bound), objective), lower_bound)
    history = (*driver.history, last)
    if len(history) == 1 and status != "stopped":  # its only round ends here
        driver.report(last)
    return Solution(
        problem, best.network, bound.certificate, lower_bound, driver.dual, status, settings.tol,
        best.unmerged_widths, history,
        _effort=Effort(driver.master.size, dict(clock.seconds_by_stage), clock.has_cut_work),
    )  # fmt: skip
