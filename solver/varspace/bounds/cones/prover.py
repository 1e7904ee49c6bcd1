"""Branch and bound for kinked σ at depth 2: which tree to grow, and how low a height to aim for.

p·a is homogeneous in θ, so a tree covers weight space with cones: over boxes, or for few points in
many dimensions, one for each pattern of the convex terms.
docs/mathematics/cones.md gives the argument.
The tree bounds the convex hull of W×B, which for the sphere may or may not be higher.
"""

import math
from dataclasses import dataclass

import numpy as np

from varspace.bounds.base import Height, Prover, Witness, merged_rows
from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.memory import SAFETY, ConeMemory
from varspace.bounds.cones.search import ConeSearch
from varspace.bounds.cones.witness import witness_of
from varspace.bounds.line.knots import Knots
from varspace.bounds.rounding import of_order_one
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

_MOST_BOX_INPUTS = 12  # a box has 2^d corners
_MOST_CONVEX = 44  # their patterns would take weeks

# The seconds for a minimiser's dual, fitted to the benchmark. For boxes: at 100 points and 3
# inputs, the factor for each further input, and the power of N with its rise for each input.
_BOX_SECONDS, _BOX_POINTS, _BOX_INPUTS, _PER_INPUT, _POWER = 0.1, 100, 3, 3.8, (1.5, 0.15)
_PATTERN_SECONDS, _PATTERN_SECONDS_PER_INPUT = 5e-8, 1e-9
_FAINT = 1e-5  # of the largest entry of p: boxes hardly notice such a term

_FIRST_TRY = 0.1  # seconds: most trees close sooner than a forecast would end
_LONGEST_FORECAST = 300.0  # seconds at stake, where the budget sets no limit
_PLANNED = 0.75  # of the budget, since a level that must be raised later wastes the work before
_OVERRUN = 1.05  # times the budget, to finish at the planned level after all
_LAST_SHARE = 0.02  # of the budget: with less left, the tree is given up
_SAFE_TIME = 0.9  # of the time left, at the speed seen so far
_WITNESS_ROOM = 1e-12  # beyond the height asked for, as in `verify`


@dataclass
class _Plan:
    """The search to go on with, among those that were begun for one dual and goal."""

    dual: Array
    goal: float
    searches: list[ConeSearch]  # the chosen one first
    is_feasible: bool = True
    charged: float = 0.0

    def charge(self) -> float:
        """The work since the last call."""
        before, self.charged = self.charged, sum(search.spent for search in self.searches)
        return self.charged - before


class Cones(Prover):
    method, description = "cones", "branch and bound over cones of weights"
    former_methods = ("patterns",)
    trades_height = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._plan: _Plan | None = None
        self._memory: ConeMemory | None = None
        self._hardness = 1.0  # the last proof's work, over what `_costs` expected
        self._hull_is_higher = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1 and problem.depth == 2 and not Knots.applies(problem)

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return not self._hull_is_higher

    def _costs(self, dual: Array) -> dict[bool, float]:
        """The expected seconds with boxes and without, for those that are possible at all."""
        total, d, costs = merged_rows(self.problem, dual)[1], self.problem.d, {}
        if d <= _MOST_BOX_INPUTS:
            points = int((np.abs(total) > _FAINT * np.abs(total).max(initial=0.0)).sum())
            growth = (points / _BOX_POINTS) ** (_POWER[0] + _POWER[1] * d)
            costs[True] = _BOX_SECONDS * growth * _PER_INPUT ** (d - _BOX_INPUTS)
        left, right = self.problem.sigma.at_zero
        counts = [int((side * (right - left) * total > 0).sum()) for side in (1, -1)]
        if max(counts) <= _MOST_CONVEX:
            each = _PATTERN_SECONDS + _PATTERN_SECONDS_PER_INPUT * d
            costs[False] = each * sum(2.0**count for count in counts)
        return costs

    def cost(self, dual: Array, active_atoms: int) -> float:
        if self._hull_is_higher:  # it can no longer close the gap, but may still give a loose bound
            return math.inf
        return self._hardness * min(self._costs(dual).values(), default=math.inf)

    def _planned(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> _Plan:
        """Try the likeliest tree briefly. If it stays open, choose a tree and a level."""
        plan = self._plan
        if plan is not None and plan.goal == goal and np.array_equal(plan.dual, dual):
            return plan
        cover, costs = ConeCover(self.problem, dual, goal), self._costs(dual)
        aim, kinds = cover.aim(goal), sorted(costs, key=costs.__getitem__)
        searches = [ConeSearch(cover, kind, aim, safe=aim * (1 - SAFETY)) for kind in kinds]
        plan = _Plan(dual, goal, searches, bool(searches))
        if searches:
            searches[0].run(min(_FIRST_TRY, budget), clock)
        if searches and len(searches[0].nodes):
            is_limited, best = budget < math.inf, (math.inf, math.inf)
            work = _PLANNED * budget if is_limited else _LONGEST_FORECAST
            for search in list(searches):
                top = min(highest, cover.range, best[0]) if is_limited else aim
                offer = search.lowest_level(
                    min(work, best[1]) if best[0] <= aim else work, top, clock
                )
                if offer < best:
                    best = offer
                    searches.sort(key=lambda other, chosen=search: other is not chosen)  # type: ignore[misc]
            plan.is_feasible = best[0] < math.inf or not is_limited
            searches[0].level = best[0] if best[0] < math.inf else aim
        self._plan = plan
        return plan

    def forecast(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> Height:
        dual, unit = of_order_one(dual, 1.0)
        plan = self._planned(dual, goal * unit, highest * unit, clock, budget)
        level = plan.searches[0].level / unit if plan.is_feasible else math.inf
        return Height(level, spent=plan.charge())

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        dual, unit = of_order_one(dual, 1.0)
        spent = 0.0
        if self._memory is not None and self._plan is None:  # a forecast has spent the budget
            again, spent = self._memory.reopened(dual, goal * unit, clock, budget, self.cores)
            if again is not None:
                return self._height([again], dual, unit, spent)
        budget = max(budget - spent, 0.0)
        plan = self._planned(dual, goal * unit, math.inf, clock, budget)
        self._plan = None
        if not plan.searches:
            return Height(math.inf, spent=spent)
        search, expected = plan.searches[0], min(self._costs(dual).values())
        if plan.is_feasible:
            self._finish(search, clock, budget)
        if (work := budget / _PLANNED if len(search.nodes) else search.spent) > _FIRST_TRY:
            self._hardness = work / max(expected, EPSILON)
            self._memory = ConeMemory.of(self.problem, dual, search)
        return self._height(plan.searches, dual, unit, spent + plan.charge())

    def _height(self, searches: list[ConeSearch], dual: Array, unit: float, spent: float) -> Height:
        """That of the first search, with the atoms that any has found."""
        search, found = searches[0], Neurons.shallow(np.vstack([each.found for each in searches]))
        if self.problem.parameters.is_hollow and len(found):
            heights = np.abs(dual @ found.values(self.problem.sigma, self.problem.design))
            found = found.take(heights > search.goal)
            self._hull_is_higher = not len(found)
        return Height((search.height + search.cover.margin) / unit, found, spent)

    def _finish(self, search: ConeSearch, clock: Clock, budget: float) -> None:
        """Spend half of what is left at a time, and raise the level if the rest would not do."""
        if budget == math.inf:
            search.run(math.inf, clock, self.cores)
            return
        started, before, worked = clock.elapsed, search.spent, 0.0  # the last without forecasts
        left = budget / 2  # the first look comes early, when a higher level wastes little
        while len(search.nodes) and left > _LAST_SHARE * budget:
            worked -= search.spent
            search.run(min(left, clock.remaining * self.cores) / 2, clock, self.cores)
            worked += search.spent
            if not len(search.nodes):
                return
            clock.check()
            speed = (search.spent - before) / max(clock.elapsed - started, EPSILON)
            counted, timed = _OVERRUN * budget - worked, _SAFE_TIME * speed * clock.remaining
            left = min(counted, timed)
            level = search.lowest_level(left, search.cover.range, clock)[0]
            clock.has_cut_work |= level > search.level and timed < counted
            if level == math.inf:
                return
            search.level = level

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        scaled, unit = of_order_one(dual, 1.0)
        self._plan = None
        plan = self._planned(scaled, height * unit, math.inf, clock, math.inf)
        self._plan = None
        if not plan.searches:
            raise ValueError("no tree can cover this dual")
        chosen = plan.searches[0]
        search = ConeSearch(chosen.cover, chosen.has_boxes, chosen.goal, is_logged=True)
        search.run(math.inf, clock)
        if not search.height <= height * unit * (1 + _WITNESS_ROOM):
            raise ValueError(f"the height {height!r} does not hold for this dual")
        return witness_of(search)
