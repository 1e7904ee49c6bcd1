"""The allowances for rounding that provers share."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS
from varspace.model.free.monomials import exact_rank, exponents_up_to
from varspace.model.losses import duals
from varspace.model.outputs import by_output, inner
from varspace.model.problem import Problem

UNDERFLOW = 1e-200
"""Added to H for a p of order 1: relative margins say nothing about subnormal numbers."""

GAIN_ULPS = 4  # for each product p_i·y_i, and for the loss's own arithmetic on their sum


def ranges(problem: Problem) -> tuple[Array, float]:
    """A bound on |a_i| over all atoms for each row, and the product Π of the layers' Lipschitz
    constants. Both may be inf."""
    reach = problem.parameters.reach(problem.design)
    product = np.float64(1)
    sigma = problem.sigma
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(problem.depth - 1):
            reach, lipschitz = sigma.on_range(reach)
            product *= lipschitz
    return reach, float(product)


def rounding_margin(problem: Problem, dual: Array) -> float:
    """Added to every computed H: the worst case of a sum of its terms, each a little off."""
    sizes = np.abs(by_output(dual)).sum(axis=0)
    used = sizes != 0
    # The length of Pᵀa takes one more rounding for each further output.
    ulps = used.sum() + TERM_ULPS + problem.d + len(by_output(dual)) - 1
    reach, product = ranges(problem)
    # What underflows in the first layer is lost absolutely, and later layers magnify it.
    return float(ulps * sizes[used] @ (EPSILON * reach[used] + math.ulp(0.0) * product))


def allowances(problem: Problem, dual: Array) -> tuple[float, float]:
    """A lower bound on p·y, and all that rounding can add to H."""
    gain, moved = orthogonal_allowances(problem, dual)
    return gain, rounding_margin(problem, dual) + moved


def orthogonal_allowances(problem: Problem, dual: Array) -> tuple[float, float]:
    """For the nearest dual that is exactly orthogonal to the free part: a lower bound on p·y, and
    how much higher it can be."""
    y = problem.y
    distance = problem.free_span.distance_from_orthogonal(problem.design, dual)
    distance += problem.misfit.imbalance(dual)
    if duals.room(problem.misfit, dual) < distance:
        # Zeros leave no room, but they can stay while the other entries move.
        rows = np.flatnonzero(by_output(dual).any(axis=0))
        if 0 < len(rows) < len(dual) and _misses_nothing(part := problem.on_rows(rows), problem):
            return allowances(part, dual[rows])
        return 0.0, math.inf
    error = distance * problem.misfit.dual_slope()
    error += GAIN_ULPS * EPSILON * float(np.vdot(np.abs(dual), np.abs(y)))
    moved = float(np.linalg.norm(ranges(problem)[0])) * distance if distance else 0.0
    return inner(dual, y) - error, moved


def _misses_nothing(part: Problem, whole: Problem) -> bool:
    """Whether the free basis on some rows holds all that the free part can do there. A direction
    that is lost in their rounding is still free if other rows show it."""
    rank = part.free_basis.shape[1]
    points = np.unique(part.free_inputs[0], axis=0)
    if rank in (whole.free_basis.shape[1], len(points)):
        return True
    return rank == exact_rank(points, exponents_up_to(whole.free.degree, whole.d))


def of_order_one(dual: Array, height: float) -> tuple[Array, float]:
    """Both divided by a power of two, which is exact. No bound depends on the scale of p, but the
    squares of a tiny p would underflow."""
    exponent = math.frexp(float(np.abs(dual).max()))[1]
    with np.errstate(over="ignore"):
        return np.ldexp(dual, -exponent), float(np.ldexp(height, -exponent))
