"""The concave programme over W×B in unit coordinates, by the steps of `active_set`.

    maximise  c·ξ − Σ_j a_j·ReLU(x_j·ξ),   a_j ≥ 0

The results are ξ and multipliers α. A proof must clip α to [0, a] and recompute its bound
support(c − Σ α_j·x_j). Compiled code calls `maximise_one`; Python calls `maximise_some` in slices.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.concave.kernels import rotations
from varspace.concave.kernels.active_set import NOISE, Terms, change_side, move, plan
from varspace.kernels import sets
from varspace.kernels.compiler import integer, kernel

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

# Only rounding could make a programme cycle. Most end in a few steps for each variable.
_STEPS_PER_VARIABLE, _STEPS_PER_TERM = 200, 10
_BEYOND_THE_SET = 4.0  # times the number of variables: longer than any chord of the unit cube

# The places in `Workspace.counters` and `Workspace.numbers`.
_STEPS_LEFT, _COUNT, _RANK, _SEED = range(4)
_SCALE, _SLACK, _BOUND = range(3)


class Workspace(NamedTuple):
    """The points and faces in the variables of the method, and the programme under way.

    An ℓ¹ ball has the variables w⁺, w⁻ ≥ 0, and so 2d + 1 faces for 2^d. B = {0} has no variable.
    """

    rows: Array  # the points at length 1, and then the faces' normals
    lengths: Array  # of the points, and then the faces' offsets
    terms: Terms  # the rows that count in this programme
    sources: Indices  # the row of each term
    working: Indices  # the terms in the working set
    basis: Array
    triangle: Array
    vectors: Array  # ξ, the gradient, and two for intermediate results
    counters: Indices
    numbers: Array


@kernel
def _lift(vector: Array, geometry: Array, out: Array) -> float:
    """Write a linear function of ξ in the method's variables, at length 1. Returns its length."""
    size, largest, square = int(geometry[1]), 0.0, 0.0
    copied = size if geometry[0] == 1 else 0
    for k in range(len(out)):
        out[k] = -vector[k] if k < copied else vector[k - copied]
        largest = max(largest, abs(out[k]))
    if largest == 0:
        return 0.0
    for k in range(len(out)):
        out[k] /= largest  # or the squares could overflow
        square += out[k] * out[k]
    for k in range(len(out)):
        out[k] /= math.sqrt(square)
    return largest * math.sqrt(square)


@kernel
def workspace(points: Array, geometry: Array) -> Workspace:
    """For any number of programmes on these points, one after another."""
    order, size, n = geometry[0], int(geometry[1]), len(points)
    weights = 2 * size if order == 1 else size
    has_bias = size < points.shape[1] and (geometry[2] != 0 or geometry[3] != 0)
    width = weights + has_bias
    count = n + (0 if order == 2 else 2 * size + (order == 1)) + 2 * has_bias
    rows, lengths = np.empty((count, width)), np.empty(count)
    for j in range(n):
        lengths[j] = _lift(points[j], geometry, rows[j])
    for j in range(n, count):
        face = j - n
        for k in range(width):
            rows[j, k] = 0.0
        if has_bias and j >= count - 2:
            sign = 1.0 if j == count - 1 else -1.0
            rows[j, weights], lengths[j] = sign, geometry[3] if sign > 0 else -geometry[2]
        elif order != 1:
            rows[j, face // 2], lengths[j] = 1.0 if face % 2 else -1.0, 1.0
        elif face < weights:
            rows[j, face], lengths[j] = -1.0, 0.0
        else:
            lengths[j] = 1 / math.sqrt(weights)
            for k in range(weights):
                rows[j, k] = lengths[j]
    each = np.empty((6, count))
    terms = Terms(
        np.empty((width, count)), each[0], each[1], each[2], each[3], each[4], each[5],
        np.empty(count, np.int64),
    )  # fmt: skip
    counters = np.empty(_SEED + 1, np.int64)
    counters[_STEPS_LEFT] = 0
    return Workspace(
        rows, lengths, terms, np.empty(count, np.int64), np.empty(width, np.int64),
        np.empty((width, width)), np.empty((width, width)), np.empty((4, width)),
        counters, np.empty(_BOUND + 1),
    )  # fmt: skip


@kernel
def _begin(work: Workspace, geometry: Array, gain: Array, penalties: Array, start: Array) -> None:
    """Set up a programme at the point of the set nearest to `start`, with an empty working set."""
    rows, lengths, terms = work.rows, work.lengths, work.terms
    xi, gradient, n, count = work.vectors[0], work.vectors[1], len(penalties), 0
    sets.project(start, geometry)
    scale = length = _lift(gain, geometry, gradient)
    for j in range(n):
        scale += penalties[j] * lengths[j]
    scale = scale if scale > 0 else 1.0
    size, slack = int(geometry[1]), 1.0
    copied = size if geometry[0] == 1 else 0
    for k in range(len(xi)):
        xi[k] = -start[k] if k < copied else start[k - copied]
        xi[k] = max(xi[k], 0.0) if k < 2 * copied else xi[k]
        slack -= xi[k] * xi[k] if k < size else 0.0
        gradient[k] *= length / scale
        for i in range(len(xi)):
            work.basis[k, i] = 1.0 if i == k else 0.0
    for j in range(len(rows)):
        cost, level = (penalties[j] * lengths[j] / scale, 0.0) if j < n else (np.inf, -lengths[j])
        if cost > 0:
            for k in range(len(xi)):
                terms.columns[k, count] = rows[j, k]
                level += rows[j, k] * xi[k]
            side = 1.0 if level > 0 and j < n else -1.0
            for k in range(len(xi) if side > 0 else 0):
                gradient[k] -= cost * rows[j, k]
            terms.costs[count], terms.sides[count], terms.gaps[count] = cost, side, side * level
            work.sources[count] = j
            count += 1
    counters, numbers = work.counters, work.numbers
    counters[_STEPS_LEFT] = _STEPS_PER_VARIABLE * len(xi) + _STEPS_PER_TERM * count
    counters[_COUNT], counters[_RANK], counters[_SEED] = count, 0, 1
    numbers[_SCALE], numbers[_SLACK], numbers[_BOUND] = scale, max(slack, 0.0), np.inf


@kernel
def _judge(
    work: Workspace, geometry: Array, rank: int, multiplier: float, penalties: Array, alpha: Array
) -> tuple[float, int, float]:
    """At the best point of a subspace: write α if its bound is the best so far. Returns the value,
    the place in the working set of the kink to leave or −1, and the side to leave it on."""
    terms, vectors, size = work.terms, work.vectors, int(geometry[1])
    xi, gradient, found, rest = vectors[0], vectors[1], vectors[2], vectors[3]
    for k in range(len(xi)):
        rest[k] = gradient[k] - (multiplier * xi[k] if k < size else 0.0)
    rotations.coordinates(work.basis, integer(0), rank, rest, found)
    rotations.solve(work.triangle, rank, found)
    value, worst, leaving, side = 0.0, 0.0, -1, 0.0
    for k in range(len(xi)):
        value, rest[k] = value + gradient[k] * xi[k], gradient[k]
    for place in range(rank):
        j = work.working[place]
        excess = max(-found[place], found[place] - terms.costs[j])
        if excess > worst:
            worst, leaving, side = excess, place, 1.0 if found[place] > 0 else -1.0
        if terms.costs[j] < np.inf:
            found[place] = min(max(found[place], 0.0), terms.costs[j])
            for k in range(len(xi)):
                rest[k] -= found[place] * work.rows[work.sources[j], k]
    order = geometry[0]
    bound = sets.norm(rest, size, np.inf if order == 1 else 2.0 if order == 2 else 1.0)
    if len(xi) > (2 * size if order == 1 else size):
        bound += max(geometry[2] * rest[len(xi) - 1], geometry[3] * rest[len(xi) - 1])
    if bound < work.numbers[_BOUND]:
        work.numbers[_BOUND] = bound
        for j in range(len(alpha)):
            alpha[j] = 0.0
        for j in range(work.counters[_COUNT]):
            if terms.sides[j] > 0:
                alpha[work.sources[j]] = penalties[work.sources[j]]
        for place in range(rank):
            j = work.sources[work.working[place]]
            if j < len(alpha):
                alpha[j] = found[place] * work.numbers[_SCALE] / work.lengths[j]
    return value, leaving, side


@kernel
def maximise_some(
    work: Workspace,
    geometry: Array,
    gains: Array,
    penalties: Array,
    points: Array,
    alphas: Array,
    is_chained: bool,
    accuracy: float,
    floor: float,
    first: int,
    steps: int,
) -> int:
    """Spend `steps` on the programmes from `first` on. Returns the first that is not finished,
    which the next call must be given. Each ends within `accuracy`, or with a bound ≤ `floor`.

    `penalties` has a row for each, or one for all. Each starts at its row of `points`, or where the
    last one ended if `is_chained`, and leaves its ξ there.
    """
    terms, basis, triangle, working = work.terms, work.basis, work.triangle, work.working
    vectors, counters, numbers, size = work.vectors, work.counters, work.numbers, int(geometry[1])
    xi, gradient, step, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    ball, copied = size if geometry[0] == 2 else 0, size if geometry[0] == 1 else 0
    for index in range(first, len(gains)):
        point, costs = points[index], penalties[index % len(penalties)]
        if not counters[_STEPS_LEFT]:
            for k in range(len(point) if is_chained and index else 0):
                point[k] = points[index - 1, k]
            _begin(work, geometry, gains[index], costs, point)
        while counters[_STEPS_LEFT]:
            if steps <= 0:
                return index
            steps, counters[_STEPS_LEFT] = steps - 1, counters[_STEPS_LEFT] - 1
            rank, slack = counters[_RANK], numbers[_SLACK]
            slope, multiplier, square = plan(
                basis, triangle, rank, ball, xi, slack, gradient, step, direction
            )
            if slope > 0:
                limit = 1.0 if ball else _BEYOND_THE_SET * len(xi) / math.sqrt(slope)
                length, stop, passed, counters[_SEED] = move(
                    terms, counters[_COUNT], xi, gradient, direction, slope, limit, counters[_SEED]
                )
                # Recomputing this would lose half the digits where a subspace touches the ball.
                numbers[_SLACK] = (1 - length) * (slack + length * square)
                if stop >= 0:
                    row = work.rows[work.sources[stop]]
                    rotations.coordinates(basis, integer(0), len(xi), row, triangle[rank])
                    rotations.append(basis, triangle, rank)
                    working[rank], counters[_RANK] = stop, rank + 1
                if stop >= 0 or passed:
                    continue
            value, leaving, side = _judge(work, geometry, rank, multiplier, costs, alphas[index])
            enough = max(value + max(accuracy / numbers[_SCALE], NOISE), floor / numbers[_SCALE])
            if leaving < 0 or numbers[_BOUND] <= enough:
                counters[_STEPS_LEFT] = 0
            else:
                change_side(terms, working[leaving], side, gradient)
                terms.gaps[working[leaving]] = 0.0
                rotations.remove(basis, triangle, rank, leaving)
                for place in range(leaving, rank - 1):
                    working[place] = working[place + 1]
                counters[_RANK] = rank - 1
        for k in range(len(xi) - copied):
            point[k] = xi[k + copied] - (xi[k] if k < copied else 0.0)
    return len(gains)


@kernel
def maximise_one(
    points: Array,
    geometry: Array,
    gain: Array,
    penalties: Array,
    xi: Array,
    alpha: Array,
    accuracy: float,
    floor: float,
) -> float:
    """One programme from the start ξ to its end. Writes ξ and α, and returns α's bound as the
    method computed it, which is for steering only."""
    work = workspace(points, geometry)
    maximise_some(
        work, geometry, gain.reshape(1, -1), penalties.reshape(1, len(penalties)),
        xi.reshape(1, -1), alpha.reshape(1, len(alpha)), bool(integer(0)), accuracy, floor,
        integer(0), integer(sys.maxsize),
    )  # fmt: skip
    return work.numbers[_BOUND] * work.numbers[_SCALE]
