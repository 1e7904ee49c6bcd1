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
from varspace.model.losses import Within
from varspace.model.losses.squares import Ellipsoid, Squares
from varspace.model.outputs import length, times, totals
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
        misfit = self.problem.misfit
        assert isinstance(misfit, Squares | Ellipsoid)
        multiplier = misfit.model.multiplier(float(np.linalg.norm(dual.T / misfit.model.scales)))
        return dual + times(misfit.shares, self.whole.y - self.problem.y) / (multiplier or np.inf)


def pooled(problem: Problem) -> Pooled | None:
    """None if the loss is of another kind, or no input has two targets."""
    if not isinstance(problem.misfit, Squares | Ellipsoid) or not problem.has_ties:
        return None
    means, error = _means(problem)
    roots = np.sqrt(problem.misfit.weights)
    shrinkage = 1 - _ulps(problem, _SCATTER_ULPS) * EPSILON
    about_means = length(times(roots, problem.y - means)) * shrinkage
    if about_means <= error:
        return None
    scatter = math.sqrt((about_means - error) * (about_means + error)) * shrinkage
    loss = problem.loss
    if isinstance(loss, Within):
        left = math.sqrt(max(loss.radius - scatter, 0.0) * (loss.radius + scatter))
        loss = Within((left + error) * (1 + _WEIGHTED_ULPS * EPSILON))
    return Pooled(problem, replace(problem, y=means, loss=loss), scatter, error)


def _means(problem: Problem) -> tuple[Array, float]:
    """ȳ for each row, and a bound on ‖√ω∘(its rounding error)‖."""
    y = problem.y
    weights = problem.misfit.weights
    place = problem.distinct_design[1]
    first = y[np.unique(place, return_index=True)[1]][place]
    of_place = np.bincount(place, weights)
    offsets = (totals(place, times(weights, y - first), len(of_place)).T / of_place).T
    means = first + offsets[place]

    roots = np.sqrt(weights)
    most_rows = np.bincount(place).max()
    sizes = length(times(roots, means)) + most_rows * length(times(roots, y - first))
    return means, _ulps(problem, 1) * EPSILON * sizes


def _ulps(problem: Problem, unweighted: int) -> int:
    return unweighted + (0 if problem.sample_weight is None else _WEIGHTED_ULPS)
