"""The one loop: search, prune and bound; and again if a proof finds atoms that search missed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from varspace.bounds.base import Incumbent
from varspace.bounds.schedule import Schedule
from varspace.common.checks import Array
from varspace.common.settings import Settings
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.model.network.neurons import Neurons
from varspace.pricing.masters import Answer, Master
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import Round

Observer = Callable[[Round], None]

_PROOF_GAP = 0.95  # of `tol`: what a proof aims for
_ROUGH_ACCURACY = 1e-2
_LEAST_ROOM = 0.1  # of `tol`: what it leaves above the highest atom

# A solve may overrun by a second, or by a tenth of its limit. Pruning gets a share of that.
_LEAST_OVERRUN = 1.0
_OVERRUN_SHARE = 0.1
_GRACE = 0.5
# An answer is of no use until it is pruned, which can take as long as several programmes.
_SLOW_PROGRAMME = 0.25  # seconds; the grace covers the pruning that goes with a quicker one
_PROGRAMMES_LEFT = 10  # when there is time for no more, a first network is made
_KEPT_PER_PRUNING = 1.3  # times the seconds that this took


class Driver:
    """Its best network and its schedule's bound survive a stop or a failure at any moment."""

    def __init__(
        self,
        master: Master,
        schedule: Schedule,
        settings: Settings,
        observer: Observer | None = None,
    ) -> None:
        self.master = master
        self.schedule = schedule
        self.problem = master.problem
        self.clock = master.clock
        self._settings = settings
        self._observer = observer
        self.kept_for_bounds = schedule.seconds_to_keep(settings.time_limit)
        self._grace = _GRACE * max(_LEAST_OVERRUN, _OVERRUN_SHARE * settings.time_limit)

        self.best: Pruned | None = None
        self.history: list[Round] = []
        self.failure: OutOfReach | SolverFailure | None = None
        self._offered_dual = np.zeros_like(self.problem.y)
        self._is_search_over = False
        self._has_tried_other_duals = False
        self._kept_for_pruning = 0.0

    @property
    def dual(self) -> Array:
        """The master's, or else that of a network that was offered."""
        return self.master.dual if self.master.dual.any() else self._offered_dual

    @property
    def is_proven(self) -> bool:
        """Whether the bound is within `tol` of the best network, its repair included."""
        best = self.best
        if best is None or not best.fits:
            return False
        return self.schedule.value >= best.objective * (1 - self._settings.tol) + best.repair_cost

    @property
    def incumbent(self) -> Incumbent | None:
        best = self.best
        if best is None or not best.fits:
            return None
        tol = self._settings.tol
        return Incumbent(
            network=best.network,
            fitted=best.fitted,
            objective=best.objective,
            dual=self.dual,
            wanted=best.objective * (1 - _PROOF_GAP * tol) + best.repair_cost,
            least_height=self.master.height * (1 + _LEAST_ROOM * tol),
            active_atoms=self.master.active_atoms,
            is_restricted=not self._settings.refine,
        )

    def run(
        self, most_rounds: float = math.inf, fallback: Callable[[], None] | None = None
    ) -> None:
        """Until the gap is proven closed, or neither search nor any bound can do more.

        If search is cut short, `fallback` may `offer` other networks before the bounds begin.
        """
        while True:
            self._search(most_rounds)
            if self._is_search_over and fallback is not None:
                fallback()
            fit = self.incumbent
            if fit is None or len(self.history) >= most_rounds:
                return
            if self._is_broken_by_new_atoms(fit):
                continue
            if self.is_proven or not self.schedule.begin_next_pass(fit):
                return

    def _search(self, most_rounds: float) -> None:
        """Until the master has settled on a pruned network, or must stop."""
        while True:
            rounds = self.master.rounds(self.schedule)
            while not self._is_search_over and self._take_round(rounds):
                self._is_search_over = len(self.history) >= most_rounds
                self._secure_a_network()
            if self.master.unpruned is None:
                return
            before = math.inf if self.best is None else self.best.objective
            self.prune(self._seconds_left + self._grace)
            if not self._learns_from_pruning(before):
                return

    def rough_answer(self) -> Answer | None:
        """Before the first round. It stands by for the case that time runs out."""
        with self._step():
            return self.master.answered(_ROUGH_ACCURACY)
        return None

    def _secure_a_network(self) -> None:
        """Once, when time runs short. That also shows how much to keep for the last answer."""
        programme = self.master.round_seconds
        is_short = programme > _SLOW_PROGRAMME and self._seconds_left < _PROGRAMMES_LEFT * programme
        if is_short and not (self._kept_for_pruning or self._is_search_over):
            started = self.clock.elapsed
            answer = self.master.unpruned
            self.prune(self._seconds_left + self._grace, most_steps=1)
            self.master.unpruned = answer  # it may be the last, and has had one step only
            self._kept_for_pruning = _KEPT_PER_PRUNING * (self.clock.elapsed - started)

    def prune(self, seconds: float, most_steps: int | None = None) -> None:
        """Turn the master's best answer into a network."""
        answer = self.master.unpruned
        if answer is None:
            return
        rival = self.best and self.best.priced_by(self.problem, answer.dual)
        with self._step(seconds), self.clock.stage("pruning"):
            for pruned in islice(self.master.prune(answer), most_steps):
                pruned = pruned.priced_by(self.problem, answer.dual)
                self.best = pruned if pruned.beats(rival) else rival
                if self.best is pruned:  # Ctrl-C in a later step must not start the work again
                    self.master.unpruned = None
        self.master.unpruned = None

    def offer(self, rival: Pruned, dual: Array) -> None:
        """Consider a network that was found elsewhere, with this dual."""
        rival = rival.priced_by(self.problem, self.master.dual)
        if self.best is None or not self.best.beats(rival):
            self.best = rival
            self._offered_dual = dual

    def try_formulas(self, *duals: Array) -> None:
        """On these duals and, the first time, on those that suit the formulas."""
        others = () if self._has_tried_other_duals else self.master.other_duals()
        self._has_tried_other_duals = True
        self.schedule.try_formulas(chain(duals, others))

    def report(self, entry: Round) -> None:
        self.history.append(entry)
        if self._observer:
            self._observer(entry)

    @property
    def _seconds_left(self) -> float:
        return self.clock.remaining - self.kept_for_bounds

    @contextmanager
    def _step(self, seconds: float | None = None) -> Iterator[None]:
        """A step of the master's. If its time runs out or its solvers fail, search is over."""
        if seconds is None:
            seconds = self._seconds_left - self._kept_for_pruning
        with self.clock.child(seconds) as child:
            try:
                yield
            except (OutOfReach, SolverFailure) as failure:
                self.clock.check()  # a solver that has run out of time reports a failure
                self.failure = failure
        self._is_search_over |= child.was_cut or self.failure is not None

    def _take_round(self, rounds: Iterator[float]) -> bool:
        """Returns whether there was one."""
        estimate = None
        with self._step():
            estimate = next(rounds, None)
        if estimate is None:
            return False
        self.try_formulas()
        upper = self.master.objective
        self.report(Round(upper, min(estimate, upper), min(self.schedule.value, upper)))
        return True

    def _learns_from_pruning(self, before: float) -> bool:
        if self.best is not None and not self._is_search_over:
            with self._step():
                return self.master.learns_from_pruning(self.best, before)
        return False

    def _is_broken_by_new_atoms(self, fit: Incumbent) -> bool:
        """Give the bounds their turns, until one finds atoms with which search can go on."""
        # Pruning may have spent its grace out of the time that was kept for them.
        has_been_late = self._is_search_over and self.kept_for_bounds > 0
        with self.clock.child(self.clock.remaining + (self._grace if has_been_late else 0.0)):
            return any(map(self._goes_on_with, self._attempts(fit)))
        return False

    def _attempts(self, fit: Incumbent) -> Iterator[Neurons]:
        """The turns of the bounds, with the atoms that break any of them."""
        yield from self.schedule.try_to_close(fit)
        if not self.is_proven:
            self.try_formulas()
        if not self.is_proven:
            yield from self.schedule.try_to_narrow(fit)

    def _goes_on_with(self, violators: Neurons) -> bool:
        if not (self.is_proven or self._is_search_over):
            with self._step():
                return self.master.learns_from_proof(violators)
        return False
