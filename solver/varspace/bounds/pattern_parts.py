"""What the provers that list activation patterns share.

p·σ(t) is a convex part plus a concave part. Fixing which convex terms are active leaves a concave
programme, whose maximum has a dual bound; h(p) is the largest over all patterns.
"""

import math
from collections.abc import Iterator

from varspace.common.checks import Array
from varspace.model.problem import Problem
from varspace.bounds.base import merged_rows

METHOD, DESCRIPTION = "patterns", "exact pricing over every activation pattern"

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
