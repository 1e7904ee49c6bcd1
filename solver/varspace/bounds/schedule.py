"""A dual with its proven height, and the search for the best one among the provers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.threads import all_cores
from varspace.common.tolerances import FINEST
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.bounds.catalogue import PROVERS, provers_for
from varspace.bounds.base import Prover

NO_METHOD = "none"
METHODS = {NO_METHOD: "no argument beyond 0"} | {p.method: p.description for p in PROVERS}

BUDGETS = {"none": 0.0, "auto": 15.0, "full": math.inf}
"""By `proof` option, the cost past which a prover is not tried. What provers report as spent comes
off it, so that it holds for a whole solve."""

# Without a budget, an elastic prover plans for this share of the time left, or else for so long.
_PLANNED_TIME, LONGEST_PLAN = 0.9, 3000.0
_TELLING_WORK = 0.5  # seconds, after which the speed of proofs is known
_USUAL_PROOFS = 20  # well above the number that fail before one stands

# H is stored this much higher, so that another machine's rounding proves it again.
_ROOM_FOR_A_SEARCH, _ROOM_FOR_A_FORMULA = 10 * FINEST, FINEST / 100


@dataclass(frozen=True)
class Certificate:
    """h_L(dual) ≤ height, by the named method."""

    method: str
    dual: Array
    height: float

    @staticmethod
    def trivial(problem: Problem) -> "Certificate":
        return Certificate(NO_METHOD, np.zeros(len(problem.y)), 0.0)

    def prover(self, problem: Problem) -> Prover | None:
        """The one that could have made it."""
        provers = provers_for(problem)
        return next((p for p in provers if self.method in (p.method, *p.former_methods)), None)


def _goal(prover: Prover, dual: Array, wanted: float) -> float:
    return prover.height_for(dual, wanted) / (1 + 2 * _ROOM_FOR_A_SEARCH)


class BestBound:
    """The highest lower bound proven so far, with its certificate.

    `summits` is about how many atoms reach the height of the duals to come.
    """

    def __init__(self, problem: Problem, budget: float, summits: int, clock: Clock) -> None:
        self._problem, self._summits, self._clock = problem, summits, clock
        self.budget, self.spent = budget, 0.0
        self._provers = provers_for(problem)
        # Threads would make the atoms that a proof finds differ from run to run.
        self._cores = all_cores() if budget == math.inf else 1
        for prover in self._provers:
            prover.cores = self._cores
        self.certificate, self.value = Certificate.trivial(problem), 0.0

    @property
    def is_elastic(self) -> bool:
        return any(prover.is_elastic for prover in self._provers)

    @property
    def elastic_budget(self) -> float:
        """Always finite, since an elastic prover must know what it has to plan with."""
        if self.budget < math.inf:
            return max(self.budget - self.spent, 0.0)
        speed, seconds = float(self._cores), self._clock.seconds_by_stage.get("proof", 0.0)
        if self.spent > _TELLING_WORK and seconds:  # the machine may be slow, or shared
            speed = min(speed, self.spent / seconds)
        return float(np.clip(_PLANNED_TIME * self._clock.remaining * speed, 0, LONGEST_PLAN))

    def _left_for(self, prover: Prover) -> float:
        return self.elastic_budget if prover.is_elastic else max(self.budget - self.spent, 0.0)

    def least_cost(self, dual: Array) -> float:
        """Of a proof that can reach the height of this dual."""
        costs = (prover.cost(dual, self._summits) for prover in self._provers if prover.is_tight)
        return min(costs, default=math.inf)

    def affordable(self, dual: Array, budget: float | None = None) -> list[Prover]:
        """The provers within this budget, or else within what is left of the solve's own."""
        costs = ((p, p.cost(dual, self._summits)) for p in self._provers if dual.any())
        return [
            prover
            for prover, cost in costs
            if cost <= (self._left_for(prover) if budget is None else budget) and cost < math.inf
        ]

    def is_quick(self, dual: Array) -> bool:
        """Whether a proof may stand in for a harder search: one that draws on the budget must
        leave enough for the proofs after it."""
        return any(
            prover.is_quick
            and prover.cost(dual, self._summits) * (_USUAL_PROOFS if prover.is_elastic else 1)
            <= self._left_for(prover)
            for prover in self.affordable(dual)
        )

    def try_formulas(self, duals: Iterable[Array]) -> None:
        """Try the provers that need no search and no time."""
        with self._clock.stage("proof"):
            for dual in duals:
                for prover in self._provers:
                    if not prover.searches:
                        self._try(prover, dual, 0.0, 0.0)

    def prove(self, dual: Array, wanted: float, least_goal: float) -> Neurons | None:
        """Try to reach the bound `wanted`. Returns the atoms that stand in the way, if any."""
        with self._clock.stage("proof"):
            for prover in self.affordable(dual):
                if self.value >= wanted:
                    break
                violators = self._try(prover, dual, wanted, least_goal)
                if violators is not None and len(violators):
                    return violators
        return None

    def prove_loosely(self, dual: Array, wanted: float, rival: float) -> bool:
        """Spend what is left on as much of `wanted` as it buys, if that should beat `rival`."""
        with self._clock.stage("proof"):
            for prover in self._provers:
                if not (prover.is_elastic and (repaired := prover.repaired(dual)).any()):
                    continue
                if not (goal := _goal(prover, repaired, wanted)) > 0:
                    continue
                highest = prover.height_for(repaired, rival) if rival > 0 else math.inf
                expected = prover.forecast(
                    repaired, goal, highest, self._clock, self.elastic_budget
                )
                self.spent += expected.spent
                if expected.bound < highest:
                    self._try(prover, dual, wanted, 0.0)
                    return True
        return False

    def _try(self, prover: Prover, dual: Array, wanted: float, goal: float) -> Neurons | None:
        if not (dual := prover.repaired(dual)).any():
            return None
        room = _ROOM_FOR_A_SEARCH if prover.searches else _ROOM_FOR_A_FORMULA
        if prover.searches:
            goal = max(_goal(prover, dual, wanted), goal)
        height = prover.prove(dual, goal, self._clock, self._left_for(prover))
        self.spent += height.spent
        self._offer(prover, Certificate(prover.method, dual, height.bound * (1 + room)))
        return height.violators

    def adopt(self, certificate: Certificate) -> None:
        """Consider a height that has been proven elsewhere, for the same atoms. A formula is
        evaluated anew, as `verify` would, since it can depend on rows where p is 0."""
        if (prover := certificate.prover(self._problem)) is None:
            return
        if not prover.searches:
            height = prover.prove(certificate.dual, 0.0, self._clock).bound
            certificate = replace(certificate, height=height * (1 + _ROOM_FOR_A_FORMULA))
        self._offer(prover, certificate)

    def _offer(self, prover: Prover, certificate: Certificate) -> None:
        if certificate.height < math.inf:
            bound = prover.lower_bound(certificate.dual, certificate.height)
            if self.value < bound < math.inf:
                self.certificate, self.value = certificate, bound
