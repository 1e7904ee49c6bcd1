"""What a finished tree of boxes saves when the dual has moved a little.

Outside the boxes that it remembers, p·a is below a safe height. If h(p′ − p) fits between that and
the goal, only those boxes need a proof for p′.
"""

from dataclasses import dataclass

import numpy as np

from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.search import ConeSearch
from varspace.bounds.rounding import ranges, rounding_margin
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem

SAFETY = 0.01
"""The safe height is this share below the goal: more than later duals tend to move any atom."""

_MOST_FOR_DRIFT = 0.25  # of the tree's work, to show that it still serves
_ENTRIES_AT_ONCE = 2**18  # of nodes, which take far more memory than their boxes


@dataclass(frozen=True)
class ConeMemory:
    problem: Problem
    dual: Array
    frame: Array
    safe: float  # with all that rounding can add
    boxes: Array
    work: float

    @staticmethod
    def of(problem: Problem, dual: Array, search: ConeSearch) -> "ConeMemory | None":
        if (boxes := search.unsafe) is None:
            return None
        safe = search.safe + search.cover.margin + rounding_margin(problem, dual)
        return ConeMemory(problem, dual.copy(), search.cover.frame, safe, boxes, search.spent)

    def reopened(
        self, dual: Array, goal: float, clock: Clock, budget: float, cores: int
    ) -> tuple[ConeSearch | None, float]:
        """A finished search for this dual, if that takes less than a new tree; and the work."""
        cover = ConeCover(self.problem, dual, goal, self.frame)
        most, aim = min(budget, self.work), cover.aim(goal)
        # Each dual has been scaled by a power of two of its own.
        scale = min((0.5, 1.0, 2.0), key=lambda each: np.abs(dual - each * self.dual).sum())
        change, room = dual - scale * self.dual, aim - scale * self.safe
        serves, spent = _is_below(self.problem, change, room, _MOST_FOR_DRIFT * most, clock)
        if not serves:
            return None, spent
        search, step = ConeSearch(cover, True, aim), 1 + _ENTRIES_AT_ONCE // cover.node_size
        search.nodes = search.nodes[:0]
        for start in range(0, len(self.boxes), step):
            search.nodes = cover.nodes(self.boxes[start : start + step], has_boxes=True)
            search.run(most - spent - search.spent, clock, cores)
            if len(search.nodes):
                return None, spent + search.spent
        return search, spent + search.spent


def _is_below(
    problem: Problem, change: Array, room: float, work: float, clock: Clock
) -> tuple[bool, float]:
    """Whether h(change) ≤ room is proven within that work, and the work done."""
    room -= 2 * rounding_margin(problem, change)  # one is for the subtraction that gave it
    if np.abs(change) @ ranges(problem)[0] <= room:
        return True, 0.0
    cover = ConeCover(problem, change, room)
    if not (aim := room - cover.margin) > 0:
        return False, 0.0
    search = ConeSearch(cover, True, aim)
    search.run(work, clock, until_found=True)
    return search.height <= aim, search.spent
