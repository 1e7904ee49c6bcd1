"""From a box's model to a bound on ±F − goal·gauge over the box.

Each concave part gives way to an affine function above it. What is left is convex along every
coordinate, so its maximum is at a corner. Any such functions are valid; here they are tuned.
"""

import math

import numpy as np

from varspace.bounds.boxes.kernels.layout import Array, Model, Shape
from varspace.kernels.compiler import inner_kernel, integer

_TINY = 1e-300  # keeps a divisor from 0
_SWEEPS = 3  # of reweighted least squares, which cancels the slope along a ridge
_SMOOTHING_RATIO = 0.1  # from one sweep to the next
_STEPS = 10  # of Polyak's method on the true maximum, which sees the convex parts too
_OVERSHOOT = 1.5  # steps that only reach the goal's level would approach it for ever


@inner_kernel
def _at_corners(rows: Array, row: int, n: int, corners: Array) -> None:
    """corners[1] takes an affine function's values. Bit k − 1 of a corner is set where u_k = 1."""
    corners[1, 0] = rows[row, 0]
    for k in range(n):
        slope, known = rows[row, k + 1], 1 << k
        for corner in range(known):
            corners[1, known + corner] = corners[1, corner] + slope
            corners[1, corner] -= slope


@inner_kernel
def _take_squares(side: int, n: int, model: Model) -> int:
    """Write the quadratic form as one with no negative diagonal, less the squares of some levers.
    Returns their number."""
    squares, levers, taken = model.squares, model.levers, 0
    while taken < n:
        pivot, depth = 0, 0.0
        for k in range(1, n + 1):
            if -squares[side, k, k] > depth:
                pivot, depth = k, -squares[side, k, k]
        if pivot == 0:
            break
        largest = depth  # dividing by a small pivot would blow up the other entries
        for k in range(1, n + 1):
            levers[taken, k] = squares[side, max(k, pivot), min(k, pivot)]
            largest = max(largest, abs(levers[taken, k]))
        root = math.sqrt(depth)
        for k in range(1, n + 1):
            levers[taken, k] *= root / largest
        levers[taken, 0], levers[taken, pivot] = 0.0, -root
        for k in range(1, n + 1):
            for j in range(1, k + 1):
                squares[side, k, j] += levers[taken, k] * levers[taken, j]
        squares[side, pivot, pivot] = 0.0
        model.sources[taken] = pivot
        taken += 1
    return taken


@inner_kernel
def _form_at_corners(side: int, n: int, least: float, most: float, model: Model) -> None:
    """corners[0] takes the larger of the quadratic form over 2·least and over 2·most."""
    squares, corners, rows = model.squares, model.corners, model.rows
    corners[0, 0] = rows[0, 0] = 0.0
    for k in range(1, n + 1):
        corners[0, 0] += max(squares[side, k, k], 0.0) / 2
    for k in range(n):
        for j in range(1, k + 1):
            rows[0, j] = squares[side, k + 1, j]
        _at_corners(rows, integer(0), k, corners)
        known = 1 << k
        for corner in range(known):
            corners[0, known + corner] = corners[0, corner] + corners[1, corner]
            corners[0, corner] -= corners[1, corner]
    sharpest, softest = 1 / max(least, _TINY), 1 / most
    for corner in range(1 << n):
        corners[0, corner] *= sharpest if corners[0, corner] > 0 else softest


@inner_kernel
def _most(source: int) -> float:
    """The largest choice for a lever that is no square: a share, or the multiplier of a side."""
    return np.inf if source < 0 else 1.0


@inner_kernel
def _cancel_slopes(n: int, squared: int, count: int, r: float, model: Model) -> None:
    """Tune the choices for the least value + Σ|slopes|. rows[1] has the slopes without them."""
    levers, choices, rows = model.levers, model.choices, model.rows
    for k in range(1, n + 1):
        rows[2, k] = _TINY
        for j in range(count):
            rows[1, k] += choices[0, j] * levers[j, k]
            rows[2, k] += abs(levers[j, k]) * (choices[3, j] / r if j < squared else 1.0)
    for _ in range(_SWEEPS):
        for k in range(1, n + 1):
            rows[2, k] *= _SMOOTHING_RATIO
            rows[3, k] = 1 / (abs(rows[1, k]) + rows[2, k])
        for j in range(count):
            first, second = (choices[0, j] * r, r) if j < squared else (levers[j, 0], _TINY)
            for k in range(1, n + 1):
                first += levers[j, k] * rows[3, k] * rows[1, k]
                second += levers[j, k] * rows[3, k] * levers[j, k]
            choice = choices[0, j] - first / second
            choice = choice if j < squared else min(max(choice, 0.0), _most(model.sources[j]))
            for k in range(1, n + 1):
                rows[1, k] += (choice - choices[0, j]) * levers[j, k]
            choices[0, j] = choice


@inner_kernel
def excess(
    shape: Shape, side: int, goal: float, room: float, n: int, kinked: int, model: Model
) -> tuple[float, int, int]:
    """The bound, the number of squares and the number of levers: first the squares, then the mix of
    the gauge's tangents, the concave kinks, and the cone's sides. choices[1] gets their choices.

    Tuning stops once the bound is below −room.
    """
    levers, choices, rows, corners = model.levers, model.choices, model.rows, model.corners
    kinks, facts, tangents, floors = model.kinks, model.kink_facts, model.tangents, shape.floors
    sources, affine = model.sources, model.affine
    sign, r, dr = 1.0 - 2 * side, model.centre[model.axes[n]], model.half[model.axes[n]]
    squared = _take_squares(side, n, model)
    _form_at_corners(side, n, r - dr, r + dr, model)
    for j in range(squared + 1):
        choices[0, j] = 0.0
    for k in range(n + 1):
        rows[1, k] = affine[side, k] - goal * tangents[0, k]
        levers[squared, k] = goal * (tangents[0, k] - tangents[1, k])
    count, sources[squared] = squared + 1, 0
    for j in range(kinked):
        weight, reach = sign * facts[j, 0], _TINY
        for k in range(1, n):
            reach += abs(kinks[j, k])
        share = min(max((1 + kinks[j, 0] / reach) / 2, 0.0), 1.0)  # the slope of its chord
        if weight > 0:
            _at_corners(kinks, j, n, corners)
            for corner in range(1 << n):
                corners[0, corner] += weight * max(corners[1, corner], 0.0)
            for k in range(1, n):
                rows[1, k] += weight * share * kinks[j, k]
        else:
            for k in range(n + 1):
                levers[count, k] = weight * kinks[j, k]
            choices[0, count], sources[count] = share, j
            count += 1
    first_side = count
    for which in range(2):
        if model.sides[which, 0] < np.inf:
            for k in range(n + 1):
                levers[count, k] = goal * model.sides[which, k]
            choices[0, count], sources[count] = 0.0, -1 - which
            count += 1
    for j in range(count):
        choices[3, j] = _TINY
        for k in range(1, n + 1):
            choices[3, j] += abs(levers[j, k])
    _cancel_slopes(n, squared, count, r, model)

    best = np.inf
    for _ in range(_STEPS + 1):
        by_r = 0.0
        for k in range(n + 1):
            rows[0, k] = affine[side, k] - goal * tangents[0, k]
        for j in range(count):
            choice, rate = choices[0, j], 0.0
            for k in range(n + 1):
                rows[0, k] += choice * levers[j, k]
            if j < squared:
                by_r, rate = by_r + choice * choice / 2, choice
            elif squared < j < first_side and facts[sources[j], 1] != 0:
                # A line of this slope may stay further below σ than the least gap says.
                p, steps = abs(facts[sources[j], 1]), len(floors) - 1
                step = max(min(int(choice * steps), steps - 1), 0)
                rise = floors[step + 1] - floors[step]
                gain = floors[step] + (choice * steps - step) * rise - facts[sources[j], 2]
                if gain > 0:
                    by_r, rate = by_r - p * gain, -p * rise * steps
            choices[2, j] = rate
        rows[0, 0] += by_r * r
        rows[0, n] += by_r * dr
        _at_corners(rows, integer(0), n, corners)
        top, worst, total = -np.inf, 0, 0.0
        for corner in range(1 << n):
            value = corners[0, corner] + corners[1, corner]
            total += value
            if value > top:
                top, worst = value, corner
        if top < best and math.isfinite(total):
            best = top
            for j in range(count):
                choices[1, j] = choices[0, j]
        if not top + room > 0 or total > 0:  # above 0 on average: hopeless
            break
        length = _TINY
        for j in range(count):
            rate = levers[j, 0] + choices[2, j] * (r + dr if worst >> (n - 1) else r - dr)
            for k in range(n):
                rate += levers[j, k + 1] if worst >> k & 1 else -levers[j, k + 1]
            if j >= squared and choices[0, j] == (0.0 if rate > 0 else _most(sources[j])):
                rate = 0.0
            spread = choices[3, j] + abs(levers[j, 0])
            choices[2, j] = rate / spread / spread
            length += rate * choices[2, j]
        if length <= _TINY:
            break
        for j in range(count):
            choice = (
                choices[0, j]
                - _OVERSHOOT * (top if top > 0 else top + room) / length * choices[2, j]
            )
            limit = choices[3, j] / max(r - dr, _TINY)  # no tangent beyond the box is any use
            low, high = (-limit, limit) if j < squared else (0.0, _most(sources[j]))
            choices[0, j] = min(max(choice, low), high)
    return best, squared, count
