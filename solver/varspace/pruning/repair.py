"""What it would cost to turn a network that fits closely into one that fits exactly."""

from functools import cached_property

import numpy as np

from varspace.bounds.rounding import ranges
from varspace.common.checks import Array, Indices
from varspace.common.tolerances import ROUNDING
from varspace.model.outputs import lengths
from varspace.model.problem import Problem
from varspace.pruning.pruned import Pruned


def is_closed(problem: Problem, fit: Pruned, lower_bound: float, tol: float) -> bool:
    """Whether the gap is within `tol`, once the cost of repairing the residual is counted."""
    allowed = tol * fit.objective
    if fit.objective + fit.repair_cost - lower_bound > allowed:
        return False
    return Rises(problem).cost_of_missing(fit.fitted, fit.network.norm) <= allowed


class Rises:
    """The steps from each input to its nearest neighbour, over which an interpolant must rise."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def cost_of_missing(self, fitted: Array, norm: float) -> float:
        """The least norm of a network that interpolates the residual r between nearest neighbours.

        It is at least |r_i − r_j| / (Π·sup |w·(x_i − x_j)|), with Π the product of the layers'
        Lipschitz constants. A dual shows the same cost, but only if its programme could tell the
        two inputs apart. What the rounding of the data explains is left out.
        """
        problem = self._problem
        if not problem.loss.interpolates or len(self._points) < 2:
            return 0.0
        if not 0 < self._lipschitz < np.inf:
            return 0.0
        y = problem.y[self._rows]
        residuals = y - fitted[self._rows]
        rounding = ROUNDING * (lengths(y) + norm * self._most_rise(self._points))
        nearest = self._nearest
        missed = lengths(residuals - residuals[nearest]) - rounding - rounding[nearest]
        rises = self._most_rise(self._points - self._points[nearest])
        return float((missed / np.where(rises > 0, rises, np.inf)).max(initial=0.0))

    def _most_rise(self, steps: Array) -> Array:
        return self._lipschitz * self._problem.parameters.weight_support(steps)

    @cached_property
    def _points(self) -> Array:
        return self._problem.distinct_design[0][:, :-1]

    @cached_property
    def _lipschitz(self) -> float:
        return ranges(self._problem)[1]

    @cached_property
    def _rows(self) -> Indices:
        return np.unique(self._problem.distinct_design[1], return_index=True)[1]

    @cached_property
    def _nearest(self) -> Indices:
        return nearest_neighbours(self._points)


def nearest_neighbours(points: Array) -> Indices:
    """For each of two or more distinct points in sorted order, the nearest other one."""
    if points.shape[1] == 1:
        gaps = np.pad(np.diff(points[:, 0]), 1, constant_values=np.inf)
        return np.arange(len(points)) + np.where(gaps[:-1] < gaps[1:], -1, 1)
    from scipy.spatial import KDTree  # slow to load

    return KDTree(points).query(points, k=[2])[1][:, 0]
