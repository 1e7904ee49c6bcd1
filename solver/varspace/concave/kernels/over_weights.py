"""The concave programme over W×B in unit coordinates, by the steps of `active_set`.

    maximise  c·ξ − Σ_j a_j·ReLU(x_j·ξ),   a_j ≥ 0

The results are ξ and multipliers α. A proof must clip α to [0, a] and recompute its bound
support(c − Σ α_j·x_j).

The method has variables of its own. An ℓ¹ ball gets w⁻, w⁺ ≥ 0 with w = w⁺ − w⁻, and so has
2d + 1 faces in place of 2^d. B = {0} gets no variable.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.concave.kernels import rotations
from varspace.concave.kernels.active_set import NOISE, Terms, change_side, move, plan
from varspace.kernels import sets
from varspace.kernels.arrays import Axes, Indices, Matrix, Vector
from varspace.kernels.compiler import inner_kernel, kernel, outer_kernel
from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]

# Only rounding could make a programme cycle. Most end in a few steps for each variable.
_STEPS_PER_VARIABLE = 200
_STEPS_PER_TERM = 10
_BEYOND_THE_SET = 4.0  # times the number of variables: longer than any chord of the unit cube

_STATE = np.dtype(
    [
        ("steps_left", np.int64),  # 0 if no programme is under way
        ("count", np.int64),  # of the terms
        ("rank", np.int64),  # the size of the working set
        ("seed", np.int64),  # for the shifts that break ties
        ("scale", np.float64),  # by which the objective was divided
        ("slack", np.float64),  # 1 − ‖w‖², for a round set
        ("bound", np.float64),  # the best so far
    ]
)


class Workspace(NamedTuple):
    """The points and faces in the variables of the method, and the programme under way."""

    rows: Matrix  # the points at length 1, and then the faces' normals
    lengths: Vector  # of the points, and then the faces' offsets
    terms: Terms  # the rows that count in this programme
    sources: Indices  # the row of each term
    working: Indices  # the terms in the working set
    basis: Matrix  # with `triangle`, the QR factors of the working set
    triangle: Matrix
    xi: Vector
    gradient: Vector
    coordinates: Vector  # of a vector in `basis`
    direction: Vector
    state: Annotated[np.ndarray, Axes(1, _STATE)]  # one record


@inner_kernel
def _lift(vector: Array, geometry: Geometry, out: Array) -> float:
    """Write a linear function of ξ in the method's variables, at length 1. Returns its length."""
    negatives = geometry.size if geometry.order == 1 else 0
    largest = 0.0
    for k in range(len(out)):
        out[k] = -vector[k] if k < negatives else vector[k - negatives]
        largest = max(largest, abs(out[k]))
    if largest == 0:
        return 0.0
    square = 0.0
    for k in range(len(out)):
        out[k] /= largest  # or the squares could overflow
        square += out[k] * out[k]
    for k in range(len(out)):
        out[k] /= math.sqrt(square)
    return largest * math.sqrt(square)


@kernel
def workspace(points: Matrix, geometry: Geometry) -> Workspace:
    """For any number of programmes on these points, one after another."""
    order = geometry.order
    size = geometry.size
    n = len(points)
    weights = 2 * size if order == 1 else size
    has_bias = size < points.shape[1] and (geometry.low != 0 or geometry.high != 0)
    width = weights + has_bias
    faces_of_ball = 0 if order == 2 else 2 * size + (order == 1)
    count = n + faces_of_ball + 2 * has_bias

    rows = np.empty((count, width))
    lengths = np.empty(count)
    for j in range(n):
        lengths[j] = _lift(points[j], geometry, rows[j])
    for j in range(n, count):
        face = j - n
        for k in range(width):
            rows[j, k] = 0.0
        if face >= faces_of_ball:  # −b ≤ −low, and then b ≤ high
            is_upper = j == count - 1
            rows[j, weights] = 1.0 if is_upper else -1.0
            lengths[j] = geometry.high if is_upper else -geometry.low
        elif order != 1:  # ±w_k ≤ 1
            rows[j, face // 2] = 1.0 if face % 2 else -1.0
            lengths[j] = 1.0
        elif face < weights:  # w⁻, w⁺ ≥ 0
            rows[j, face] = -1.0
            lengths[j] = 0.0
        else:  # Σ (w⁻ + w⁺) ≤ 1
            lengths[j] = 1 / math.sqrt(weights)
            for k in range(weights):
                rows[j, k] = lengths[j]

    terms = Terms(
        columns=np.empty((width, count)),
        costs=np.empty(count),
        sides=np.empty(count),
        gaps=np.empty(count),
        speeds=np.empty(count),
        distances=np.empty(count),
        drops=np.empty(count),
        ahead=np.empty(count, np.int64),
    )
    state = np.empty(1, _STATE)
    state[0]["steps_left"] = 0
    return Workspace(
        rows=rows,
        lengths=lengths,
        terms=terms,
        sources=np.empty(count, np.int64),
        working=np.empty(width, np.int64),
        basis=np.empty((width, width)),
        triangle=np.empty((width, width)),
        xi=np.empty(width),
        gradient=np.empty(width),
        coordinates=np.empty(width),
        direction=np.empty(width),
        state=state,
    )


@inner_kernel
def _place(start: Array, geometry: Geometry, xi: Array) -> float:
    """Write a point of the set in the method's variables. Returns the slack 1 − ‖w‖²."""
    negatives = geometry.size if geometry.order == 1 else 0
    slack = 1.0
    for k in range(len(xi)):
        xi[k] = -start[k] if k < negatives else start[k - negatives]
        if k < 2 * negatives:
            xi[k] = max(xi[k], 0.0)
        if k < geometry.size:
            slack -= xi[k] * xi[k]
    return max(slack, 0.0)


@inner_kernel
def _gather_terms(work: Workspace, penalties: Array, scale: float) -> int:
    """List the faces and the points with a_j > 0, each with the side that ξ is on, and take
    a_j·x_j off the gradient where that side is positive. Returns the number of terms."""
    rows = work.rows
    terms = work.terms
    xi = work.xi
    count = 0
    for j in range(len(rows)):
        is_point = j < len(penalties)
        cost = penalties[j] * work.lengths[j] / scale if is_point else np.inf
        if not cost > 0:
            continue
        level = 0.0 if is_point else -work.lengths[j]
        for k in range(len(xi)):
            terms.columns[k, count] = rows[j, k]
            level += rows[j, k] * xi[k]
        side = 1.0 if level > 0 and is_point else -1.0
        if side > 0:
            for k in range(len(xi)):
                work.gradient[k] -= cost * rows[j, k]
        terms.costs[count] = cost
        terms.sides[count] = side
        terms.gaps[count] = side * level
        work.sources[count] = j
        count += 1
    return count


@inner_kernel
def _begin(
    work: Workspace, geometry: Geometry, gain: Array, penalties: Array, start: Array
) -> None:
    """Set up a programme at the point of the set nearest to `start`, with an empty working set.

    The objective is divided by ‖c‖ + Σ a_j·‖x_j‖, so that its terms sum to at most 1.
    """
    width = len(work.xi)
    length = _lift(gain, geometry, work.gradient)
    scale = length
    for j in range(len(penalties)):
        scale += penalties[j] * work.lengths[j]
    scale = scale if scale > 0 else 1.0
    for k in range(width):
        work.gradient[k] *= length / scale
        for i in range(width):
            work.basis[k, i] = 1.0 if i == k else 0.0

    sets.project(start, geometry)
    slack = _place(start, geometry, work.xi)
    count = _gather_terms(work, penalties, scale)
    state = work.state[0]
    state["steps_left"] = _STEPS_PER_VARIABLE * width + _STEPS_PER_TERM * count
    state["count"] = count
    state["rank"] = 0
    state["seed"] = 1
    state["scale"] = scale
    state["slack"] = slack
    state["bound"] = np.inf


@inner_kernel
def _support(vector: Array, geometry: Geometry) -> float:
    """sup vector·ξ over the set, for a vector in the method's variables."""
    order = geometry.order
    dual_order = np.inf if order == 1 else 2.0 if order == 2 else 1.0
    support = sets.norm(vector, geometry.size, dual_order)
    weights = 2 * geometry.size if order == 1 else geometry.size
    if len(vector) > weights:
        support += max(geometry.low * vector[weights], geometry.high * vector[weights])
    return support


@inner_kernel
def _write_multipliers(work: Workspace, found: Array, penalties: Array, alpha: Array) -> None:
    """α_j is a_j on the positive side of a kink, 0 on the negative, and as `found` on the kink."""
    state = work.state[0]
    for j in range(len(alpha)):
        alpha[j] = 0.0
    for term in range(state["count"]):
        if work.terms.sides[term] > 0:
            alpha[work.sources[term]] = penalties[work.sources[term]]
    for place in range(state["rank"]):
        j = work.sources[work.working[place]]
        if j < len(alpha):
            alpha[j] = found[place] * state["scale"] / work.lengths[j]


@inner_kernel
def _test_optimality(
    work: Workspace, geometry: Geometry, multiplier: float, penalties: Array, alpha: Array
) -> tuple[float, int, float]:
    """At the best point of a subspace, solve  gradient = multiplier·w + Σ α_j·x_j  over the working
    set. Clipped to [0, a], these α give a bound, and are written down if it is the best so far.

    Returns the value; the place in the working set of the α_j that lies furthest outside [0, a_j],
    or −1 if none does; and the side on which to leave that kink.
    """
    state = work.state[0]
    rank = state["rank"]
    xi = work.xi
    gradient = work.gradient
    found = work.coordinates
    rest = work.direction
    for k in range(len(xi)):
        rest[k] = gradient[k] - (multiplier * xi[k] if k < geometry.size else 0.0)
    rotations.coordinates(work.basis, 0, rank, rest, found)
    rotations.solve(work.triangle, rank, found)

    value = 0.0
    for k in range(len(xi)):
        value += gradient[k] * xi[k]
        rest[k] = gradient[k]
    worst = 0.0
    leaving = -1
    side = 0.0
    for place in range(rank):
        term = work.working[place]
        cost = work.terms.costs[term]
        excess = max(-found[place], found[place] - cost)
        if excess > worst:
            worst = excess
            leaving = place
            side = 1.0 if found[place] > 0 else -1.0
        if cost < np.inf:  # the support function accounts for the faces
            found[place] = min(max(found[place], 0.0), cost)
            for k in range(len(xi)):
                rest[k] -= found[place] * work.rows[work.sources[term], k]

    bound = _support(rest, geometry)
    if bound < state["bound"]:
        state["bound"] = bound
        _write_multipliers(work, found, penalties, alpha)
    return value, leaving, side


@inner_kernel
def _join_kink(work: Workspace, term: int) -> None:
    state = work.state[0]
    rank = state["rank"]
    row = work.rows[work.sources[term]]
    rotations.coordinates(work.basis, 0, len(row), row, work.triangle[rank])
    rotations.append(work.basis, work.triangle, rank)
    work.working[rank] = term
    state["rank"] = rank + 1


@inner_kernel
def _leave_kink(work: Workspace, leaving: int, side: float) -> None:
    state = work.state[0]
    rank = state["rank"]
    term = work.working[leaving]
    change_side(work.terms, term, side, work.gradient)
    work.terms.gaps[term] = 0.0
    rotations.remove(work.basis, work.triangle, rank, leaving)
    for place in range(leaving, rank - 1):
        work.working[place] = work.working[place + 1]
    state["rank"] = rank - 1


@outer_kernel
def maximise_some(
    work: Workspace,
    geometry: Geometry,
    gains: Matrix,
    penalties: Matrix,
    points: Matrix,
    alphas: Matrix,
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
    state = work.state[0]
    xi = work.xi
    gradient = work.gradient
    direction = work.direction
    ball = geometry.size if geometry.order == 2 else 0
    negatives = geometry.size if geometry.order == 1 else 0
    for index in range(first, len(gains)):
        point = points[index]
        costs = penalties[index % len(penalties)]
        if not state["steps_left"]:
            if is_chained and index:
                for k in range(len(point)):
                    point[k] = points[index - 1, k]
            _begin(work, geometry, gains[index], costs, point)

        while state["steps_left"]:
            if steps <= 0:
                return index
            steps -= 1
            state["steps_left"] -= 1
            slack = state["slack"]
            slope, multiplier, square = plan(
                work.basis,
                work.triangle,
                state["rank"],
                ball,
                xi,
                slack,
                gradient,
                work.coordinates,
                direction,
            )
            if slope > 0:
                limit = 1.0 if ball else _BEYOND_THE_SET * len(xi) / math.sqrt(slope)
                length, stop, passed, state["seed"] = move(
                    work.terms, state["count"], xi, gradient, direction, slope, limit, state["seed"]
                )
                # Recomputing this would lose half the digits where a subspace touches the ball.
                state["slack"] = (1 - length) * (slack + length * square)
                if stop >= 0:
                    _join_kink(work, stop)
                if stop >= 0 or passed:
                    continue

            value, leaving, side = _test_optimality(
                work, geometry, multiplier, costs, alphas[index]
            )
            scale = state["scale"]
            enough = max(value + max(accuracy / scale, NOISE), floor / scale)
            if leaving < 0 or state["bound"] <= enough:
                state["steps_left"] = 0
            else:
                _leave_kink(work, leaving, side)

        for k in range(len(xi) - negatives):
            point[k] = xi[k + negatives] - (xi[k] if k < negatives else 0.0)
    return len(gains)
