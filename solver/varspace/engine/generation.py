"""Column generation: solve the master, price, add atoms; then prune and prove."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varspace.atoms.base import Search
from varspace.atoms.deep import DeepSearch
from varspace.atoms.first_layer import FirstLayerSearch
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.engine.columns import Columns
from varspace.master.programme import Answer, Master, OutOfReach
from varspace.model import losses
from varspace.model.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.provers import certificate as proofs
from varspace.provers.certificate import Certificate
from varspace.pruning.pruner import Pruner
from varspace.results.outcome import Round

Observer = Callable[[Round], None]

_TIGHTEST = 1e-10
_FOR_PRUNING = 1e-7  # a looser answer spreads weight over atoms that the optimum leaves out
_MOST_PROOFS = 30


@dataclass(frozen=True)
class _Incumbent:
    neurons: Neurons
    answer: Answer


def search_for(problem: Problem, seed: int, clock: Clock) -> Search:
    search: Search = FirstLayerSearch(problem, np.random.default_rng(seed), clock)
    for _ in range(problem.depth - 2):
        search = DeepSearch(search)
    return search


class Generation:
    """One problem's loop. Its best network and certificate survive a stop at any moment."""

    def __init__(
        self, problem: Problem, settings: Settings, clock: Clock, observer: Observer | None = None
    ) -> None:
        self.problem, self._settings, self.clock, self._observer = (
            problem,
            settings,
            clock,
            observer,
        )
        self._master = Master(problem, settings.backend, clock)
        self._columns = Columns(problem, Neurons.none(problem.d, problem.depth))
        self._search: Search | None = None
        self._unpruned: _Incumbent | None = None
        self._upper = math.inf
        self.best: Pruner | None = None
        self.dual = np.zeros(len(problem.y))
        self.certificate = Certificate.trivial(problem)
        self.lower_bound = 0.0
        self.history: list[Round] = []

    @property
    def search(self) -> Search:
        self._search = self._search or search_for(self.problem, self._settings.seed, self.clock)
        return self._search

    def add(self, atoms: Neurons) -> None:
        self.clock.check_before(atoms.rows[-1].size / 1e7)
        self._columns.add(atoms)

    def solve_master(self, accuracy: float) -> Answer:
        """While the atoms cannot fit the data, price against what they miss."""
        started, failures = self.clock.elapsed, 0
        while True:
            try:
                answer = self._master.solve(self._columns.values, accuracy)
                break
            except OutOfReach as failure:
                failures += 1
                if not self._settings.refine or failures > 12:
                    raise
                self._reach_towards(failure.direction)
        if (seconds := self.clock.elapsed - started) > 0.5:
            self.clock.reserved = min(1.3 * seconds, self._settings.time_limit / 3)
        if answer.objective < self._upper * (1 + accuracy):
            self._unpruned = _Incumbent(self._columns.neurons, answer)
            self._upper, self.dual = min(answer.objective, self._upper), answer.dual
        return answer

    def _reach_towards(self, direction: Array) -> None:
        search, none = self.search, Neurons.none(self.problem.d, self.problem.depth)
        rows = np.resize(np.argsort(-np.abs(direction)), 2 * len(direction) + 50)
        samples = search.sample(rows)
        height = float(np.abs(direction @ search.values(samples)).max())
        dual = direction / (height or 1.0)
        found = union(samples, search.price(dual, none, 1e-3))
        self._columns.add(self._columns.best_of(found, dual, 0.0)[0])

    def run(self, rounds: float = math.inf) -> None:
        """Until the gap is proven closed, search finds nothing better, or `rounds` are spent."""
        tol, accuracy, attempts = self._settings.tol, 3e-2, 0
        tightest = max(min(tol / 100, 1e-8), _TIGHTEST) if tol < 1e-5 else tol / 100
        goal, record, idle = max(tol / 5, 3 * _TIGHTEST), (math.inf, math.inf), 0
        while len(self.history) < rounds:
            answer = self.solve_master(accuracy)
            if not self.history:
                self.offer(proofs.cheap_certificate(self.problem, []))
            found, height = self._price(answer, accuracy, effort=1)
            gap = self._gap(answer, height)
            if gap <= goal and not self._has_quick_proof(answer.dual):
                found, height = self._price(answer, accuracy, effort=4)
                gap = self._gap(answer, height)
            self._log(answer.objective * (1 - gap))
            progressed = answer.objective < record[0] * (1 - goal) or gap < record[1] / 2
            record, idle = ((answer.objective, gap), 0) if progressed else (record, idle + 1)
            is_spent = not len(found) and accuracy <= tightest
            if gap <= goal or is_spent or (idle and idle >= self._patience(answer.dual)):
                attempts += 1
                if accuracy > _FOR_PRUNING:
                    self.solve_master(_FOR_PRUNING)
                repairs = self._conclude(answer, height, goal)
                if repairs is None or attempts >= _MOST_PROOFS:
                    return
                found, record, idle = union(found, repairs), (math.inf, math.inf), 0
                accuracy = tightest
            if idle > 1:
                self._columns.make_room()
            self._columns.drop_idle(answer.weights, answer.dual, accuracy)
            self._columns.add(found)
            accuracy = max(min(accuracy, (height - 1) / 50), tightest)

    def _price(self, answer: Answer, accuracy: float, effort: int) -> tuple[Neurons, float]:
        columns = self._columns
        active = columns.neurons.take(columns.active(answer.weights))
        found = self.search.price(answer.dual, active, max(accuracy / 10, _TIGHTEST), effort)
        known = float(np.abs(answer.dual @ columns.values).max())
        found, height = columns.best_of(found, answer.dual, known * (1 + _TIGHTEST))
        return found, max(height, known)

    def _gap(self, answer: Answer, height: float) -> float:
        """What the gap would be if search had found the highest atom."""
        dual = proofs.admissible(self.problem, answer.dual)
        return (
            1
            - losses.dual_value(self.problem.loss, self.problem.y, dual, height) / answer.objective
        )

    def _log(self, estimate: float) -> None:
        entry = Round(self._upper, min(estimate, self._upper), min(self.lower_bound, self._upper))
        self.history.append(entry)
        if self._observer:
            self._observer(entry)

    def _patience(self, dual: Array) -> int:
        """Rounds without progress after which the search counts as converged. A proof needs the
        dual to settle as well, and a deep search needs its inner layers to."""
        is_provable = proofs.full_method(self.problem, dual, "auto") is not None
        return 12 if is_provable or self.problem.depth > 2 else 5

    def _has_quick_proof(self, dual: Array) -> bool:
        """Whether a proof finds missed atoms about as cheaply as a harder search would."""
        problem = self.problem
        is_quick = problem.depth == 2 and (problem.d == 1 or problem.sigma.degree == 1)
        return is_quick and proofs.full_method(problem, dual, self._settings.proof) is not None

    def _conclude(self, answer: Answer, height: float, goal: float) -> Neurons | None:
        """Prune and try to prove. Returns the atoms with which to go on, if any."""
        self.prune()
        assert self.best is not None
        dual, fit = answer.dual, self.best.fit
        if self._gap(answer, height) > goal and fit.objective < answer.objective * (1 - goal):
            return fit.neurons  # search had stalled, and Newton steps have got further
        repairs = self.prove(dual, height)
        if repairs is None or not len(repairs):
            return None
        repairs = self._columns.best_of(repairs, dual, 0.0)[0]
        signs = np.sign(dual @ self.search.values(repairs))[:, None]
        climbed = self.search.climb(signs * dual, repairs, _TIGHTEST)
        return self._columns.best_of(union(repairs, climbed), dual, 1.0)[0]

    def prune(self) -> None:
        """Turn the master's latest answer into a network, and keep it if it is the best."""
        if (incumbent := self._unpruned) is None:
            return
        answer, slack = incumbent.answer, self.problem.slack
        pruner = Pruner(self.problem, incumbent.neurons, answer.weights, answer.dual, self.clock)
        rival = self.best if self.best and self.best.fit.violation <= slack else None
        if rival is None:
            self.best, self._unpruned = pruner, None
        if self._settings.refine:
            pruner.simplify()
        if rival is None or (pruner.fit.violation <= slack and pruner.beats(rival)):
            self.best = pruner
        self._unpruned = None

    def prove(self, dual: Array, height: float) -> Neurons | None:
        """Try to close the gap with this dual. Returns the atoms above the goal, if it fails."""
        problem, settings = self.problem, self._settings
        assert self.best is not None
        dual, wanted = (
            proofs.admissible(problem, dual),
            self.best.fit.objective * (1 - 0.95 * settings.tol),
        )
        self.offer(proofs.cheap_certificate(problem, [dual]))
        method = proofs.full_method(problem, dual, settings.proof)
        if method is None or self.lower_bound >= wanted:
            return None
        goal = max(proofs.height_needed(problem, dual, wanted), height * (1 + settings.tol / 10))
        certificate, violators = proofs.prove(
            problem, method, dual, goal, self.clock, settings.proof
        )
        self.offer(certificate)
        if self.lower_bound >= self.best.fit.objective * (1 - settings.tol):
            return None
        self.clock.check()
        return violators

    def offer(self, certificate: Certificate) -> None:
        bound = proofs.lower_bound(self.problem, certificate)
        if self.lower_bound < bound < math.inf:
            self.certificate, self.lower_bound = certificate, bound
