"""Exact pricing for kinked σ at depth 3: one binary per convex term, and an LP for each choice.

K_2 is the hull of an explicit list of atoms, or lies inside one when W is round. Every choice of
the binaries is bounded by weak duality, so nothing rests on a solver's tolerances.
"""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave.over_atoms import Walks
from varspace.model import arrangement
from varspace.model.formulas import kink
from varspace.model.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet
from varspace.provers.height import Height
from varspace.provers.patterns import merged_rows, sides

_ENTRIES_AT_ONCE = 400_000
_MOST_TANGENTS = 500


def work(problem: Problem, dual: Array) -> float:
    """Patterns times the size of each one's programme, in the units of depth 2."""
    parameters, n = problem.parameters, len(merged_rows(problem, dual)[1])
    if problem.d > (4 if parameters.is_polytope else 2):
        return np.inf
    lines = arrangement.vertex_work(
        parameters, n + (0 if parameters.is_polytope else 60 * problem.d)
    )
    patterns = sum(2.0 ** min((bends > 0).sum(), 300) for _, _, bends in sides(problem, dual))
    passes = 1 if parameters.is_polytope else 8  # an enclosure is tightened many times
    return float(passes * patterns * (n + lines * n / 400) + 10 * lines)


def height(problem: Problem, dual: Array, goal: float, clock: Clock) -> Height:
    parameters, design = problem.parameters, merged_rows(problem, dual)[0]
    tangents = None if parameters.is_polytope else _first_tangents(parameters)
    programmes = [(linear, bends) for _, linear, bends in sides(problem, dual)]
    undecided = [np.arange(2 ** int((bends > 0).sum())) for _, bends in programmes]
    settled = 0.0
    while True:
        if tangents is None:
            theta = arrangement.exact_dictionary(parameters, design)
        else:
            theta = arrangement.vertices(parameters, design, tangents)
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
        rows_inside = rows * gauge / np.maximum(np.abs(rows) @ gauge, 1e-300)[:, None]
        atoms = Neurons.shallow(inside).topped(rows_inside)
        violators = union(
            atoms.take(np.abs(dual @ atoms.values(problem.sigma, problem.design)) > goal)
        )
        outside = rows.any(axis=0) & (gauge > 1 + 1e-10)
        if (
            len(violators)
            or tangents is None
            or not outside.any()
            or len(tangents) > _MOST_TANGENTS
        ):
            return Height(highest, violators)
        worst = np.argsort(-np.abs(rows).max(axis=0) * (gauge - 1))[: min(outside.sum(), 60)]
        tangents = np.unique(np.vstack([tangents, parameters.normals(theta[worst])[0]]), axis=0)


def _first_tangents(parameters: ParameterSet) -> Array:
    directions = np.random.default_rng(0).normal(size=(12 * parameters.d, parameters.d + 1))
    return parameters.normals(np.vstack([directions, -directions]))[0]


def _bound_patterns(
    pool: Array, linear: Array, bends: Array, patterns: np.ndarray, goal: float, clock: Clock
) -> tuple[Array, Array]:
    """A bound for each pattern, and the best mixes of the pool for the highest above the goal."""
    convex, concave = bends > 0, bends < 0
    bounds, mixes = np.empty(len(patterns)), np.zeros((0, pool.shape[1]))
    heights, random = np.zeros(0), np.random.default_rng(0)
    batch = max(16, _ENTRIES_AT_ONCE // (pool.shape[1] + int(concave.sum()) ** 2))
    for start in range(0, len(patterns), batch):
        active = arrangement.subset_masks(patterns[start : start + batch], int(convex.sum()))
        gains = linear @ pool + (active * bends[convex]) @ pool[convex]
        walks = Walks(pool[concave], len(gains), random)
        walks.run(np.zeros(int(concave.sum())), bends[concave], clock, gains)
        slopes = np.clip(walks.slopes, bends[concave], 0.0)
        found = bounds[start : start + batch] = np.abs(gains + slopes @ pool[concave]).max(axis=1)
        if (failing := found > goal).any():
            heights = np.append(heights, found[failing])
            kept = np.argsort(-heights)[:200]
            heights, mixes = heights[kept], np.vstack([mixes, walks.coefficients()[failing]])[kept]
    return np.where(np.isnan(bounds), np.inf, bounds), mixes
