"""Exact pricing for kinked σ at depth 2.

p·σ(Xθ) is a convex part plus a concave part. Fixing which convex terms are active leaves a concave
programme, whose maximum has a dual bound; h_2(p) is the largest over all patterns.
"""

import math
from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.concave import over_weights
from varspace.model import arrangement
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers.base import Height, Prover, merged_rows

_ENTRIES_AT_ONCE = 40_000
_WORK_PER_SECOND = 2e6  # patterns times the size of each one's programme
_MOST_WORK = 3e9  # the patterns alone would then fill the memory
_NEAR_THE_GOAL = 1e-3  # a programme further below it is left unfinished


def sides(problem: Problem, dual: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For p and −p: the design, and the multipliers of t and of ReLU(t) in ±p·σ(t)."""
    design, total = merged_rows(problem, dual)
    left, right = problem.sigma.at_zero
    for signed in (total, -total):
        yield design, left * signed, (right - left) * signed


def seconds_for(work: float) -> float:
    return work / _WORK_PER_SECOND if work <= _MOST_WORK else math.inf


class Patterns(Prover):
    method, description = "patterns", "exact pricing over every activation pattern"

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1 and problem.depth == 2 and not problem.has_hinge_atoms

    def cost(self, dual: Array, summits: int) -> float:
        d, work = self.problem.d, 0
        for _, _, bends in sides(self.problem, dual):
            convex = int((bends > 0).sum())
            size = len(bends) - convex + d * (d + 5)  # its terms, its matrix and its facets
            work += arrangement.pattern_count(convex, d) * size
        return seconds_for(work)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """Tight if h_2(p) is near `goal` or above it."""
        parameters = self.problem.parameters
        highest, above = 0.0, [np.zeros((0, self.problem.d + 1))]
        for design, linear, bends in sides(self.problem, dual):
            if not len(design):
                break
            convex, concave = bends > 0, bends < 0
            patterns = arrangement.sign_patterns(arrangement.unit_rows(parameters, design[convex]))
            batch = math.ceil(_ENTRIES_AT_ONCE / (concave.sum() + design.shape[1]))
            for start in range(0, len(patterns), batch):
                clock.check()
                active = np.unpackbits(patterns[start:][:batch], axis=1, count=int(convex.sum()))
                gains = linear @ design + (active * bends[convex]) @ design[convex]
                theta, bounds = over_weights.maximise(
                    parameters, design[concave], gains, -bends[concave], accuracy=FINEST * goal,
                    ignore_below=max(goal * (1 - _NEAR_THE_GOAL), min(highest, goal)), clock=clock,
                )  # fmt: skip
                highest = max(highest, float(np.where(np.isnan(bounds), np.inf, bounds).max()))
                above.append(theta[bounds > goal])
        return Height(highest, Neurons.shallow(parameters.to_boundary(np.vstack(above))[0]))
