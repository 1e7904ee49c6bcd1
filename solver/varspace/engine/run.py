"""One solve from start to finish, whatever ends it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from varspace.engine.routes import atoms_for, master_for
from varspace.common.clock import Clock, OutOfTime
from varspace.common.errors import Interrupted
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.engine import failures
from varspace.engine.driver import Driver, Observer
from varspace.engine.floor import floor_through_relu
from varspace.engine.outliers import PulledIn, pulled_in
from varspace.engine.relaxed import bound_by_relaxation, seconds_to_keep
from varspace.engine.repair import cost_of_missed_slopes
from varspace.engine.seeds import Seeds
from varspace.bounds.partial import bound_by_subsets
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, free_part_alone
from varspace.model.carrying import carried_up
from varspace.model.network.network import Network
from varspace.model.network.neurons import Neurons
from varspace.model.pooling import Pooled, pooled
from varspace.model.problem import Problem
from varspace.bounds.schedule import Certificate
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import Effort, Round, certificate_of, problem_of
from varspace.results.solution import Solution

# A solve may overrun by a second, or by a tenth of its limit. Each of the two steps that tidy up
# after a stop gets this share of that.
_GRACE, _LEAST_OVERRUN, _OVERRUN_SHARE = 0.35, 1.0, 0.1
_FIRST_ACCURACY = 1e-2  # of the answer that stands by while the seeds are solved
_HURRIED_ACCURACY = 1e-6  # of the one master that is solved after a stop
_TOL_WITHOUT_OUTLIERS = 0.5  # of `tol`: the bound loses a little when they are put back


def run(
    problem: Problem,
    settings: Settings,
    dictionary: Neurons | None = None,
    observer: Observer | None = None,
    known: Solution | None = None,
) -> Solution:
    """`dictionary` joins the first atoms. `known` is a fit of this class or of a subclass.

    Terms of the objective that no fit can change are taken out first, and put back at the end.
    """
    failures.check_posed(problem)
    clock = Clock(settings.time_limit)

    def solve(problem: Problem, tol: float, constant: float = 0.0) -> Solution:
        left = replace(settings, tol=tol, time_limit=clock.allowance)
        told = observer and (lambda entry: observer(_raised(entry, constant)))
        return _run(problem, left, dictionary, told, known, settings.time_limit)

    if (pool := pooled(problem)) is not None:
        reduced = partial(solve, pool.problem, settings.tol, pool.lower_bound(0.0))
        return _restored(reduced, partial(_unpooled, pool))
    for pulled in pulled_in(problem):
        reduced = partial(
            solve, pulled.problem, _TOL_WITHOUT_OUTLIERS * settings.tol, pulled.constant
        )
        solution = _restored(reduced, partial(_with_outliers, pulled, settings.tol))
        if solution.status == "stopped":
            return solution
        if not pulled.is_reached_by(problem.fitted(solution.network)):
            return solution
    return solve(problem, settings.tol)


def _restored(solve: Callable[[], Solution], restore: Callable[[Solution], Solution]) -> Solution:
    try:
        return restore(solve())
    except Interrupted as stop:
        raise Interrupted(stop.fit and restore(stop.fit)) from None


def _raised(entry: Round, constant: float) -> Round:
    return Round(*(value + constant for value in entry))


def _unpooled(pool: Pooled, solution: Solution) -> Solution:
    """As a solution of the whole problem, whose dual also shows the scatter of ties."""
    whole = replace(solution, _problem=pool.whole, dual=pool.dual(solution.dual))
    return _with_bound(whole, pool.lower_bound(solution.lower_bound), pool.lower_bound(0.0))


def _with_outliers(pulled: PulledIn, tol: float, solution: Solution) -> Solution:
    """As a solution of the whole problem. A height holds for any targets, so the certificate
    bounds that problem too."""
    certificate = certificate_of(solution)
    prover = certificate.prover(pulled.whole)
    bound = 0.0 if prover is None else prover.lower_bound(certificate.dual, certificate.height)
    whole = replace(solution, _problem=pulled.whole, tol=tol)
    whole = _with_bound(whole, bound, pulled.constant)
    if whole.status == "optimal" and whole.gap > tol:
        return replace(whole, status="converged")
    return whole


def _with_bound(solution: Solution, bound: float, constant: float) -> Solution:
    """With this lower bound, and a history in which the objective has this constant more."""
    objective = solution.objective
    bound = min(bound, objective)
    *earlier, last = (_raised(entry, constant) for entry in solution.history)
    earlier = [entry._replace(lower_bound=min(entry.lower_bound, bound)) for entry in earlier]
    last = Round(objective, min(max(last.estimate, bound), objective), bound)
    return replace(solution, lower_bound=bound, history=(*earlier, last))


def _run(
    problem: Problem,
    settings: Settings,
    dictionary: Neurons | None,
    observer: Observer | None,
    known: Solution | None,
    stated_limit: float,
) -> Solution:
    if (solution := _without_neurons(problem, settings)) is not None:
        return solution
    clock = Clock(settings.time_limit)
    atoms = atoms_for(problem, settings.seed, clock)
    driver = Driver(atoms, master_for(atoms, settings, dictionary is not None), settings, observer)
    seeds = Seeds(problem, settings, clock)
    failure: OutOfReach | SolverFailure | None = None
    try:
        if known is not None:
            seeds.know(problem_of(known), known.network)
        try:
            _work(driver, seeds, settings, dictionary)
        except (OutOfReach, SolverFailure) as error:
            failure = error
            clock.check()
            with suppress(SolverFailure):
                driver.prune()
        if settings.refine and not driver.is_proven:
            seeds.solve_shallowest()
    except OutOfTime:
        _tidy_up(driver, seeds, settings.time_limit)
    except KeyboardInterrupt:
        _tidy_up(driver, seeds, 0.0)
        _keep_the_best_at_hand(driver, seeds, settings)
        fits = driver.best is not None and driver.best.fits
        raise Interrupted(_solution(driver, settings, "stopped") if fits else None) from None

    _keep_the_best_at_hand(driver, seeds, settings)
    if driver.best is None and clock.has_cut_work:
        limit = option("time_limit", stated_limit)
        raise TimeoutError("no network fitted within " + limit + " seconds; raise it")
    if driver.best is None and isinstance(failure, OutOfReach):
        raise failures.unreachable(problem, failure, settings.refine)
    status = "stopped" if clock.has_cut_work else "converged"
    solution = _solution(driver, settings, status if settings.refine else "restricted", failure)
    if failure is not None and solution.status == "converged":
        warnings.warn(failures.ENDED_EARLY, RuntimeWarning, stacklevel=2)
    return solution


def _work(driver: Driver, seeds: Seeds, settings: Settings, dictionary: Neurons | None) -> None:
    if dictionary is not None:
        driver.master.add(dictionary)
    if driver.master.is_priced and (own := seeds.known(driver.problem)) is not None:
        driver.master.add(own)
    if driver.master.is_priced and driver.atoms.subclasses():
        seeds.solve_shallowest()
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
        if driver.prune() is None:
            seeds.prune_the_unfinished()


def _keep_the_best_at_hand(driver: Driver, seeds: Seeds, settings: Settings) -> None:
    """The last guard: never return a network that is worse than one that is known."""
    if driver.is_proven:
        return
    for network in _networks_at_hand(driver.problem, seeds, settings):
        rival = Pruned.of(driver.problem, network, network.widths)
        if rival.fits:
            driver.offer(rival)


def _networks_at_hand(problem: Problem, seeds: Seeds, settings: Settings) -> Iterator[Network]:
    """The free part alone, and the fits of fewer layers, carried up."""
    if problem.loss.is_penalised:
        yield _free_part_alone(problem)
    for network in seeds.networks if settings.refine else ():
        deep = carried_up(network, problem)
        if deep is not None and all(np.less_equal(deep.widths, problem.width_bounds)):
            yield deep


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


def _solution(
    driver: Driver, settings: Settings, status: str, failure: Exception | None = None
) -> Solution:
    problem, best, bound, clock = driver.problem, driver.best, driver.bound, driver.clock
    if best is None or not best.fits:
        raise failures.beyond_precision(problem)
    if status == "stopped" or failure is not None:
        with suppress(OutOfTime):  # some of these duals take a solve
            bound.try_formulas(chain([driver.dual], driver.master.other_duals()))
    objective, lower_bound = best.objective, failures.consistent(problem, bound, best, settings.tol)
    room = settings.tol * objective - (objective - lower_bound)
    is_closed = status != "restricted" and best.repair_cost <= room
    if is_closed and cost_of_missed_slopes(problem, best) <= settings.tol * objective:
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
