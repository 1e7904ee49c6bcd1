"""Exact pricing for kinked σ at depth 2.

p·σ(Xθ) is a convex part plus a concave part. Fixing which convex terms are active leaves a concave
programme, whose maximum has a dual bound; h_2(p) is the largest over all patterns.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave import over_weights as concave
from varspace.model import arrangement
from varspace.model.formulas import kink
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers.height import Height

_ENTRIES_AT_ONCE = 40_000
_RETRIES = 4


def merged_rows(problem: Problem, dual: Array) -> tuple[Array, Array]:
    """The distinct rows (x, 1) that p touches, and its total on each."""
    design, place = np.unique(problem.design, axis=0, return_inverse=True)
    total = np.bincount(place.ravel(), dual, len(design)).astype(float)
    return design[total != 0], total[total != 0]


def sides(problem: Problem, dual: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For p and −p: the design, and the multipliers of t and of ReLU(t) in ±p·σ(t)."""
    design, total = merged_rows(problem, dual)
    left, right = problem.sigma.at_zero
    for signed in (total, -total):
        yield design, left * signed, (right - left) * signed


def work(problem: Problem, dual: Array) -> float:
    """Patterns times the size of each one's programme."""
    if problem.d == 1 and problem.parameters.is_box:
        return 0.0
    d, total = problem.d, 0
    for _, _, bends in sides(problem, dual):
        convex = int((bends > 0).sum())
        total += arrangement.pattern_count(convex, d) * (len(bends) - convex + 5 * d + d * d)
    return float(min(total, 10**100))


def height(problem: Problem, dual: Array, goal: float, clock: Clock) -> Height:
    """Tight to 1e-10 if h_2(p) is near `goal` or above it."""
    parameters = problem.parameters
    if problem.d == 1 and parameters.is_box:
        design, total = merged_rows(problem, dual)
        theta = arrangement.line_vertices(parameters, design[:, 0])
        heights = np.abs(total @ kink(problem.sigma.at_zero, design @ theta.T))
        return Height(float(heights.max()), Neurons.shallow(theta[heights > goal]))
    highest, above = 0.0, [np.zeros((0, problem.d + 1))]
    for design, linear, bends in sides(problem, dual):
        convex, concave_rows = bends > 0, bends < 0
        patterns = arrangement.sign_patterns(arrangement.unit_rows(parameters, design[convex]))
        batch = max(64, _ENTRIES_AT_ONCE // (int(concave_rows.sum()) + 8))
        for start in range(0, len(patterns), batch):
            clock.check()
            active = np.unpackbits(patterns[start : start + batch], axis=1, count=int(convex.sum()))
            gains = linear @ design + (active * bends[convex]) @ design[convex]
            maximise = partial(
                concave.maximise, parameters, design[concave_rows], penalties=-bends[concave_rows],
                accuracy=1e-10 * goal, ignore_below=max(goal * (1 - 1e-3), min(highest, goal)),
            )  # fmt: skip
            theta, bounds = maximise(gains)
            # A degenerate programme can stall just short, by an amount that rounding decides.
            for attempt in range(_RETRIES):
                if (close := (bounds > goal) & (bounds < goal * (1 + 1e-6))).any():
                    again = maximise(gains[close], starts=theta[close] / (1 + attempt))[1]
                    bounds[close] = np.fmin(bounds[close], again)
            highest = max(highest, float(np.where(np.isnan(bounds), np.inf, bounds).max()))
            above.append(theta[bounds > goal])
    return Height(highest, Neurons.shallow(parameters.to_boundary(np.vstack(above))[0]))
