"""The one loop: master ⇄ pricing, then pruning, then proof; and again if the proof finds atoms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from varspace.pricing.base import AtomSet
from varspace.pricing.masters import Answer, Master
from varspace.common.settings import Settings
from varspace.common.tolerances import FINEST, FIT, SAME_OBJECTIVE
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons, union
from varspace.bounds.schedule import BUDGETS, LONGEST_PLAN, BestBound
from varspace.bounds.rounding import of_order_one
from varspace.pruning.basic import basic_weights
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import Round

Observer = Callable[[Round], None]

# How `tol` is spent, in shares of it.
_SEARCH_GAP = 0.2  # search ends at this gap
PROOF_GAP = 0.95  # a proof aims for this one
_LEAST_ROOM = 0.1  # and leaves at least this above the highest atom
_MASTER_ACCURACY = 0.01

_COARSEST_GAP = 1e-3  # at which a search ends that no proof can follow
_SWING, _INERTIA = 4, 0.85  # a gap this many times the last; and the last dual's share of a blend
_LOOSEST = 3e-2  # the master's first accuracy: a central dual prices far better than a vertex
_ACCURACY_PER_EXCESS = 0.03  # later ones follow the excess of the highest atom over 1
_PRICING_ACCURACY = 0.1  # of the master's
_FOR_PRUNING = 10 * FIT  # a looser answer spreads weight over atoms that the optimum leaves out
_EXACT_TOL = 1e-5  # for a smaller `tol`, the master goes all the way to the tolerance of a fit
_HARD_SEARCH = 4  # times the usual starts, before search may claim to find nothing
_PATIENCE_BEFORE_PROOF = 12  # rounds without progress: a proof needs the dual to settle as well
_MOST_PROOFS = 30
# Pruning takes about as long as a master, so time is kept back for it once that is noticeable.
_SLOW_MASTER, _PRUNING_PER_MASTER, _MOST_RESERVED = 0.25, 1.3, 1 / 2


@dataclass(frozen=True)
class _Priced:
    """An answer, the better atoms found for it, and the height and bound that they suggest."""

    answer: Answer
    atoms: Neurons
    height: float
    estimate: float

    @property
    def gap(self) -> float:
        return 1 - self.estimate / self.answer.objective if self.answer.objective else 0.0


class Driver:
    """Its best network and bound survive a stop at any moment."""

    def __init__(
        self, atoms: AtomSet, master: Master, settings: Settings, observer: Observer | None = None
    ) -> None:
        self.atoms, self.master, self.problem, self.clock = (
            atoms,
            master,
            master.problem,
            atoms.clock,
        )
        self._settings, self._observer, tol = settings, observer, settings.tol
        self._goal = max(_SEARCH_GAP * tol, 3 * FINEST)
        self._tightest = max(min(_MASTER_ACCURACY * tol, FIT if tol < _EXACT_TOL else 1.0), FINEST)
        self._unpruned: Answer | None = None
        self._upper = math.inf
        self.best: Pruned | None = None
        self.bound = BestBound(self.problem, BUDGETS[settings.proof], master.summits, self.clock)
        self.dual = np.zeros(len(self.problem.y))
        self.history: list[Round] = []

    def run(self, rounds: float = math.inf) -> None:
        """Until the gap is proven closed, nothing better is found, or `rounds` are spent."""
        while True:
            try:
                self._search_and_prove(rounds)
            except (OutOfReach, SolverFailure):
                if not self.master.leave_out_the_largest():
                    raise
            else:
                fits = self.best is None or self.best.fits
                if fits or not self.master.leave_out_the_largest():
                    return
            self._upper = math.inf

    def _search_and_prove(self, rounds: float) -> None:
        accuracy = _LOOSEST
        for _ in range(_MOST_PROOFS):
            if (priced := self._converge(accuracy, rounds)) is None:
                return
            if (atoms := self._conclude(priced)) is None:
                return
            accuracy = self._tightest
            self._exchange(priced.answer, union(priced.atoms, atoms), is_stalled=False)

    def solve_master(self, accuracy: float) -> Answer:
        started = self.clock.elapsed
        with self.clock.stage("master"):
            answer = self.master.solve(accuracy)
        if (seconds := self.clock.elapsed - started) > _SLOW_MASTER:
            most = _MOST_RESERVED * self._settings.time_limit
            self.clock.reserved = min(_PRUNING_PER_MASTER * seconds, most)
        if answer.objective < self._upper * (1 + accuracy):
            self._unpruned, self.dual = answer, answer.dual
            self._upper = min(answer.objective, self._upper)
        return answer

    def _converge(self, accuracy: float, rounds: float) -> _Priced | None:
        """Master and pricing in turn, until they agree or stall. None if the rounds run out."""
        if not self.master.is_priced:
            answer = self.solve_master(SAME_OBJECTIVE)
            return _Priced(
                answer, Neurons.none(self.problem.d, self.problem.depth), 1.0, answer.objective
            )
        record, idle = (math.inf, math.inf), 0
        last: _Priced | None = None
        while len(self.history) < rounds:
            answer = self.solve_master(accuracy)
            if not self.history:
                self.bound.try_formulas(self.master.other_duals())
            priced, goal = self._price(answer, accuracy, effort=1), self._goal_at(answer)
            height = priced.height
            if last is not None:
                priced = self._steadied(priced, last, accuracy)
            if priced.gap <= goal and not self.bound.is_quick(answer.dual):
                priced = self._price(priced.answer, accuracy, _HARD_SEARCH)
                height = priced.height
            last = priced
            self._log(priced.estimate)
            if answer.objective < record[0] * (1 - goal) or priced.gap < record[1] / 2:
                record, idle = (answer.objective, priced.gap), 0
            else:
                idle += 1
            is_spent = not len(priced.atoms) and accuracy <= self._tightest
            if priced.gap <= goal or is_spent or self._has_stalled(answer, idle):
                if accuracy > _FOR_PRUNING:
                    self.solve_master(_FOR_PRUNING)
                return priced
            self._exchange(answer, priced.atoms, is_stalled=idle > 1)
            accuracy = min(accuracy, _ACCURACY_PER_EXCESS * (height - 1))
            accuracy = max(accuracy, self._tightest)
        return None

    def _price(self, answer: Answer, accuracy: float, effort: int) -> _Priced:
        loss, y = self.problem.loss, self.problem.y
        with self.clock.stage("pricing"):
            accuracy = max(_PRICING_ACCURACY * accuracy, FINEST)
            atoms, height = self.master.price(answer, accuracy, effort)
            dual = loss.repaired(y, answer.dual, self.problem.free_basis)
            # The lower bound, if search had found the highest atom.
            scaled, scaled_height = of_order_one(dual, height)
            gain = float(scaled @ y)
            estimate = loss.dual_value(y, scaled, gain, scaled_height) if gain > 0 else 0.0
        return _Priced(answer, atoms, height, estimate)

    def _steadied(self, priced: _Priced, last: _Priced, accuracy: float) -> _Priced:
        """Where tiny weights decide the dual, it swings long after the objective has settled. Then
        the best is taken of the new dual, the last and their blend."""
        answer = priced.answer
        last = replace(last, answer=replace(answer, dual=last.answer.dual))
        if not 0 < _SWING * last.gap < priced.gap:
            return priced
        dual = _INERTIA * last.answer.dual / max(last.height, 1.0) + (1 - _INERTIA) * answer.dual
        blend = self._price(replace(answer, dual=dual), accuracy, effort=1)
        best = min(priced, last, blend, key=lambda each: each.gap)
        return replace(best, atoms=union(priced.atoms, blend.atoms))

    def _exchange(self, answer: Answer, atoms: Neurons, is_stalled: bool) -> None:
        with self.clock.stage("master"):
            self.master.exchange(answer, atoms, is_stalled)

    def _log(self, estimate: float) -> None:
        upper = self._upper
        self.report(Round(upper, min(estimate, upper), min(self.bound.value, upper)))

    def report(self, entry: Round) -> None:
        self.history.append(entry)
        if self._observer:
            self._observer(entry)

    def _has_stalled(self, answer: Answer, idle: int) -> bool:
        if not self.atoms.patience <= idle < _PATIENCE_BEFORE_PROOF:
            return idle >= self.atoms.patience
        return not self._can_prove(answer)

    def _can_prove(self, answer: Answer) -> bool:
        budget = min(BUDGETS[self._settings.proof], LONGEST_PLAN)
        return any(prover.is_tight for prover in self.bound.affordable(answer.dual, budget))

    def _goal_at(self, answer: Answer) -> float:
        """The gap at which search ends, and the least gain that counts as progress."""
        coarse = min(self._goal * self.atoms.coarseness, _COARSEST_GAP)
        return self._goal if coarse <= self._goal or self._can_prove(answer) else coarse

    def _conclude(self, priced: _Priced) -> Neurons | None:
        """Prune and try to prove. Returns the atoms with which to go on, if any."""
        answer, tol = priced.answer, self._settings.tol
        before = min(answer.objective, self.best.objective if self.best else math.inf)
        best = self.prune()
        assert best is not None
        if priced.gap > (goal := self._goal_at(answer)) and best.objective < before * (1 - goal):
            return neurons_of(best.network)  # search had stalled, and Newton steps got further
        wanted = best.objective * (1 - PROOF_GAP * tol) + best.repair_cost
        violators = self.bound.prove(answer.dual, wanted, priced.height * (1 + _LEAST_ROOM * tol))
        if self.is_proven:
            return None
        if not self.history:
            self.bound.try_formulas(self.master.other_duals())
        if any(prover.searches for prover in self.bound.affordable(answer.dual)):
            self.clock.check()  # the proof may have been cut short
        with self.clock.stage("pricing"):
            return None if violators is None else self.master.improved(answer.dual, violators)

    @property
    def is_proven(self) -> bool:
        """Whether the bound is within `tol` of the best network, its repair included."""
        if (best := self.best) is None or not best.fits:
            return False
        return self.bound.value >= best.objective * (1 - self._settings.tol) + best.repair_cost

    def offer(self, rival: Pruned) -> None:
        """Consider a network that was found elsewhere."""
        rival = rival.priced_by(self.problem, self.dual)
        if self.best is None or not self.best.beats(rival):
            self.best = rival

    def neurons_in_use(self) -> Neurons | None:
        """Those of the best answer so far, without the time that pruning takes."""
        if (answer := self._unpruned) is None:
            return None if self.best is None else neurons_of(self.best.network)
        atoms = self.atoms.values(answer.neurons)
        return answer.neurons.take(
            basic_weights(atoms, answer.weights, self.problem.free_basis) != 0
        )

    def prune(self) -> Pruned | None:
        """Turn the master's latest answer into a network, and return the best so far."""
        if self._unpruned is not None:
            rival = self.best and self.best.priced_by(self.problem, self.dual)
            with self.clock.stage("pruning"), self.clock.using_reserve():
                for pruned in self.master.prune(self._unpruned):
                    pruned = pruned.priced_by(self.problem, self.dual)
                    self.best = pruned if pruned.beats(rival) else rival
                    # Ctrl-C in a later step must not start the same work again.
                    self._unpruned = None if self.best is pruned else self._unpruned
            self._unpruned = None
        return self.best
