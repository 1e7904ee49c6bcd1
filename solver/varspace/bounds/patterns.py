"""Exact pricing for kinked σ at depth 3: one binary per convex term, and an LP for each choice.

K_2 is the hull of an explicit list of atoms, or lies inside one when W is round. Every choice of
the binaries is bounded by weak duality, so nothing rests on a solver's tolerances.
"""

import math
from collections.abc import Iterator

import numpy as np

from varspace.bounds.base import Height, Prover, Witness, first_rows, merged_rows
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.common.tolerances import FINEST, TINY
from varspace.concave.over_atoms import SimplexBatch
from varspace.model import arrangement
from varspace.model.activations.formulas import kink
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet

_ENTRIES_AT_ONCE = 400_000
_MOST_INPUTS = {True: 4, False: 2}  # for a polytope and for a round set; vertices number N^d
_FIRST_TANGENTS = 12  # pairs, per input, in the first polytope around a round set
_NEW_TANGENTS = 60  # at each tightening, and about as many per input in the end
_MOST_TANGENTS = 500
_TIGHTENINGS = 8  # typical of a round set
_PIVOT_SPEEDUP = 400  # of pricing a vertex, beside a term of a programme at depth 2
_WORK_PER_LINE = 10
_MOST_VIOLATORS = 200


_WORK_PER_SECOND = 2e6  # patterns times the size of each one's programme
_MOST_WORK = 3e9  # the patterns alone would then fill the memory


def sides(problem: Problem, dual: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For p and −p: the design, and the multipliers of t and of ReLU(t) in ±p·σ(t)."""
    design, total = merged_rows(problem, dual)
    left, right = problem.sigma.at_zero
    for signed in (total, -total):
        yield design, left * signed, (right - left) * signed


def seconds_for(work: float) -> float:
    return work / _WORK_PER_SECOND if work <= _MOST_WORK else math.inf


class DeepPatterns(Prover):
    method = "patterns"
    description = "exact pricing over every activation pattern"

    @staticmethod
    def applies(problem: Problem) -> bool:
        is_small = problem.d <= _MOST_INPUTS[problem.parameters.is_polytope]
        return problem.sigma.degree == 1 and problem.depth == 3 and is_small

    @property
    def is_quick(self) -> bool:
        return False

    def cost(self, dual: Array, active_atoms: int) -> float:
        problem, n = self.problem, len(merged_rows(self.problem, dual)[1])
        is_round = not problem.parameters.is_polytope
        lines = arrangement.vertex_work(
            problem.parameters, n + is_round * _NEW_TANGENTS * problem.d
        )
        with np.errstate(over="ignore"):
            patterns = sum(np.exp2((bends > 0).sum()) for _, _, bends in sides(problem, dual))
        size = (_TIGHTENINGS if is_round else 1) * n * (1 + lines / _PIVOT_SPEEDUP)
        return seconds_for(float(patterns) * size + _WORK_PER_LINE * lines)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        return self._proof(dual, goal, clock)[0]

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        """The planes around W×B, and an α for each pattern. The checker finds the vertices."""
        problem, parameters = self.problem, self.problem.parameters
        design, rows = merged_rows(problem, dual)[0], first_rows(problem, dual)
        if not len(rows):
            return {"rows": rows}
        found, tangents = self._proof(dual, height, clock)
        if found.violators is not None and len(found.violators):
            raise NumericalError(f"the patterns cannot prove the height {height!r}")
        normals = arrangement.facets(parameters)[0] if tangents is None else tangents
        normals = (normals * parameters.extent)[np.count_nonzero(normals, axis=1) > 1]
        witness = {"rows": rows, "normals": normals}
        pool = kink(problem.sigma.at_zero, design @ self._vertices(design, tangents).T)
        for name, (_, linear, bends) in zip(("plus", "minus"), sides(problem, dual), strict=True):
            patterns, concave = np.arange(2 ** int((bends > 0).sum())), bends[bends < 0]
            solved = _solved(pool, linear, bends, patterns, clock)
            witness[name] = np.vstack([simplex.slopes / concave for _, simplex in solved])
        return witness

    def _vertices(self, design: Array, tangents: Array | None) -> Array:
        if tangents is None:
            return arrangement.exact_dictionary(self.problem.parameters, design)
        return arrangement.vertices(self.problem.parameters, design, tangents)

    def _proof(self, dual: Array, goal: float, clock: Clock) -> tuple[Height, Array | None]:
        """Also the tangents that a round set needed."""
        problem = self.problem
        parameters, design = problem.parameters, merged_rows(problem, dual)[0]
        if not len(design):
            return Height(0.0), None
        tangents = None if parameters.is_polytope else _first_tangents(parameters)
        programmes = [(linear, bends) for _, linear, bends in sides(problem, dual)]
        undecided = [np.arange(2 ** int((bends > 0).sum())) for _, bends in programmes]
        settled = 0.0
        while True:
            theta = self._vertices(design, tangents)
            pool, mixes, highest = kink(problem.sigma.at_zero, design @ theta.T), [], settled
            for side, (linear, bends) in enumerate(programmes):
                bounds, failing = _bound_patterns(pool, linear, bends, undecided[side], goal, clock)
                settled = max(settled, float(bounds[bounds <= goal].max(initial=0.0)))
                highest = max(highest, float(bounds.max(initial=0.0)))
                undecided[side] = undecided[side][bounds > goal]
                mixes.append(failing)
            rows = np.vstack(mixes)
            # The same inputs, from atoms moved onto the true boundary.
            inside, gauge = parameters.to_boundary(theta)
            rows_inside = rows * gauge / np.maximum(np.abs(rows) @ gauge, TINY)[:, None]
            atoms = Neurons.shallow(inside).topped(rows_inside)
            violators = union(
                atoms.take(np.abs(dual @ atoms.values(problem.sigma, problem.design)) > goal)
            )
            outside = rows.any(axis=0) & (gauge > 1 + FINEST)
            if (
                len(violators)
                or tangents is None
                or not outside.any()
                or len(tangents) > _MOST_TANGENTS
            ):
                return Height(highest, violators), tangents
            worst = np.argsort(-np.abs(rows).max(axis=0) * (gauge - 1))[
                : min(outside.sum(), _NEW_TANGENTS)
            ]
            tangents = np.unique(np.vstack([tangents, parameters.normals(theta[worst])[0]]), axis=0)


def _first_tangents(parameters: ParameterSet) -> Array:
    directions = np.random.default_rng(0).normal(
        size=(_FIRST_TANGENTS * parameters.d, parameters.d + 1)
    )
    return parameters.normals(np.vstack([directions, -directions]))[0]


def _solved(
    pool: Array, linear: Array, bends: Array, patterns: np.ndarray, clock: Clock
) -> Iterator[tuple[Array, SimplexBatch]]:
    """For a batch of patterns at a time, their bounds and their finished programmes."""
    convex, concave, random = bends > 0, bends < 0, np.random.default_rng(0)
    batch = math.ceil(_ENTRIES_AT_ONCE / (pool.shape[1] + concave.sum() ** 2))
    for start in range(0, len(patterns), batch):
        active = arrangement.subset_masks(patterns[start : start + batch], int(convex.sum()))
        gains = linear @ pool + (active * bends[convex]) @ pool[convex]
        simplex = SimplexBatch(pool[concave], len(gains), random)
        simplex.solve(np.zeros(int(concave.sum())), bends[concave], clock, gains)
        slopes = np.clip(simplex.slopes, bends[concave], 0.0)
        yield np.abs(gains + slopes @ pool[concave]).max(axis=1), simplex


def _bound_patterns(
    pool: Array, linear: Array, bends: Array, patterns: np.ndarray, goal: float, clock: Clock
) -> tuple[Array, Array]:
    """A bound for each pattern, and the best mixes of the pool for the highest above the goal."""
    bounds, heights, mixes = [np.zeros(0)], np.zeros(0), np.zeros((0, pool.shape[1]))
    for found, simplex in _solved(pool, linear, bends, patterns, clock):
        bounds.append(np.where(np.isnan(found), np.inf, found))
        if (failing := found > goal).any():
            heights = np.append(heights, found[failing])
            kept = np.argsort(-heights)[:_MOST_VIOLATORS]
            heights, mixes = (
                heights[kept],
                np.vstack([mixes, simplex.coefficients()[failing]])[kept],
            )
    return np.concatenate(bounds), mixes
