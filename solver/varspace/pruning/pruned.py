"""A finished network with its figures, recomputed from the network itself."""

import math
from dataclasses import dataclass

from varspace.common.tolerances import SAME_OBJECTIVE
from varspace.model.network import Network
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Pruned:
    network: Network
    objective: float
    violation: float
    fits: bool
    unmerged_widths: tuple[int, ...]

    @staticmethod
    def of(problem: Problem, network: Network, unmerged_widths: tuple[int, ...]) -> "Pruned":
        fitted = network(problem.X)
        objective = problem.loss.objective(problem.y, fitted, network.norm)
        violation = problem.loss.violation(problem.y, fitted)
        fits = violation <= problem.slack and math.isfinite(objective)
        return Pruned(network, objective, violation, fits, unmerged_widths)

    def beats(self, other: "Pruned | None") -> bool:
        """It fits, and is lower, or as low up to rounding and no wider."""
        if other is None or not other.fits:
            return True
        if abs(self.objective - other.objective) <= SAME_OBJECTIVE * other.objective:
            return self.fits and sum(self.network.widths) <= sum(other.network.widths)
        return self.fits and self.objective < other.objective
