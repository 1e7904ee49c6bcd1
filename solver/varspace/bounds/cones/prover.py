"""Branch and bound for kinked σ at depth 2: which tree to grow, and how low a height to aim for.

p·a is homogeneous in θ, so a tree covers weight space with cones: over boxes, or for few points in
many dimensions, one for each pattern of the convex terms. The tree bounds the convex hull of W×B,
which for the sphere may or may not be higher. docs/mathematics/cones.md gives the argument.
"""

import math
from dataclasses import dataclass

import numpy as np

from varspace.bounds.base import Height, Witness, merged_rows
from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.tree import NO_OFFER, ConeTree
from varspace.bounds.cones.witness import witness_of
from varspace.bounds.line.knots import Knots
from varspace.bounds.rounding import of_order_one
from varspace.bounds.tree import TreeProver
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

_MOST_BOX_INPUTS = 12  # a box has 2^d corners
_MOST_CONVEX = 44  # their patterns would take weeks
_FAINT = 1e-5  # of the largest entry of p: boxes hardly notice such a term
_POINTS_PER_ATOM = 3
_FEW_POINTS = 150
_SAFETY = 0.01  # of the goal: more than later duals tend to move any atom

_FIRST_TRY = 0.1  # seconds: most trees close sooner than a forecast would end
_LONGEST_FORECAST = 300.0  # seconds at stake, where there is no budget
_PLANNED = 0.75  # of the budget, since a level that must be raised later wastes the work before
_OVERRUN = 1.05  # times the budget, to finish at the planned level after all
_LAST_SHARE = 0.02  # of the budget: with less left, the tree is given up
_SAFE_TIME = 0.9  # of the time left, at the speed seen so far
_WITNESS_ROOM = 1e-12  # beyond the height asked for, as in `verify`


def _seconds_with_boxes(points: int, d: int) -> float:
    """For a minimiser's dual. The numbers are fitted to the benchmark."""
    return 0.1 * (points / 100) ** (1.5 + 0.15 * d) * 3.8 ** (d - 3)


def _seconds_for_a_pattern(d: int) -> float:
    """Fitted likewise."""
    return 5e-8 + 1e-9 * d


@dataclass
class _Plan:
    """The trees that were begun for one dual and goal."""

    dual: Array
    goal: float
    trees: list[ConeTree]  # the one to go on with comes first
    is_feasible: bool = True
    charged: float = 0.0

    def charge(self) -> float:
        """The work since the last call."""
        before = self.charged
        self.charged = sum(tree.spent for tree in self.trees)
        return self.charged - before

    def choose(self, work: float, highest: float, clock: Clock) -> bool:
        """The tree that should close lowest within that work, and else soonest. Returns whether
        any should close at `highest` or below."""
        best = NO_OFFER
        for tree in list(self.trees):
            most = min(work, best.work) if best.level <= tree.goal else work
            offer = tree.lowest_level(most, min(highest, best.level), clock)
            if offer < best:
                best = offer
                self.trees.remove(tree)
                self.trees.insert(0, tree)
        if best == NO_OFFER:
            return False
        self.trees[0].level = best.level
        return True


class Cones(TreeProver[ConeTree]):
    method = "cones"
    description = "branch and bound over cones of weights"
    former_methods = ("patterns",)
    trades_height = True
    large_kernels = ("varspace.bounds.cones.kernels.tree:descend",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._plan: _Plan | None = None  # from a forecast, for the proof that follows it
        self._hardness: float | None = None  # the last proof's work, over what `_costs` expected
        self._hull_is_higher = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1 and problem.depth == 2 and not Knots.applies(problem)

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return not self._hull_is_higher

    def _costs(self, dual: Array) -> dict[bool, float]:
        """The expected seconds with boxes and without, for those that are possible at all."""
        total = merged_rows(self.problem, dual)[1]
        d = self.problem.d
        costs = {}
        if d <= _MOST_BOX_INPUTS:
            points = int((np.abs(total) > _FAINT * np.abs(total).max(initial=0.0)).sum())
            costs[True] = _seconds_with_boxes(points, d)
        left, right = self.problem.sigma.at_zero
        convex = [int((side * (right - left) * total > 0).sum()) for side in (1, -1)]
        if max(convex) <= _MOST_CONVEX:
            costs[False] = _seconds_for_a_pattern(d) * sum(2.0**count for count in convex)
        return costs

    def cost(self, dual: Array, active_atoms: int) -> float:
        if self._hull_is_higher:  # it can no longer close the gap, but may still give a loose bound
            return math.inf
        expected = min(self._costs(dual).values(), default=math.inf)
        return expected * (self._hardness or self._narrowing(dual, active_atoms))

    def _narrowing(self, dual: Array, active_atoms: int) -> float:
        """A tree goes deep only around the atoms that reach the height. Where those are few beside
        the points, further points add to the work of a box, but not to the count of boxes."""
        points = int(np.count_nonzero(dual))
        deciding = max(_POINTS_PER_ATOM * active_atoms, _FEW_POINTS)
        if points <= deciding:
            return 1.0
        d = self.problem.d
        return points / deciding * _seconds_with_boxes(deciding, d) / _seconds_with_boxes(points, d)

    def forecast(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> Height:
        dual, unit = of_order_one(dual, 1.0)
        plan = self._planned(dual, goal * unit, highest * unit, clock, budget)
        self._plan = plan
        level = plan.trees[0].level / unit if plan.is_feasible else math.inf
        return Height(level, spent=plan.charge())

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        dual, height = of_order_one(dual, height)
        plan = self._planned(dual, height, math.inf, clock, math.inf)
        if not plan.trees:
            raise ValueError("no tree can cover this dual")
        chosen = plan.trees[0]
        tree = ConeTree(chosen.cover, chosen.has_boxes, height, is_logged=True)
        tree.run(math.inf, clock)
        if not tree.bound <= height * (1 + _WITNESS_ROOM):
            raise ValueError(f"the height {height!r} does not hold for this dual")
        return witness_of(tree)

    def _plant(self, dual: Array, goal: float) -> ConeTree:
        return ConeTree(ConeCover(self.problem, dual, goal), True, goal)

    def _search(self, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
        plan = self._plan
        self._plan = None
        spent = 0.0
        if plan is None or plan.goal != goal or not np.array_equal(plan.dual, dual):
            again, spent = self._closed_again(dual, goal, clock, budget)
            if again is not None:
                return self._height([again], spent)
            budget = max(budget - spent, 0.0)
            plan = self._planned(dual, goal, math.inf, clock, budget)
        if not plan.trees:
            return Height(math.inf, spent=spent)
        tree = plan.trees[0]
        self._under_way = tree
        if plan.is_feasible:
            self._finish(tree, clock, budget)
        work = budget / _PLANNED if tree.is_open else tree.spent
        if work > _FIRST_TRY:
            self._hardness = work / max(min(self._costs(dual).values()), EPSILON)
            self._remembered = tree
        return self._height(plan.trees, spent + plan.charge())

    def _closed_again(
        self, dual: Array, goal: float, clock: Clock, budget: float
    ) -> tuple[ConeTree | None, float]:
        """The remembered tree, if it closes for this dual sooner than a new one; and the work."""
        tree, spent = self._reopened(dual, goal, clock, budget)
        if tree is None or self._remembered is None:
            return None, spent
        self._under_way = tree
        tree.run(min(budget, self._remembered.spent) - spent, clock, self.cores)
        return None if tree.is_open else tree, spent + tree.spent

    def _planned(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> _Plan:
        """Try the likeliest tree briefly. If it stays open, choose a tree and a level."""
        cover = ConeCover(self.problem, dual, goal)
        costs = self._costs(dual)
        kinds = sorted(costs, key=costs.__getitem__)
        trees = [ConeTree(cover, has_boxes, goal, _SAFETY) for has_boxes in kinds]
        plan = _Plan(dual, goal, trees, is_feasible=bool(trees))
        if not trees:
            return plan
        likeliest = trees[0]
        self._under_way = likeliest
        likeliest.run(min(_FIRST_TRY, budget), clock)
        if not likeliest.is_open:
            return plan
        if budget == math.inf:  # only the goal will do, however long it takes
            plan.choose(_LONGEST_FORECAST, likeliest.goal, clock)
        else:
            plan.is_feasible = plan.choose(_PLANNED * budget, min(highest, cover.range), clock)
        return plan

    def _finish(self, tree: ConeTree, clock: Clock, budget: float) -> None:
        """Spend half of what is left at a time, and raise the level if the rest would not do.

        The deadline counts as well as the budget, since a level that is raised in good time is far
        lower than one that must be reached in the last moment.
        """
        if budget == math.inf:
            tree.run(math.inf, clock, self.cores)
            return
        started = clock.elapsed
        spent_at_start = tree.spent
        worked = 0.0  # without the forecasts
        left = budget / 2  # the first look comes early, when a higher level wastes little
        while tree.is_open and left > _LAST_SHARE * budget:
            before = tree.spent
            tree.run(min(left, clock.remaining * self.cores) / 2, clock, self.cores)
            worked += tree.spent - before
            if not tree.is_open:
                return
            clock.check()
            speed = (tree.spent - spent_at_start) / max(clock.elapsed - started, EPSILON)
            by_budget = _OVERRUN * budget - worked
            by_deadline = _SAFE_TIME * speed * clock.remaining
            left = min(by_budget, by_deadline)
            level = tree.lowest_level(left, tree.cover.range, clock).level
            clock.has_cut_work |= level > tree.level and by_deadline < by_budget
            if level == math.inf:
                return
            tree.level = level

    def _height(self, trees: list[ConeTree], spent: float) -> Height:
        """That of the first tree, with the atoms that any has found."""
        chosen = trees[0]
        found = Neurons.shallow(np.vstack([tree.violators for tree in trees]))
        if self.problem.parameters.is_hollow and len(found):
            heights = np.abs(chosen.dual @ found.values(self.problem.sigma, self.problem.design))
            found = found.take(heights > chosen.goal)
            self._hull_is_higher = not len(found)
        return Height(chosen.height, found, spent)
