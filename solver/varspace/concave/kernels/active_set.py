"""The steps of an active-set method for  max c·ξ − Σ_j a_j·ReLU(x_j·ξ − h_j).

A flat face of the set is a term with a_j = ∞. A round set adds ‖ξ[:ball]‖₂ ≤ 1, which leaves out at
most the last coordinate. The x_j have length 1, and the objective's terms sum to at most 1.

ξ stays on the kinks of a working set, and moves towards the best point of that subspace. A kink at
which the objective stops rising joins the set. At the best point, the multipliers α of the working
set either lie in [0, a] and prove it optimal, or name a kink to leave. The objective rises with
each move, so no state returns. Ties are broken by shifting kinks by less than a rounding error.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.concave.kernels import rotations
from varspace.concave.kernels.line_search import kinks_passed
from varspace.kernels.arrays import Indices, Matrix, Vector
from varspace.kernels.compiler import inner_kernel

Array = NDArray[np.float64]

EPSILON = sys.float_info.epsilon
NOISE = 4 * EPSILON  # the error in a component of the gradient: no move follows a smaller one
_PARALLEL = 16 * EPSILON  # a cosine this small between x_j and a move is the error of computing it
# Park and Miller's generator, for the shifts.
_MODULUS = 2**31 - 1
_MULTIPLIER = 48271


class Terms(NamedTuple):
    """One entry for each term."""

    columns: Matrix  # x_j, one per column
    costs: Vector  # a_j
    sides: Vector  # the sign of x_j·ξ − h_j; 0 in the working set
    gaps: Vector  # |x_j·ξ − h_j|. Only ever updated, so that it keeps the shifts
    speeds: Vector  # at which a move closes the gap
    distances: Vector  # and these three for the line search
    drops: Vector
    ahead: Indices


@inner_kernel
def towards_ball(
    basis: Array, triangle: Array, rank: int, ball: int, xi: Array, slack: float, step: Array
) -> tuple[float, float]:
    """step[rank:] holds the gradient's coordinates, and gets those of the move to the best point of
    the ball. `slack` is 1 − ‖ξ[:ball]‖². Returns the ball's multiplier and the move's length².

    Within the subspace, the ball has the radius² slack + ‖a‖², where a holds ξ's coordinates. So
    the move is g/μ − a for the gradient's coordinates g, with the multiplier μ = ‖g‖/radius.
    """
    radius_squared = slack
    pull = 0.0
    share = 1.0
    for i in range(rank, len(xi)):
        along = square = 0.0
        for k in range(ball):
            along += basis[i, k] * xi[k]
            square += basis[i, k] * basis[i, k]
        if i == rank:  # the one direction that may lie partly outside the ball's coordinates
            share = max(math.sqrt(square), EPSILON)
            along /= share
            step[i] /= share
        triangle[rank, i] = along
        radius_squared += along * along
        pull += step[i] * step[i]
    multiplier = math.sqrt(pull / max(radius_squared, EPSILON * EPSILON))
    square = 0.0
    for i in range(rank, len(xi)):
        step[i] = step[i] / multiplier - triangle[rank, i]
        square += step[i] * step[i]
    step[rank] /= share
    return multiplier, square


@inner_kernel
def change_side(terms: Terms, j: int, side: float, gradient: Array) -> None:
    """The gradient counts the terms on their positive side."""
    if side > 0 or terms.sides[j] > 0:
        weight = terms.costs[j] if side > 0 else -terms.costs[j]
        for k in range(len(gradient)):
            gradient[k] -= weight * terms.columns[k, j]
    terms.sides[j] = side


@inner_kernel
def move(
    terms: Terms,
    count: int,
    xi: Array,
    gradient: Array,
    direction: Array,
    slope: float,
    limit: float,
    seed: int,
) -> tuple[float, int, int, int]:
    """Move ξ by up to `limit` times `direction`, for as long as the objective rises. Returns that
    multiple, the kink that stopped it or −1, the number of kinks passed, and the next seed."""
    sides = terms.sides
    gaps = terms.gaps
    speeds = terms.speeds
    distances = terms.distances
    drops = terms.drops
    ahead = terms.ahead
    square = 0.0
    for j in range(count):
        speeds[j] = 0.0
    for k in range(len(xi)):
        component = direction[k]
        square += component * component
        for j in range(count):
            speeds[j] -= component * terms.columns[k, j]
    least = _PARALLEL * math.sqrt(square)
    found = 0
    for j in range(count):
        speeds[j] *= sides[j]
        if gaps[j] <= 0:
            seed = seed * _MULTIPLIER % _MODULUS
            gaps[j] = seed * (EPSILON / _MODULUS)
        ahead[found] = j
        found += (speeds[j] > least) & (gaps[j] < limit * speeds[j])  # a branch would mispredict
    for place in range(found):
        j = ahead[place]
        distances[j] = gaps[j] / speeds[j]
        drops[j] = terms.costs[j] * speeds[j]
    passed = kinks_passed(ahead, found, distances, drops, slope)
    stop = ahead[passed] if passed < found else -1
    length = distances[stop] if passed < found else limit
    for k in range(len(xi)):
        xi[k] += length * direction[k]
    for j in range(count):
        gaps[j] -= length * speeds[j]
    for place in range(min(passed + 1, found)):
        j = ahead[place]
        change_side(terms, j, 0.0 if j == stop else -sides[j], gradient)
        gaps[j] = 0.0 if j == stop else -gaps[j]
    return length, stop, passed, seed


@inner_kernel
def plan(
    basis: Array,
    triangle: Array,
    rank: int,
    ball: int,
    xi: Array,
    slack: float,
    gradient: Array,
    step: Array,
    direction: Array,
) -> tuple[float, float, float]:
    """Write the next move to `direction`. Returns the objective's slope along it, which is 0 at the
    best point of the subspace; then the two results of `towards_ball`."""
    size = len(xi)
    if 0 < ball < size and rank < size:
        # Turn the free directions so that only the first changes the last coordinate.
        for i in range(size):
            triangle[rank, i] = basis[i, size - 1]
        rotations.append(basis, triangle, rank)
    rotations.coordinates(basis, rank, size, gradient, step)
    slope = multiplier = square = 0.0
    for i in range(rank, size):
        slope += step[i] * step[i]
    if slope <= NOISE * NOISE:
        return 0.0, 0.0, 0.0
    if ball:
        multiplier, square = towards_ball(basis, triangle, rank, ball, xi, slack, step)
        if multiplier * math.sqrt(square) <= NOISE:
            return 0.0, multiplier, 0.0
        slope = multiplier * (square + slack) / 2  # gradient·direction, without its cancellation
    for k in range(size):
        direction[k] = 0.0
    for i in range(rank, size):
        component = step[i]
        for k in range(size):
            direction[k] += component * basis[i, k]
    return slope, multiplier, square
