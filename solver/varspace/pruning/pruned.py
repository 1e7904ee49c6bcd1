"""A finished network with its figures, recomputed from the network itself."""

import math
from dataclasses import dataclass, field, replace

from varspace.common.checks import Array
from varspace.common.tolerances import NEGLIGIBLE_REPAIR, SAME_OBJECTIVE
from varspace.model.network.network import Network
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Pruned:
    network: Network
    objective: float
    violation: float
    fits: bool
    unmerged_widths: tuple[int, ...]
    fitted: Array = field(repr=False)
    repair_cost: float = 0.0  # of its violation, once a dual has priced that

    @staticmethod
    def of(problem: Problem, network: Network, unmerged_widths: tuple[int, ...]) -> "Pruned":
        fitted = problem.fitted(network)
        objective = problem.misfit.objective(fitted, network.norm)
        violation = problem.misfit.violation(fitted)
        fits = violation <= problem.feasibility_tolerance and math.isfinite(objective)
        return Pruned(network, objective, violation, fits, unmerged_widths, fitted)

    def priced_by(self, problem: Problem, dual: Array) -> "Pruned":
        return replace(self, repair_cost=problem.repair_cost(dual, self.fitted))

    def beats(self, other: "Pruned | None") -> bool:
        """It fits, and is lower, or as low up to rounding and no wider."""
        if other is None or not other.fits:
            return True
        if abs(self._rank - other._rank) <= SAME_OBJECTIVE * other._rank:
            return self.fits and sum(self.network.widths) <= sum(other.network.widths)
        return self.fits and self._rank < other._rank

    @property
    def _rank(self) -> float:
        """A residual saves as much norm as its repair costs, so counting that once leaves a tie.
        A cost that is negligible beside the default `tol` decides nothing."""
        excess = max(self.repair_cost - NEGLIGIBLE_REPAIR * self.objective, 0.0)
        return self.objective + 2 * excess
