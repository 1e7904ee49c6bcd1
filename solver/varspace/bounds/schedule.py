"""The one schedule: which bound has the next turn, and with how much of the budget.

First come the formulas, and the proofs that should close the gap within the budget. If it stays
open, each other bound that looks promising has one turn, the cheapest first.

A full proof begins just as the default one does. Then it goes through the list again with a larger
budget, and again. So more effort never gives less, whenever it is stopped.
"""

import math
from collections.abc import Iterable, Iterator

from varspace.bounds.base import (
    Bound,
    Certificate,
    Incumbent,
    Progress,
    Prover,
    Subsolver,
    Task,
    prover_of,
)
from varspace.bounds.catalogue import bounds_for
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.threads import all_cores
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

DEFAULT_BUDGET = 15.0
_GROWTH = 8  # of the budget, from each pass of a full proof to the next
BUDGETS = {
    "none": (0.0,),
    "auto": (DEFAULT_BUDGET,),
    "full": tuple(DEFAULT_BUDGET * _GROWTH**number for number in range(4)),
}
"""By `proof` option, the nominal seconds of each pass."""

# A tree's result depends on how many shares it is dealt into, but not on the threads that work on
# them. So the first pass is the same on every machine.
_DEFAULT_SHARES = 2
_LEAST_SHARE = 0.1  # of the budget, which a promising bound gets even if the others have spent it
_PLANNED_TIME = 0.9  # of the time left, for the last pass
_TELLING_WORK = 0.5  # seconds, after which the speed of proofs is known
_USUAL_PROOFS = 20  # well above the number that fail before one stands
# What search must leave of the time limit: this share, and at most these seconds.
_KEPT_SHARE = 0.15
_MOST_KEPT = 10.0


class Schedule:
    """It holds the highest lower bound proven so far, with its certificate.

    Without a `solve` for smaller problems, it tries only formulas and proofs that close the gap.
    Unless it `wants_a_bound`, it tries only the latter, which can end a search.
    """

    def __init__(
        self,
        problem: Problem,
        budgets: tuple[float, ...],
        clock: Clock,
        solve: Subsolver | None = None,
        wants_a_bound: bool = True,
    ) -> None:
        self._clock = clock
        self._solve = solve
        self._bounds = bounds_for(problem)
        self._provers = [bound for bound in self._bounds if isinstance(bound, Prover)]
        if not wants_a_bound:
            self._provers = [prover for prover in self._provers if prover.is_tight]
            self._bounds = [*self._provers]
        self._cores = all_cores()

        self._budget, *self._later_budgets = budgets
        self._left = self._budget
        self._has_had_a_turn: set[Bound] = set()
        self.spent = 0.0
        self.certificate = Certificate.trivial(problem)
        self.value = 0.0

    @property
    def large_kernels(self) -> list[str]:
        """Those that its proofs are likely to need."""
        provers = self._provers if self._budget else []
        return [name for prover in provers for name in prover.large_kernels]

    def seconds_to_keep(self, time_limit: float) -> float:
        """From search, which may well use up the time and leave only the formulas."""
        has_more = self._solve is not None and any(prover.searches for prover in self._provers)
        return min(_KEPT_SHARE * time_limit, _MOST_KEPT) if has_more and self._budget else 0.0

    def can_close(self, dual: Array, active_atoms: int) -> bool:
        """Whether this pass affords a proof that reaches the dual's height."""
        return self._can_close(dual, active_atoms, self._budget)

    def is_quick(self, dual: Array, active_atoms: int) -> bool:
        """Whether a proof may stand in for a harder search. One that draws on the budget must
        leave enough for the proofs after it."""
        return any(
            prover.is_quick
            and (not prover.trades_height or _is_small(prover.cost(dual, active_atoms), self._left))
            for prover in self._affordable(dual, active_atoms, self._left)
        )

    def try_formulas(self, duals: Iterable[Array]) -> None:
        """The provers that need no search and no time. Making a dual may take some."""
        formulas = [prover for prover in self._provers if not prover.searches]
        if not formulas:
            return
        with self._clock.stage("proof"), self._clock.child():
            for dual in duals:
                for prover in formulas:
                    if (repaired := prover.repaired(dual)).any():
                        self._record(prover.certified(repaired, 0.0, self._clock, 0.0))

    def try_to_close(self, fit: Incumbent) -> Iterator[Neurons]:
        """Yields the atoms that break a proof. If the caller asks for more, the next bound has
        its turn."""
        for prover in self._affordable(fit.dual, fit.active_atoms, self._left):
            if self.value < fit.wanted:
                yield from self._turn(prover, self._task(fit, self._left))

    def try_to_narrow(self, fit: Incumbent) -> Iterator[Neurons]:
        """As `try_to_close`, for the bounds that are not expected to."""
        for bound in self._bounds:
            task = self._task(fit, max(self._left, _LEAST_SHARE * self._budget))
            if self._is_due(bound, task):
                yield from self._turn(bound, task)
                self._has_had_a_turn.add(bound)

    def begin_next_pass(self, fit: Incumbent) -> bool:
        """Returns whether some bound can do more with a larger budget, in the time that is left."""
        while self._later_budgets:
            before = self._budget
            self._budget = self._later_budgets.pop(0)
            if (capacity := self._capacity()) < _GROWTH * self._budget:
                self._budget = capacity
                self._later_budgets.clear()
            if self._budget <= before:
                return False
            self._left = self._budget
            self._has_had_a_turn.clear()
            could_close = self._can_close(fit.dual, fit.active_atoms, before)
            has_new_proof = self.can_close(fit.dual, fit.active_atoms) and not could_close
            task = self._task(fit, self._budget)
            if has_new_proof or any(self._is_due(bound, task) for bound in self._bounds):
                return True
        return False

    def _capacity(self) -> float:
        """The nominal seconds that fit into the time left."""
        speed = float(self._cores)
        seconds = self._clock.seconds_by_stage.get("proof", 0.0)
        if self.spent > _TELLING_WORK and seconds:  # the machine may be slow, or shared
            speed *= min(self.spent / seconds, 1.0)
        return _PLANNED_TIME * self._clock.remaining * speed

    def _affordable(self, dual: Array, active_atoms: int, budget: float) -> list[Prover]:
        """The formulas, and the tight provers within the budget."""
        if not dual.any():
            return []
        return [
            prover
            for prover in self._provers
            if not prover.searches
            or (prover.is_tight and prover.cost(dual, active_atoms) <= budget)
        ]

    def _can_close(self, dual: Array, active_atoms: int, budget: float) -> bool:
        return any(prover.is_tight for prover in self._affordable(dual, active_atoms, budget))

    def _is_due(self, bound: Bound, task: Task) -> bool:
        if self._solve is None or not self._budget or bound in self._has_had_a_turn:
            return False
        return self.value < task.fit.wanted and bound.is_promising(task)

    def _task(self, fit: Incumbent, budget: float) -> Task:
        is_full = self._budget > DEFAULT_BUDGET
        return Task(fit, self.value, budget, is_full, self._clock, self._provers, self._solve)

    def _turn(self, bound: Bound, task: Task) -> Iterator[Neurons]:
        bound.cores = self._cores if task.is_full else _DEFAULT_SHARES
        violators = None
        with self._clock.stage("proof"), self._clock.child():
            for progress in bound.attempt(task):
                self._record(progress)
                violators = progress.violators
        if violators is not None and len(violators):
            yield violators

    def _record(self, progress: Progress) -> None:
        self.spent += progress.spent
        self._left = max(self._left - progress.spent, 0.0)
        certificate = progress.certificate
        if certificate is None or not certificate.height < math.inf:
            return
        if (prover := prover_of(certificate, self._provers)) is None:
            return
        value = prover.lower_bound(certificate.dual, certificate.height)
        if self.value < value < math.inf:
            self.certificate = certificate
            self.value = value


def _is_small(cost: float, budget: float) -> bool:
    return _USUAL_PROOFS * cost <= budget
