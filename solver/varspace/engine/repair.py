"""What it would cost to turn a network that fits closely into one that fits exactly."""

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
    return cost_of_missed_slopes(problem, fit) <= allowed


def cost_of_missed_slopes(problem: Problem, fit: Pruned) -> float:
    """The least norm of a network that interpolates the residual r between nearest neighbours.

    It is at least |r_i − r_j| / (Π·sup |w·(x_i − x_j)|), with Π the product of the layers'
    Lipschitz constants. A dual shows the same cost, but only if its programme could tell the two
    inputs apart. What the rounding of the data explains is left out.
    """
    design, place = problem.distinct_design
    lipschitz = ranges(problem)[1]
    if not problem.loss.interpolates or len(design) < 2 or not 0 < lipschitz < np.inf:
        return 0.0
    rows = np.unique(place, return_index=True)[1]
    points = design[:, :-1]
    residuals = (problem.y - fit.fitted)[rows]

    def most_rise(steps: Array) -> Array:
        return lipschitz * problem.parameters.weight_support(steps)

    rounding = ROUNDING * (lengths(problem.y[rows]) + fit.network.norm * most_rise(points))
    nearest = nearest_neighbours(points)
    missed = lengths(residuals - residuals[nearest]) - rounding - rounding[nearest]
    rises = most_rise(points - points[nearest])
    return float((missed / np.where(rises > 0, rises, np.inf)).max(initial=0.0))


def nearest_neighbours(points: Array) -> Indices:
    """For each of two or more distinct points in sorted order, the nearest other one."""
    if points.shape[1] == 1:
        gaps = np.pad(np.diff(points[:, 0]), 1, constant_values=np.inf)
        return np.arange(len(points)) + np.where(gaps[:-1] < gaps[1:], -1, 1)
    from scipy.spatial import KDTree  # slow to load

    return KDTree(points).query(points, k=[2])[1][:, 0]
