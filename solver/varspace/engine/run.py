"""One solve from start to finish, whatever ends it."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from varspace.bounds.base import Certificate
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import InputError, Interrupted
from varspace.common.settings import Settings
from varspace.engine import failures
from varspace.engine.driver import Observer
from varspace.engine.least_width import by_tight_atoms
from varspace.engine.reductions import raised, solve_projected, solve_reduced
from varspace.engine.routes import driver_for
from varspace.engine.seeds import Seed, Seeds
from varspace.engine.warming import compiled_alongside
from varspace.engine.watch import Watch
from varspace.master.reach import OutOfReach, free_part_alone, is_unbeatable
from varspace.model.network.network import Network
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.model.projection import Projection, onto_principal_axes
from varspace.pricing.selection import TooWide
from varspace.pruning.pruned import Pruned
from varspace.pruning.repair import is_closed
from varspace.results.outcome import Effort, Round, problem_of
from varspace.results.solution import Solution

_AFTER_CTRL_C = 0.35  # seconds, for each step that tidies up


def run(
    problem: Problem,
    settings: Settings,
    dictionary: Neurons | None = None,
    watch: Watch | None = None,
    known: Solution | None = None,
) -> Solution:
    """`dictionary` joins the first atoms. `known` is a fit of this class or of a subclass."""
    failures.check_posed(problem)
    clock = Clock(settings.time_limit)
    projection = onto_principal_axes(problem)
    if known is not None and projection is not None:
        known = _projected(known, projection)
    observer = watch.observer if watch else None

    def solve(problem: Problem, tol: float, constant: float) -> Solution:
        if (solution := _without_neurons(problem, tol)) is not None:
            return solution
        told = observer and (lambda entry: observer(raised(entry, constant)))
        posed = _Run(problem, replace(settings, tol=tol), clock, dictionary, told, known)
        if watch is not None:
            watch.follow(posed.driver, constant, tol)
        with compiled_alongside(posed.driver.schedule.large_kernels):
            return posed.solution()

    if projection is None:
        return solve_reduced(problem, settings.tol, solve)
    reduced = partial(solve_reduced, projection.problem, settings.tol, solve)
    return solve_projected(projection, reduced)


def _projected(known: Solution, projection: Projection) -> Solution:
    """Its network and its dual along the same directions."""
    own = Projection(problem_of(known), projection.directions)
    network = own.projected_network(known.network)
    return replace(known, _problem=own.problem, network=network, dual=own.projected(known.dual))


class _Run:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        clock: Clock,
        dictionary: Neurons | None,
        observer: Observer | None,
        known: Solution | None,
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._clock = clock
        self._dictionary = dictionary
        self.driver = driver_for(problem, settings, clock, dictionary, observer)
        self._seeds = Seeds(problem, settings, clock)
        if known is not None:
            self._seeds.know(problem_of(known), Seed(known.network, known.dual))

    def solution(self) -> Solution:
        driver = self.driver
        try:
            self._work()
            self._check_that_something_fits()
            solution = self._concluded(self._status)
            if not driver.history and solution.status != "stopped":  # its only round ends here
                driver.report(solution.history[-1])
        except KeyboardInterrupt:
            driver.prune(_AFTER_CTRL_C)
            self._seeds.prune_the_unfinished(_AFTER_CTRL_C)
            self._keep_the_best_at_hand()
            raise Interrupted(driver.incumbent and self._concluded("stopped")) from None
        if driver.failure is not None and solution.status == "converged":
            is_too_wide = isinstance(driver.failure, TooWide)
            cause = failures.too_wide(self._problem) if is_too_wide else failures.ENDED_EARLY
            warnings.warn(cause, RuntimeWarning, stacklevel=2)
        return solution

    def _work(self) -> None:
        driver = self.driver
        clock = self._clock
        with clock.child(clock.remaining - driver.kept_for_bounds) as seeding:
            if self._dictionary is not None:
                driver.master.add(self._dictionary)
            if driver.master.subclasses() and not self._problem.sigma.kinks:
                driver.rough_answer()  # no shallower network could be carried up
            self._seeds.give_to(driver)
        if seeding.was_cut:
            self._seeds.prune_the_unfinished(_AFTER_CTRL_C)
        driver.run(fallback=self._keep_the_best_at_hand)
        if self._settings.refine and not driver.is_proven:
            with clock.child():
                self._seeds.solve_shallowest()
        self._keep_the_best_at_hand()

    def _keep_the_best_at_hand(self) -> None:
        """The last guard: never return a network that is worse than the free part alone, or than
        the fit of fewer layers."""
        problem = self._problem
        if self.driver.is_proven:
            return
        seeds = list(self._seeds.at_hand()) if self._settings.refine else []
        if problem.loss.is_penalised:
            seeds.append(Seed(_network_of_the_free_part(problem), np.zeros_like(problem.y)))
        for seed in seeds:
            rival = Pruned.of(problem, seed.network, seed.network.widths)
            if rival.fits and np.less_equal(seed.network.widths, problem.width_bounds).all():
                self.driver.offer(rival, seed.dual)

    @property
    def _status(self) -> str:
        """Unless the gap is closed."""
        if not self._settings.refine:
            return "restricted"
        return "stopped" if self._clock.has_cut_work else "converged"

    def _check_that_something_fits(self) -> None:
        driver = self.driver
        if driver.incumbent is not None:
            return
        if driver.best is None and self._clock.has_cut_work:
            raise failures.out_of_time(self._problem, self._settings.time_limit)
        if isinstance(driver.failure, TooWide):
            raise InputError(failures.too_wide(self._problem))
        if driver.best is None and isinstance(driver.failure, OutOfReach):
            raise failures.unreachable(self._problem, driver.failure, self._settings.refine)
        missed = driver.master.out_of_reach
        if missed is not None and not failures.is_refuted(missed, driver.best):
            raise failures.unreachable(self._problem, missed, self._settings.refine)
        raise failures.beyond_precision(self._problem)

    def _concluded(self, status: str) -> Solution:
        driver = self.driver
        best = driver.best
        assert best is not None
        if not driver.is_proven:
            driver.try_formulas(driver.dual)
        tol = self._settings.tol
        lower_bound = failures.consistent(self._problem, driver.schedule, best, tol)
        if status != "restricted" and is_closed(self._problem, best, lower_bound, tol):
            status = "optimal"

        estimate = driver.history[-1].estimate if driver.history else lower_bound
        last = Round(best.objective, min(max(estimate, lower_bound), best.objective), lower_bound)
        seconds = dict(self._clock.seconds_by_stage)
        return Solution(
            self._problem,
            best.network,
            driver.schedule.certificate,
            lower_bound,
            driver.dual,
            status,
            tol,
            best.unmerged_widths,
            (*driver.history, last),
            _effort=Effort(driver.master.size, seconds, self._clock.has_cut_work),
            _by_tight_atoms=by_tight_atoms,
        )


def _network_of_the_free_part(problem: Problem, fitted: Array | None = None) -> Network:
    fitted = free_part_alone(problem) if fitted is None else fitted
    none = Neurons.none(problem.d, problem.depth)
    return problem.network(none, fitted[:0], problem.free_span.terms_of(fitted))


def _without_neurons(problem: Problem, tol: float) -> Solution | None:
    """The solution if the free part alone does as well as anything can."""
    fitted = free_part_alone(problem)
    if not is_unbeatable(problem, fitted):
        return None
    network = _network_of_the_free_part(problem, fitted)
    if problem.loss.takes_labels:
        # Steep slopes lose digits of the margin. Doubling them is exact, and makes up for that.
        while 0 < (problem.y * network(problem.X)).min() < 1:
            fitted = 2 * fitted
            network = _network_of_the_free_part(problem, fitted)
        if not Pruned.of(problem, network, network.widths).fits:
            return None
    return Solution(
        problem,
        network,
        Certificate.trivial(problem),
        0.0,
        np.zeros_like(fitted),
        "optimal",
        tol,
        network.widths,
        (Round(0.0, 0.0, 0.0),),
        _effort=Effort(0, {}),
    )
