"""Under a loss that sees ‖√ω∘(f − y)‖₂, the targets at one input act through their mean ȳ.

By Pythagoras, ‖√ω∘(f − y)‖² = ‖√ω∘(f − ȳ)‖² + s², where s = ‖√ω∘(y − ȳ)‖ is their scatter. No
network can change s. Left in, it would use up the tolerance of a penalised objective, and make the
dual huge where it nearly fills a radius.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.problem import Problem

_SCATTER_ULPS = 2  # of a norm, and of the difference inside it
_WEIGHTED_ULPS = 4  # more, for the products with weights and their roots


@dataclass(frozen=True)
class Pooled:
    """`problem` has the means for targets, and its radius is what the scatter leaves."""

    whole: Problem
    problem: Problem
    scatter: float  # at most s
    error: float  # at least the distance from the computed means to the true ones

    def lower_bound(self, bound: float) -> float:
        """On the whole problem's objective, from one on the pooled problem's.

        Under a penalty, the root of twice the objective moves by at most `error` with the means.
        """
        if not self.whole.loss.is_penalised:
            return bound
        root = max(math.sqrt(2 * max(bound, 0.0)) - self.error, 0.0)
        return (root**2 + self.scatter**2) / 2 * (1 - _WEIGHTED_ULPS * EPSILON)

    def dual(self, dual: Array) -> Array:
        """The whole problem's, which is the multiple of the residual that the pooled one is."""
        loss = self.problem.loss
        weights = loss.weights_for(self.problem.y)
        multiplier = loss.multiplier(float(np.linalg.norm(dual / np.sqrt(weights))))
        return dual + weights * (self.whole.y - self.problem.y) / (multiplier or np.inf)


def pooled(problem: Problem) -> Pooled | None:
    """None if the loss is of another kind, or no input has two targets."""
    loss = problem.loss
    if not loss.is_radial or loss.interpolates or not problem.has_ties:
        return None
    means, error = _means(problem)
    roots = np.sqrt(loss.weights_for(problem.y))
    shrinkage = 1 - _ulps(problem, _SCATTER_ULPS) * EPSILON
    about_means = math.hypot(*roots * (problem.y - means)) * shrinkage
    if about_means <= error:
        return None
    scatter = math.sqrt((about_means - error) * (about_means + error)) * shrinkage
    left = loss.after_missing(scatter).widened(error).weighted(loss.sample_weight)
    return Pooled(problem, replace(problem, y=means, loss=left), scatter, error)


def _means(problem: Problem) -> tuple[Array, float]:
    """ȳ for each row, and a bound on ‖√ω∘(its rounding error)‖."""
    y = problem.y
    weights = problem.loss.weights_for(y)
    place = problem.distinct_design[1]
    first = y[np.unique(place, return_index=True)[1]][place]
    offsets = np.bincount(place, weights * (y - first)) / np.bincount(place, weights)
    means = first + offsets[place]

    roots = np.sqrt(weights)
    most_rows = np.bincount(place).max()
    sizes = math.hypot(*roots * means) + most_rows * math.hypot(*roots * (y - first))
    return means, _ulps(problem, 1) * EPSILON * sizes


def _ulps(problem: Problem, unweighted: int) -> int:
    return unweighted + (0 if problem.loss.sample_weight is None else _WEIGHTED_ULPS)
