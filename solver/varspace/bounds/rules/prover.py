"""The prover by decision rules. Alone it closes the gap at depth 3 with one cluster; and it
rechecks the smaller clusters that the search for rules has saved."""

import math

from varspace.bounds.base import Certificate, Height, Prover, Witness, first_rows
from varspace.bounds.rules import one_cluster
from varspace.bounds.rules.evidence import RuleSet
from varspace.bounds.rules.tree import MOST_INPUTS
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.model.problem import Problem

_DEPTHS = range(3, 7)  # each further layer makes at least four times as many rules


class Rules(Prover):
    method = "rules"
    description = "decision rules for the patterns of active rows"
    former_methods = ("patterns",)

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1 and problem.depth in _DEPTHS and problem.d <= MOST_INPUTS

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return one_cluster.applies(self.problem)

    @property
    def is_quick(self) -> bool:
        return False

    def cost(self, dual: Array, active_atoms: int) -> float:
        return one_cluster.cost(self.problem, dual)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        if not self.is_tight:
            return Height(math.inf)
        return one_cluster.prove(self.problem, dual, goal, clock)[0]

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        rows = first_rows(self.problem, dual)
        if not len(rows):
            return {"rows": rows}
        if not self.is_tight:
            raise ValueError("the rules are missing")
        found, polytope = one_cluster.prove(self.problem, dual, height, clock)
        if found.violators is not None and len(found.violators):
            raise NumericalError(f"the rules cannot prove the height {height!r}")
        sides = one_cluster.rules(self.problem, dual, polytope, clock)
        return RuleSet(self.problem, dual, rows, sides, polytope).witness(height, clock)

    def recheck(self, certificate: Certificate, clock: Clock) -> float:
        """The rules of one cluster are too many to save, so a certificate has none of them."""
        if not certificate.evidence:
            return super().recheck(certificate, clock)
        try:
            return self._read(certificate).height(certificate.height, clock)
        except ValueError:
            return math.inf

    def witness_of(self, certificate: Certificate, clock: Clock) -> Witness:
        if not certificate.evidence:
            return super().witness_of(certificate, clock)
        return self._read(certificate).witness(certificate.height, clock)

    def _read(self, certificate: Certificate) -> RuleSet:
        return RuleSet.read(self.problem, certificate.dual, certificate.evidence)
