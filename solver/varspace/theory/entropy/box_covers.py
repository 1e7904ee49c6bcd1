"""Upper bounds on the log packing number of B_L on a box: docs/mathematics/entropy.md.

`problem` is the class on the box's farthest corner. Every choice of shares gives a valid bound.
"""

import math

import numpy as np
from scipy.special import log_ndtr

from varspace.bounds.rounding import ranges
from varspace.common.checks import Array
from varspace.model.problem import Problem
from varspace.theory.complexity.peeling import peeling_terms
from varspace.theory.domain import Domain
from varspace.theory.entropy.lattice import log_count_above

_CELL_SHARES = np.arange(1, 64) / 64  # of ε, for what a function can do inside a cell
_GRID_SHARES = 0.5 ** np.arange(2, 10)  # of ε, for the cells and again for the levels
_DECAY = 2**-0.5  # of the steps from level to level; above 1/2, so that fine levels round to 0
_PEAKS = np.arange(-1, 8)  # the levels with the largest step, around the one that theory suggests
_MOST_LEVELS = 1000  # 2^level must be a float


def upper_bounds(problem: Problem, box: Domain, eps: float, order: float) -> dict[str, float]:
    """Each bound that applies, by name. Some may be inf."""
    (size,), product = ranges(problem)
    if eps >= 2 * size:
        return {"diameter": 0.0}
    with np.errstate(over="ignore", divide="ignore"):
        bounds = {
            "Lipschitz": _by_lipschitz(problem, box, eps, size, product),
            "shattering": _by_shattering(problem, box, eps, size, product),
        }
        if order < math.inf:
            in_l2 = eps * (eps / (2 * size)) ** max(order / 2 - 1, 0.0)
            bounds["Sudakov"] = _by_sudakov(problem, in_l2)
        if problem.d == 1:
            bounds["slopes"] = _by_slopes(problem, box, eps, size)
    return bounds


def _by_sudakov(problem: Problem, eps: float) -> float:
    errors, widths = peeling_terms(problem)
    ratios = widths / np.maximum(eps - 2 * errors, 0.0)
    return float(-log_ndtr(-math.sqrt(2) * ratios.min()))


def _log_cells(problem: Problem, box: Domain, product: float, changes: Array) -> Array:
    """Of a grid in which no function moves by more than `changes` from its cell's centre."""
    slope = product * problem.parameters.weight_support(np.ones(problem.d))
    along = np.ceil(slope * box.half_sides / changes[:, None])
    return np.log(np.maximum(along, 1.0)).sum(axis=1)


def _by_lipschitz(problem: Problem, box: Domain, eps: float, size: float, product: float) -> float:
    support = problem.parameters.weight_support
    shares = _CELL_SHARES
    along_axis = support(np.eye(problem.d)).max() / support(np.ones(problem.d))
    choices = 2 * np.ceil(along_axis * shares / (1 - shares)) + 1
    first = np.ceil(2 * size / ((1 - shares) * eps))
    later = np.expm1(_log_cells(problem, box, product, shares * eps / 2))
    return float((np.log(first) + later * np.log(choices)).min())


def _by_shattering(problem: Problem, box: Domain, eps: float, size: float, product: float) -> float:
    steps = _GRID_SHARES * eps
    errors, widths = peeling_terms(problem)
    log_pairs = _log_cells(problem, box, product, steps / 2) + np.log1p(2 * size / steps)
    margins = eps / 2 - steps
    shattered = (widths / np.maximum(margins[:, None] - errors, 0.0)).min(axis=1) ** 2
    mistakes = _log_subsets(log_pairs, shattered) / math.log(2)
    return float(_log_subsets(log_pairs, mistakes).min())


def _log_subsets(log_items: Array, most: Array) -> Array:
    """At least the log of the number of subsets with up to `most` members."""
    log_most = np.minimum(np.log(most), log_items)
    return np.exp(log_most) * (1 + log_items - log_most)


def hat_sum(problem: Problem, box: Domain) -> float:
    """S: with one input, the hats of level j have coefficients of ℓ¹ norm at most S/2^j."""
    growth = problem.sigma.variation_growth
    total = ranges(problem)[1] if growth is None else np.float64(growth) ** (problem.depth - 1)
    return float(total * problem.parameters.weight_support(box.half_sides))


def _by_slopes(problem: Problem, box: Domain, eps: float, size: float) -> float:
    total = hat_sum(problem, box)
    levels = np.arange(-1.0, _MOST_LEVELS)  # −1 is for the values at the two ends
    peaks = np.maximum(np.round(np.log2(total / eps) / 2) + _PEAKS, -1.0)[:, None]
    if not 3 * peaks.max() < _MOST_LEVELS:
        return math.inf
    shares = _DECAY ** np.abs(levels - peaks) * (1 - _DECAY) / (1 + _DECAY - _DECAY ** (peaks + 2))
    hats = np.exp2(levels[1:])
    steps = shares[:, 1:]
    sums = total / eps / (hats * steps)
    radii = np.floor(np.minimum(2 * sums, sums + hats / 2))
    ends = 2 * np.log(np.ceil(2 * size / eps / shares[:, 0]))
    totals = ends + log_count_above(hats, radii).sum(axis=1)
    return float(np.where(radii[:, -1] > 0, np.inf, totals).min())
