"""The exact bound for several outputs, with a kinked σ at depth 2 and few inputs."""

from varspace.bounds.base import Height, Task, Witness, merged_rows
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
_FIRST_SHARE = 1 / 12  # of a budget, before the first forecast
_GROWTH = 3  # of the work, from each forecast to the next
_FORECAST_SHARE = 0.02  # of a budget, for each
_PLANNED_SHARE = 0.8  # of the work that is left: a level that is missed leaves a far higher bound
_FEWEST_NODES = 5e4  # that a budget must afford, for a loose bound to be worth a try
_LOSS_PER_OUTPUT = 0.18  # on random data, bounding T outputs separately loses T to this power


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
        self._largest_budget = 0.0  # that a tree has had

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

    def is_promising(self, task: Task) -> bool:
        """A tree that cannot close may still come nearer than any other bound."""
        if task.budget <= self._largest_budget or self._hull_is_higher:
            return False
        return SimplexCover(self.problem, task.fit.dual).seconds(_FEWEST_NODES) <= task.budget

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        dual, height = of_order_one(dual, height)
        return witness_of(SimplexCover(self.problem, dual), height, clock)

    def _plant(self, dual: Array, goal: float) -> SimplexTree:
        return SimplexTree(SimplexCover(self.problem, dual), goal)

    def _search(self, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
        tree = self._plant(dual, goal)
        self._under_way = tree
        self._largest_budget = max(self._largest_budget, budget)
        needed = _grow(tree, goal * dual.shape[1] ** _LOSS_PER_OUTPUT, budget, clock)
        self._hardness = needed / self._expected(dual)

        problem = self.problem
        found = Neurons.shallow(tree.violators)
        if len(found) and not problem.parameters.is_convex_with_zero:
            found = found.take(heights(found.values(problem.sigma, problem.design), dual) > goal)
            self._hull_is_higher = not len(found)
        return Height(tree.height, found, tree.spent)


def _grow(tree: SimplexTree, rival: float, budget: float, clock: Clock) -> float:
    """Within the budget, and only while that should take its bound below the rival's height.
    Returns about how much work would close it at its goal."""
    needed = 0.0
    tree.run(_FIRST_SHARE * budget, clock)
    while not tree.is_closed and tree.spent < budget:
        forecast = tree.forecast(_FORECAST_SHARE * budget, clock)
        left = budget - tree.spent
        if forecast.seconds[-1] > left:
            needed = max(needed, tree.spent + forecast.seconds[-1])
            within_reach = forecast.level_after(_PLANNED_SHARE * left)
            if within_reach > rival:
                break
            # Nodes below this level would not have their turn, and would only fill the memory.
            tree.level = max(tree.level, within_reach)
        tree.run(min((_GROWTH - 1) * tree.spent, left), clock)
    return max(needed, tree.spent)
