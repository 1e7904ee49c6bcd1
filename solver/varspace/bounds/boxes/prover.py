"""Branch and bound over (w, b) and all of s in [0, ∞], for σ with bounds on its derivatives.

It also serves kinked σ on the sphere, whose convex hull is all that the cones can see.
docs/mathematics/boxes.md gives the argument.
"""

from varspace.bounds.base import Height, Task, Witness, merged_rows
from varspace.bounds.boxes.cover import Cover
from varspace.bounds.boxes.tree import BoxTree
from varspace.bounds.boxes.witness import box_witness
from varspace.bounds.tree import TreeProver
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_MOST_VIOLATORS = 100
# By d, the seconds to close a tree, for each row and each atom at the height. Past d = 6 the
# corners of the boxes are too many.
_SECONDS = {1: 1.5e-5, 2: 1.5e-4, 3: 8e-4, 4: 4e-3, 5: 2e-2, 6: 1e-1}
_LEAST_ATOMS = 16  # the rest of the space takes as long as this many
_WORTH_SHARING = 0.2  # seconds: a smaller tree loses more to threads than it gains
_MOST_SHORTFALL = 8  # a tree that needs this many times its budget still gives a good bound
_BOLD_SHARE = 0.1  # of its budget, for bold sweeps in a tree that should close within that
_MOST_BOLD_WORK = 1.5  # seconds
_SAFETY = 3e-3  # of the goal: more than the duals of later rounds tend to move any atom


class Boxes(TreeProver[BoxTree]):
    method = "boxes"
    description = "branch and bound over weights, biases and scales"
    large_kernels = ("varspace.bounds.boxes.kernels.tree:descend",)
    _has_closed = False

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
        if task.is_full:
            return not self._has_closed
        cost = self.cost(task.fit.dual, task.fit.active_atoms)
        return task.budget < cost <= _MOST_SHORTFALL * task.budget

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        return box_witness(self.problem, dual, height, clock)

    def _plant(self, dual: Array, goal: float) -> BoxTree:
        return BoxTree(Cover(self.problem, dual), goal)

    def _search(self, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
        """`goal` itself if every box passes. Otherwise the bound of the partly explored tree, when
        an atom beats the goal or the budget is spent."""
        if not len(merged_rows(self.problem, dual)[1]):
            return Height(0.0)
        tree, for_drift = self._reopened(dual, goal, clock, budget)
        if tree is None:
            tree = BoxTree(Cover(self.problem, dual), goal, _SAFETY)
        bold_work = min(_BOLD_SHARE * budget, _MOST_BOLD_WORK)
        if self.cost(dual, len(dual)) < bold_work:
            tree.bold_work = bold_work
        self._under_way = tree
        is_small = self.cost(dual, len(dual)) < _WORTH_SHARING
        tree.run(budget - for_drift, clock, 1 if is_small else self.cores)
        if tree.unsafe is not None:
            self._remembered = tree
        self._has_closed = tree.spent < budget - for_drift
        violators = tree.cover.atoms(tree.violators[:_MOST_VIOLATORS])
        return Height(tree.height, violators, for_drift + tree.spent)
