"""A dual with its proven height, and the search for the best one among the provers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import PROVERS, provers_for
from varspace.provers.base import Prover

NO_METHOD = "none"
METHODS = {NO_METHOD: "no argument beyond 0"} | {p.method: p.description for p in PROVERS}

BUDGETS = {"none": 0.0, "auto": 15.0, "full": math.inf}
"""By `proof` option, the cost past which a prover is not tried."""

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
        return next((p for p in provers_for(problem) if p.method == self.method), None)


class BestBound:
    """The highest lower bound proven so far, with its certificate.

    `summits` is about how many atoms reach the height of the duals to come.
    """

    def __init__(self, problem: Problem, budget: float, summits: int, clock: Clock) -> None:
        self._problem, self._budget, self._summits, self._clock = problem, budget, summits, clock
        self._provers = provers_for(problem)
        self.certificate, self.value = Certificate.trivial(problem), 0.0

    def affordable(self, dual: Array, budget: float | None = None) -> list[Prover]:
        """The provers within this budget, or else within the solve's own."""
        budget = self._budget if budget is None else budget
        costs = ((p, p.cost(dual, self._summits)) for p in self._provers if dual.any())
        return [prover for prover, cost in costs if cost <= budget and cost < math.inf]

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

    def _try(self, prover: Prover, dual: Array, wanted: float, goal: float) -> Neurons | None:
        if not (dual := prover.repaired(dual)).any():
            return None
        room = _ROOM_FOR_A_SEARCH if prover.searches else _ROOM_FOR_A_FORMULA
        if prover.searches:
            goal = max(prover.height_for(dual, wanted) / (1 + 2 * room), goal)
        height = prover.prove(dual, goal, self._clock, self._budget)
        self._offer(prover, Certificate(prover.method, dual, height.bound * (1 + room)))
        return height.violators

    def adopt(self, certificate: Certificate) -> None:
        """Consider a height that has been proven elsewhere, for the same atoms."""
        if (prover := certificate.prover(self._problem)) is not None:
            self._offer(prover, certificate)

    def _offer(self, prover: Prover, certificate: Certificate) -> None:
        if certificate.height < math.inf:
            bound = prover.lower_bound(certificate.dual, certificate.height)
            if self.value < bound < math.inf:
                self.certificate, self.value = certificate, bound
