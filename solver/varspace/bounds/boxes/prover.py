"""Branch and bound over (w, b) and all of s in [0, ∞], for σ with bounds on its derivatives.

It also serves kinked σ on the sphere, whose convex hull is all that the cones can see.
"""

import math
from dataclasses import dataclass

import numpy as np

from varspace.bounds.base import Height, Prover, Task, Witness, merged_rows
from varspace.bounds.boxes.cover import Cover
from varspace.bounds.boxes.frontier import WORK_PER_SECOND, Frontier
from varspace.bounds.boxes.principal_axes import PrincipalAxes
from varspace.bounds.boxes.witness import box_witness
from varspace.bounds.rounding import ranges, rounding_margin
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_MOST_VIOLATORS = 100
# By d, the seconds to close a tree, for each row and each atom at the height. Past d = 6 the
# corners of the boxes are too many.
_SECONDS = {1: 1.5e-5, 2: 1.5e-4, 3: 8e-4, 4: 4e-3, 5: 2e-2, 6: 1e-1}
_LEAST_ATOMS = 16  # the rest of the space takes as long as this many
_MOST_SHORTFALL = 8  # a tree that needs this many times its budget still gives a good bound
_BOLD_BUDGET = 15.0
_BOLD_SHARE = 0.1  # of its budget, for bold sweeps in a tree that should close within that
_SAFETY = 3e-3  # of the goal: more than the duals of later rounds tend to move any atom
_MOST_FOR_DRIFT = 0.25  # of a new tree's work, to show that the old one still serves


@dataclass(frozen=True)
class _Tree:
    """What is left of a tree: outside `boxes`, no atom is above `safe` for this dual."""

    dual: Array
    size: float  # of its cover, which sets the unit of r
    safe: float
    boxes: list[Array]
    work: float


class Boxes(Prover):
    method, description = "boxes", "branch and bound over weights, biases and scales"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._has_closed = False
        self._tree: _Tree | None = None

    @staticmethod
    def applies(problem: Problem) -> bool:
        if problem.depth > 2 or problem.d not in _SECONDS:
            return False
        if problem.sigma.degree == 1:
            return problem.parameters.is_hollow and problem.d > 1
        return problem.sigma.envelope is not None or problem.sigma.stand_in is not None

    @property
    def is_quick(self) -> bool:
        return self.problem.d == 1

    def cost(self, dual: Array, active_atoms: int) -> float:
        rows = len(merged_rows(self.problem, dual)[1])
        return _SECONDS[self.problem.d] * rows * min(max(active_atoms, _LEAST_ATOMS), rows)

    def is_promising(self, task: Task) -> bool:
        """A tree that is cut short still gives a bound."""
        cost = self.cost(task.fit.dual, task.fit.active_atoms)
        if task.is_full:
            return not self._has_closed
        return task.budget < cost <= _MOST_SHORTFALL * task.budget

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """`goal` itself if every box passes. Otherwise the bound of the partly explored tree, when
        an atom beats the goal, the budget is spent or time is up."""
        if not len(merged_rows(self.problem, dual)[1]):
            return Height(0.0)
        cover, apart = Cover(self.problem, dual), self._from_tree(dual)
        goal -= apart
        most_work = budget * WORK_PER_SECOND
        boxes, work = self._in_doubt(cover, dual, goal, clock, most_work)
        safe = goal * (1 - _SAFETY)
        frontier = Frontier(
            cover, goal, clock, most_work - work, boxes, safe if boxes is None else None, self.cores
        )
        bold = _BOLD_SHARE * min(budget, _BOLD_BUDGET)
        frontier.lower(bold * WORK_PER_SECOND if self.cost(dual, len(dual)) < bold else 0.0)
        if frontier.unsafe is not None and safe > 0:
            self._tree = _Tree(dual.copy(), cover.size, safe, frontier.unsafe, frontier.work)
        self._has_closed = frontier.work < most_work - work
        violators = cover.atoms(frontier.violators[:_MOST_VIOLATORS])
        return Height(frontier.bound + apart, violators, (work + frontier.work) / WORK_PER_SECOND)

    def _from_tree(self, dual: Array) -> float:
        """How far p·a can be from the tree's function, which may have turned inputs, and a spline
        in the place of σ."""
        problem, sigma = self.problem, self.problem.sigma
        axes, (reach, lipschitz) = PrincipalAxes.of(problem), ranges(problem)
        errors = sigma.power * axes.rounding * reach
        errors += lipschitz * problem.parameters.radius * axes.left_out(problem.design)
        if sigma.stand_in is not None:
            errors += sigma.stand_in.error * problem.parameters.reach(problem.design)
        return float(np.abs(dual) @ errors)

    def _in_doubt(
        self, cover: Cover, dual: Array, goal: float, clock: Clock, most_work: float
    ) -> tuple[list[Array] | None, float]:
        """The last tree's boxes, if the change in the dual lifts no other atom above the goal; and
        the work that it took to find out."""
        if (tree := self._tree) is None or tree.size != cover.size:
            return None, 0.0
        change = dual - tree.dual
        margins = (rounding_margin(self.problem, part) for part in (tree.dual, change, change))
        if not (room := goal - tree.safe - sum(margins)) > 0:
            return None, 0.0
        if not len(merged_rows(self.problem, change)[1]):
            return tree.boxes, 0.0
        most_work = min(_MOST_FOR_DRIFT * tree.work, most_work)
        drift = Frontier(Cover(self.problem, change), room, clock, most_work)
        drift.lower()
        return tree.boxes if drift.bound <= room else None, drift.work

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        return box_witness(self.problem, dual, height - self._from_tree(dual), clock)
