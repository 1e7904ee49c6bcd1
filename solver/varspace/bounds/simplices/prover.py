"""The exact bound for several outputs, with a kinked σ at depth 2 and few inputs."""

from varspace.bounds.base import Height, Witness, merged_rows
from varspace.bounds.line.knots import Knots
from varspace.bounds.rounding import of_order_one
from varspace.bounds.simplices.cover import SimplexCover
from varspace.bounds.simplices.tree import SimplexTree, witness_of
from varspace.bounds.tree import TreeProver
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import heights
from varspace.model.problem import Problem

_MOST_INPUTS = 5  # each further one multiplies the work by more than ten


def _seconds(points: int, d: int) -> float:
    """For a minimiser's dual. The numbers are fitted to random data."""
    return 0.015 * (points / 10) ** (1.2 + 0.3 * d) * 14.0 ** (d - 2)


class Simplices(TreeProver[SimplexTree]):
    method = "simplices"
    description = "branch and bound over simplices of weights"
    takes_several_outputs = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._hardness = 1.0  # the last proof's work, over what was expected
        self._hull_is_higher = False  # than W×B, which may be a sphere or lack 0

    @staticmethod
    def applies(problem: Problem) -> bool:
        is_shallow_kinked = problem.sigma.degree == 1 and problem.depth == 2
        is_small = problem.d <= _MOST_INPUTS and not Knots.applies(problem)
        return problem.has_several_outputs and is_shallow_kinked and is_small

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return not self._hull_is_higher

    @property
    def is_quick(self) -> bool:
        return False

    def cost(self, dual: Array, active_atoms: int) -> float:
        return self._hardness * self._expected(dual)

    def _expected(self, dual: Array) -> float:
        points = max(len(merged_rows(self.problem, dual)[1]), 1)
        return _seconds(points, self.problem.d + self.problem.parameters.has_bias - 1)

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        dual, height = of_order_one(dual, height)
        return witness_of(SimplexCover(self.problem, dual), height, clock)

    def _plant(self, dual: Array, goal: float) -> SimplexTree:
        return SimplexTree(SimplexCover(self.problem, dual), goal)

    def _search(self, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
        tree = self._plant(dual, goal)
        self._under_way = tree
        tree.run(budget, clock)
        self._hardness = tree.spent / self._expected(dual)

        problem = self.problem
        found = Neurons.shallow(tree.violators)
        if len(found) and not problem.parameters.is_convex_with_zero:
            found = found.take(heights(found.values(problem.sigma, problem.design), dual) > goal)
            self._hull_is_higher = not len(found)
        return Height(tree.height, found, tree.spent)
