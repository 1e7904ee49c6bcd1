"""The search for decision rules: stages with ever larger clusters, as far as the budget reaches.

It finds a dual of its own. The master's only gives the first sign of each entry.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from varspace.bounds.base import Bound, Incumbent, Progress, Task
from varspace.bounds.rounding import ranges
from varspace.bounds.rules import effort
from varspace.bounds.rules.atoms import Landscape
from varspace.bounds.rules.clusters import Clusters, cluster_for_each, clusters_of
from varspace.bounds.rules.evidence import is_listable, levels_of, whole_paths
from varspace.bounds.rules.polytope import Polytope, has_few_inputs
from varspace.bounds.rules.programme import Scaled
from varspace.bounds.rules.prover import Rules
from varspace.bounds.rules.stage import Stage, Workbench
from varspace.common.checks import Array, Indices, Mask
from varspace.model.problem import Problem

_NEGLIGIBLE = 1e-3  # of Σ|p|: inputs that hold no more between them can be left out
_NEGLIGIBLE_HEIGHT = 0.5  # nor may their ranges add more, since near ties can make Σ|p| huge
_CHEAP_SHARE = 0.1  # of the budget: a first stage within this leaves out no input
_LEADING_SHARE = 0.25  # of what is left, for a stage that another is to follow
_TREE_SHARE = 0.2  # of the cost of the rounds: a tree gets at least so much
_SPENT_GAP = 0.3  # larger clusters are not tried if they could close no more of the gap
_LARGEST_SIZE = 12
_HELD = 2e-3  # of the largest entry of a dual: a smaller one is held at 0 by its sign
_WORTH_TURNING = 0.97  # below this share of the objective, other signs may prove much more
_NESTED_CEILING = 0.99  # the share of the objective that several levels of rules seldom exceed


class RuleSearch(Bound):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._search: _Search | None = None

    @staticmethod
    def applies(problem: Problem) -> bool:
        return Rules.applies(problem) and not problem.sigma.is_linear

    def is_promising(self, task: Task) -> bool:
        if task.fit.is_restricted and not task.is_full:
            return False
        if not task.is_full and _is_outdone(self.problem, task.proven / task.fit.objective):
            return False
        search = self._search or self._new_search(task)
        return search is not None and search.next_size(_seconds(task)) is not None

    def attempt(self, task: Task) -> Iterator[Progress]:
        self._search = self._search or self._new_search(task)
        if self._search is not None:
            yield from self._search.run(task)

    def _new_search(self, task: Task) -> "_Search | None":
        """On all rows if that is cheap, and otherwise on those that the master's dual uses."""
        problem = self.problem
        place = problem.distinct_design[1]
        sizes = np.bincount(place, np.abs(task.fit.dual))  # tied rows count though they cancel
        reach = ranges(problem)[0]
        if not (sizes[place] @ reach > 0 and reach.max() < math.inf):
            return None
        whole = _Search(problem, np.arange(len(place)), task.fit)
        if whole.cost(1) <= _CHEAP_SHARE * task.budget:
            return whole
        order = np.argsort(sizes)
        negligible = min(_NEGLIGIBLE * sizes.sum(), _NEGLIGIBLE_HEIGHT / reach.max())
        used = order[np.cumsum(sizes[order]) > negligible]
        return _Search(problem, np.flatnonzero(np.isin(place, used)), task.fit)


class _Search:
    """On some rows of the whole problem. It keeps its atoms from one pass to the next."""

    def __init__(self, whole: Problem, rows: Indices, fit: Incumbent) -> None:
        self._rows = rows
        self._count = len(whole.y)
        self._problem = whole.on_rows(rows)
        self._design, place = self._problem.distinct_design
        self._totals = np.bincount(place, fit.dual[rows]).astype(float)
        self._convex_terms = _convex_terms(self._problem, self._totals)
        self._polytope = _polytope(self._problem, self._design)
        self._bench: Workbench | None = None
        self._is_held = np.zeros(len(self._totals), bool)  # in the last stage
        self._proven_when_turned = 0.0
        self._size = 0  # of the clusters of the last stage that has settled
        self._is_spent = False  # whether larger clusters have little left to gain

    def run(self, task: Task) -> Iterator[Progress]:
        left = _seconds(task)
        if self._bench is None:
            self._bench = self._new_bench(task.fit)
            if (polytope := self._polytope) is not None:
                spent = effort.of_vertices(polytope.lines, len(polytope.tangents))
                left -= spent
                yield Progress(spent=spent)
        bench = self._bench
        bench.objective = task.fit.objective
        bench.wanted = task.fit.wanted / bench.objective
        bench.proven = task.proven / bench.objective
        size = self.next_size(_seconds(task))
        while size is not None and bench.proven < bench.wanted:
            for progress in self._stage(bench, size, left, task):
                left -= progress.spent
                yield self._for_all_rows(progress)
            size = self.next_size(left, beyond=size) or self._with_other_signs(bench, size, left)

    def _with_other_signs(self, bench: Workbench, size: int, left: float) -> int | None:
        """The same size again, if a stage with the held signs turned is due and within the budget.

        Where the master's dual is far from unique, as on a grid, its small entries may have the
        wrong signs. No larger cluster makes up for that.
        """
        is_due = self._proven_when_turned < bench.proven < _WORTH_TURNING and self._is_held.any()
        if not is_due or levels_of(self._problem) > 1:
            return None
        self._proven_when_turned = bench.proven
        before = self._convex_terms
        totals = np.where(self._is_held, -self._totals, self._totals)
        self._convex_terms = _convex_terms(self._problem, totals)
        if np.array_equal(before, self._convex_terms) or self.cost(size) > left:
            self._convex_terms = before
            return None
        self._totals = totals
        return size

    def _stage(self, bench: Workbench, size: int, left: float, task: Task) -> Iterator[Progress]:
        """The last stage's tree gets all that is left."""
        stage = Stage(bench, self._clusters(size), task.clock)
        for_tree = self._cost_of_tree(size, is_rough=True)
        for progress in stage.rounds(left - self._cost_of_tree(size, is_rough=size == 1)):
            left -= progress.spent
            yield progress
        entries = np.abs(stage.programme.totals)
        self._is_held = entries < _HELD * entries.max()
        if stage.is_settled:
            self._size = size
            self._is_spent = abs(1 - stage.ceiling) < _SPENT_GAP * (1 - stage.estimate)
        if bench.polytope is None:
            is_last = self.next_size(left - for_tree, beyond=size) is None
            yield from stage.proof_by_tree(left if is_last else for_tree)

    def _clusters(self, size: int) -> list[Clusters]:
        """For each side. With several levels, more members than one gain next to nothing."""
        points = self._design[:, :-1]
        if levels_of(self._problem) > 1:
            return [cluster_for_each(points, self._convex_terms[0], effort.DEEP_NEIGHBOURS)] * 2
        neighbours = effort.neighbours(size)
        return [clusters_of(points, each, size, neighbours) for each in self._convex_terms]

    def next_size(self, seconds: float, beyond: int = 0) -> int | None:
        """Single rows first. Then, if it can, a stage leaves enough for a larger one."""
        done = max(beyond, self._size)
        # Where the free part fits anything, every dual is 0.
        if self._is_spent or self._problem.free_basis.shape[1] >= len(self._rows):
            return None
        if not done:
            return 1 if self.cost(1) <= seconds else None
        sizes = [
            size
            for size in range(done + 1, _LARGEST_SIZE + 1)
            if self._shapes(size) != self._shapes(done) and self.cost(size) <= seconds
        ]
        leading = [size for size in sizes if self.cost(size) <= _LEADING_SHARE * seconds]
        return max(leading or sizes, default=None)

    def cost(self, size: int) -> float:
        """Of a stage with clusters of that size; inf if it would not fit into the memory."""
        rows = len(self._design)
        d = self._problem.d
        shapes = self._shapes(size)
        if not all(effort.fits_in_memory(shape, effort.usual_atoms(rows, d)) for shape in shapes):
            return math.inf
        # Larger clusters gain less than a rough tree loses.
        return self._cost_of_rounds(size) + self._cost_of_tree(size, is_rough=size == 1)

    def _cost_of_rounds(self, size: int) -> float:
        return effort.of_stage(
            self._shapes(size), len(self._design), len(self._rows), self._problem.d
        )

    def _cost_of_tree(self, size: int, is_rough: bool) -> float:
        if self._polytope is not None:
            return 0.0
        of_boxes = effort.of_tree(self._shapes(size), len(self._design), self._problem.d, is_rough)
        return max(of_boxes, _TREE_SHARE * self._cost_of_rounds(size))

    def _shapes(self, size: int) -> list[effort.Shape]:
        """For each whole path."""
        rows = len(self._design)
        if (levels := levels_of(self._problem)) > 1:
            return [effort.deep_shape(rows, levels)] * 2**levels
        return [effort.shape_of(int(each.sum()), rows, size) for each in self._convex_terms]

    def _new_bench(self, fit: Incumbent) -> Workbench:
        problem = self._problem
        rows = np.unique(problem.distinct_design[1], return_index=True)[1]
        landscape = Landscape(problem, self._design)
        scaled = Scaled(problem, landscape.ranges, fit.objective, self._totals)
        atoms = dict.fromkeys(whole_paths(problem), landscape.drawn(len(rows) + 5 * problem.d))
        return Workbench(
            Rules(problem), scaled, rows, landscape, atoms, self._polytope, fit.objective
        )

    def _for_all_rows(self, progress: Progress) -> Progress:
        if progress.certificate is None:
            return progress
        return replace(progress, certificate=progress.certificate.among(self._rows, self._count))


def _is_outdone(problem: Problem, share: float) -> bool:
    """Whether several levels of rules should prove less than this share, or than other bounds.

    If σ falls on one side, a rule has convex terms beside its member, and each level loses much.
    """
    left, right = problem.sigma.at_zero
    return levels_of(problem) > 1 and (share >= _NESTED_CEILING or left * right < 0)


def _seconds(task: Task) -> float:
    """The budget of a full proof counts on all cores, but this search uses one."""
    return min(task.budget, task.clock.remaining) if task.is_full else task.budget


def _convex_terms(problem: Problem, totals: Array) -> tuple[Mask, Mask]:
    """For p and for −p. Where the loss fixes the sign of a total, that overrules the master's."""
    place = problem.distinct_design[1]
    signs = problem.misfit.dual_signs
    signs = np.zeros(len(place)) if signs is None else signs
    may_rise = np.bincount(place, signs >= 0) > 0
    may_fall = np.bincount(place, signs <= 0) > 0
    is_positive = may_rise & ((totals > 0) | ~may_fall)
    left, right = problem.sigma.at_zero
    is_convex = is_positive if right > left else ~is_positive
    return is_convex, ~is_convex


def _polytope(problem: Problem, design: Array) -> Polytope | None:
    """If its vertices are few enough to list."""
    if not has_few_inputs(problem.parameters):
        return None
    polytope = Polytope.around(problem.parameters, design)
    return polytope if is_listable(polytope) else None
