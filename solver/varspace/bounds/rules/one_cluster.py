"""The end of all merging: one cluster of all convex terms, whose rules reach the height itself.

Its patterns share nothing, so the rule of each is a small linear programme of its own, and a
batched simplex method solves them. Every pattern is bounded by weak duality, so nothing rests on a
solver's tolerances.
"""

import math
from collections.abc import Iterator

import numpy as np

from varspace.bounds.base import Height, merged_rows
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.evidence import SideRules
from varspace.bounds.rules.majorant import SIGNS, sides_of
from varspace.bounds.rules.polytope import NEW_TANGENTS, Polytope, has_few_inputs
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.concave.over_atoms import SimplexBatch
from varspace.model import arrangement
from varspace.model.activations.formulas import kink
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem

_ENTRIES_AT_ONCE = 400_000
_MOST_VIOLATORS = 200

_TIGHTENINGS = 8  # typical of a round set
_PIVOT_SPEEDUP = 400  # of pricing a vertex, beside a term of a programme at depth 2
_WORK_PER_LINE = 10
_WORK_PER_SECOND = 2e6  # patterns times the size of each one's programme
_MOST_WORK = 3e9  # the patterns alone would then fill the memory


def applies(problem: Problem) -> bool:
    return problem.depth == 3 and has_few_inputs(problem.parameters)


def cost(problem: Problem, dual: Array) -> float:
    parameters = problem.parameters
    if not applies(problem):
        return math.inf
    totals = merged_rows(problem, dual)[1]
    is_round = not parameters.is_polytope
    lines = arrangement.vertex_work(parameters, len(totals) + is_round * NEW_TANGENTS * problem.d)
    with np.errstate(over="ignore"):
        patterns = sum(np.exp2((bends > 0).sum()) for _, bends in sides_of(problem.sigma, totals))
    size = (_TIGHTENINGS if is_round else 1) * len(totals) * (1 + lines / _PIVOT_SPEEDUP)
    work = float(patterns) * size + _WORK_PER_LINE * lines
    return work / _WORK_PER_SECOND if work <= _MOST_WORK else math.inf


def prove(problem: Problem, dual: Array, goal: float, clock: Clock) -> tuple[Height, Polytope]:
    """The polytope is tightened until every pattern passes, or a true atom is above the goal."""
    design, totals = merged_rows(problem, dual)
    polytope = Polytope.around(problem.parameters, design)
    if not len(design):
        return Height(0.0), polytope
    sides = [_Patterns(linear, bends) for linear, bends in sides_of(problem.sigma, totals)]
    while True:
        pool = _pool(problem, polytope)
        mixes = np.vstack([side.decide(pool, goal, clock) for side in sides])
        inside, gauge = problem.parameters.to_boundary(polytope.vertices)
        # The same inputs, as far as atoms on the true boundary afford them.
        rows = mixes * gauge / np.maximum(np.abs(mixes) @ gauge, TINY)[:, None]
        atoms = Neurons.shallow(inside).topped(rows)
        heights = np.abs(dual @ atoms.values(problem.sigma, problem.design))
        violators = union(atoms.take(heights > goal))
        harm = np.abs(mixes).max(axis=0, initial=0.0) * (gauge - 1)
        if len(violators) or (tighter := polytope.tightened(harm)) is None:
            return Height(max(side.height for side in sides), violators), polytope
        polytope = tighter


def rules(problem: Problem, dual: Array, polytope: Polytope, clock: Clock) -> list[SideRules]:
    """The best rules on this polytope, for p and for −p."""
    pool = _pool(problem, polytope)
    sides = sides_of(problem.sigma, merged_rows(problem, dual)[1])
    return [
        _Patterns(*side).rules(sign, pool, clock) for sign, side in zip(SIGNS, sides, strict=True)
    ]


def _pool(problem: Problem, polytope: Polytope) -> Array:
    return kink(problem.sigma.at_zero, polytope.design @ polytope.vertices.T)


class _Patterns:
    """Those of one side, which is the function linear·u + bends·u⁺."""

    def __init__(self, linear: Array, bends: Array) -> None:
        self._linear = linear
        self._bends = bends
        self._convex = np.flatnonzero(bends > 0)
        self._concave = np.flatnonzero(bends < 0)
        self._undecided = np.arange(2 ** len(self._convex))
        self._settled = 0.0  # the highest bound of a pattern that has passed
        self.height = math.inf

    def decide(self, pool: Array, goal: float, clock: Clock) -> Array:
        """Bounds the undecided patterns. Returns the best mixes for the highest above the goal."""
        bounds = [np.zeros(0)]
        heights = np.zeros(0)
        mixes = np.zeros((0, pool.shape[1]))
        for found, _, simplex in self._solved(pool, self._undecided, clock):
            bounds.append(np.where(np.isnan(found), np.inf, found))
            if (fails := found > goal).any():
                heights = np.append(heights, found[fails])
                kept = np.argsort(-heights)[:_MOST_VIOLATORS]
                heights = heights[kept]
                mixes = np.vstack([mixes, simplex.coefficients()[fails]])[kept]
        bound = np.concatenate(bounds)
        self.height = float(bound.max(initial=self._settled))
        self._settled = float(bound[bound <= goal].max(initial=self._settled))
        self._undecided = self._undecided[bound > goal]
        return mixes

    def rules(self, sign: int, pool: Array, clock: Clock) -> SideRules:
        size = len(self._convex)
        clusters = Clusters(np.append(self._convex, self._concave)[None], size)
        of_members = clusters.is_positive[:, :size] * self._bends[self._convex]
        solved = self._solved(pool, np.arange(2**size), clock)
        of_neighbours = np.vstack([slopes for _, slopes, _ in solved])
        gains = np.hstack([of_members, of_neighbours])
        return SideRules(clusters, {(sign,): gains[None]})

    def _solved(
        self, pool: Array, patterns: Indices, clock: Clock
    ) -> Iterator[tuple[Array, Array, SimplexBatch]]:
        """For a batch at a time: the bounds, the gains of the concave terms, and the programmes."""
        lowest = self._bends[self._concave]
        random = np.random.default_rng(0)
        batch = math.ceil(_ENTRIES_AT_ONCE / (pool.shape[1] + len(lowest) ** 2))
        for start in range(0, len(patterns), batch):
            is_positive = arrangement.subset_masks(
                patterns[start : start + batch], len(self._convex)
            )
            of_members = is_positive * self._bends[self._convex]
            values = self._linear @ pool + of_members @ pool[self._convex]
            simplex = SimplexBatch(pool[self._concave], len(values), random)
            simplex.solve(np.zeros(len(lowest)), lowest, clock, values)
            slopes = np.clip(simplex.slopes, lowest, 0.0)
            yield np.abs(values + slopes @ pool[self._concave]).max(axis=1), slopes, simplex
