"""From a box's model to a bound on ±F − goal·gauge over the box.

Each concave part gives way to an affine function above it. What is left is convex along every
coordinate, so its maximum is at a corner. Any such functions are valid; here they are tuned.
"""

import math

import numpy as np

from varspace.bounds.boxes.kernels.layout import Array, Model, Shape
from varspace.kernels.compiler import inner_kernel

_TINY = 1e-300  # keeps a divisor from 0
_SWEEPS = 3  # of reweighted least squares, which cancels the slope along a ridge
_SMOOTHING_RATIO = 0.1  # from one sweep to the next
_STEPS = 10  # of Polyak's method on the true maximum, which sees the convex parts too
_OVERSHOOT = 1.5  # steps that only reach the goal's level would approach it for ever


@inner_kernel
def _at_corners(function: Array, n: int, values: Array) -> None:
    """Of an affine function. Bit k − 1 of a corner's number is set where u_k = 1."""
    values[0] = function[0]
    for k in range(n):
        slope = function[k + 1]
        known = 1 << k
        for corner in range(known):
            values[known + corner] = values[corner] + slope
            values[corner] -= slope


@inner_kernel
def _take_squares(form: Array, n: int, levers: Array, facts: np.ndarray) -> int:
    """Write the quadratic form as one with no negative diagonal, less the squares of some levers
    (Lemma 11.11). Returns their number."""
    taken = 0
    while taken < n:
        pivot = 0
        depth = 0.0
        for k in range(1, n + 1):
            if -form[k, k] > depth:
                pivot = k
                depth = -form[k, k]
        if pivot == 0:
            break
        largest = depth  # dividing by a small pivot would blow up the other entries
        for k in range(1, n + 1):
            levers[taken, k] = form[max(k, pivot), min(k, pivot)]
            largest = max(largest, abs(levers[taken, k]))
        root = math.sqrt(depth)
        for k in range(1, n + 1):
            levers[taken, k] *= root / largest
        levers[taken, 0] = 0.0
        levers[taken, pivot] = -root
        for k in range(1, n + 1):
            for j in range(1, k + 1):
                form[k, j] += levers[taken, k] * levers[taken, j]
        form[pivot, pivot] = 0.0
        facts[taken].source = pivot
        facts[taken].choice = 0.0
        taken += 1
    return taken


@inner_kernel
def _form_at_corners(form: Array, n: int, least: float, most: float, model: Model) -> None:
    """The convex part starts as the larger of the quadratic form over 2·least and over 2·most."""
    values = model.convex_values
    values[0] = 0.0
    for k in range(1, n + 1):
        values[0] += max(form[k, k], 0.0) / 2
    model.row[0] = 0.0
    for k in range(n):
        for j in range(1, k + 1):
            model.row[j] = form[k + 1, j]
        _at_corners(model.row, k, model.row_values)
        known = 1 << k
        for corner in range(known):
            values[known + corner] = values[corner] + model.row_values[corner]
            values[corner] -= model.row_values[corner]
    sharpest = 1 / max(least, _TINY)
    softest = 1 / most
    for corner in range(1 << n):
        values[corner] *= sharpest if values[corner] > 0 else softest


@inner_kernel
def _add_gauge(side: int, goal: float, n: int, count: int, model: Model) -> int:
    """The lever that mixes the gauge's two tangents. Returns the new number of levers."""
    for k in range(n + 1):
        model.slopes[k] = model.affine[side, k] - goal * model.tangents[0, k]
        model.levers[count, k] = goal * (model.tangents[0, k] - model.tangents[1, k])
    model.lever_facts[count].choice = 0.0
    model.lever_facts[count].source = 0
    return count + 1


@inner_kernel
def _add_kinks(side: int, n: int, kinked: int, count: int, model: Model) -> int:
    """A convex kink joins the convex part. A concave one is a lever, since ReLU(t) ≥ α·t for α in
    [0, 1] (Lemma 11.9). Returns the new number of levers."""
    for j in range(kinked):
        kink = model.kinks[j]
        weight = (1.0 - 2 * side) * model.kink_facts[j].weight
        reach = _TINY
        for k in range(1, n):
            reach += abs(kink[k])
        chord = min(max((1 + kink[0] / reach) / 2, 0.0), 1.0)  # its slope
        if weight > 0:
            _at_corners(kink, n, model.row_values)
            for corner in range(1 << n):
                model.convex_values[corner] += weight * max(model.row_values[corner], 0.0)
            for k in range(1, n):
                model.slopes[k] += weight * chord * kink[k]
        else:
            for k in range(n + 1):
                model.levers[count, k] = weight * kink[k]
            model.lever_facts[count].choice = chord
            model.lever_facts[count].source = j
            count += 1
    return count


@inner_kernel
def _add_sides(goal: float, n: int, count: int, model: Model) -> int:
    """A lever for each side of the cone that cuts the box. Returns the new number of levers."""
    for which in range(2):
        if model.sides[which, 0] < np.inf:
            for k in range(n + 1):
                model.levers[count, k] = goal * model.sides[which, k]
            model.lever_facts[count].choice = 0.0
            model.lever_facts[count].source = -1 - which
            count += 1
    return count


@inner_kernel
def _most(source: int) -> float:
    """The largest choice for a lever that is no square: a share, or the multiplier of a side."""
    return np.inf if source < 0 else 1.0


@inner_kernel
def _cancel_slopes(n: int, squared: int, count: int, r: float, model: Model) -> None:
    """Tune the choices for the least value + Σ|slopes|. `slopes` starts without the levers."""
    levers = model.levers
    facts = model.lever_facts
    slopes = model.slopes
    for j in range(count):
        reach = _TINY
        for k in range(1, n + 1):
            reach += abs(levers[j, k])
        facts[j].reach = reach
    for k in range(1, n + 1):
        model.smoothing[k] = _TINY
        for j in range(count):
            slopes[k] += facts[j].choice * levers[j, k]
            model.smoothing[k] += abs(levers[j, k]) * (facts[j].reach / r if j < squared else 1.0)
    for _ in range(_SWEEPS):
        for k in range(1, n + 1):
            model.smoothing[k] *= _SMOOTHING_RATIO
            model.weights[k] = 1 / (abs(slopes[k]) + model.smoothing[k])
        for j in range(count):
            before = facts[j].choice
            first = before * r if j < squared else levers[j, 0]
            second = r if j < squared else _TINY
            for k in range(1, n + 1):
                first += levers[j, k] * model.weights[k] * slopes[k]
                second += levers[j, k] * model.weights[k] * levers[j, k]
            choice = before - first / second
            if j >= squared:
                choice = min(max(choice, 0.0), _most(facts[j].source))
            for k in range(1, n + 1):
                slopes[k] += (choice - before) * levers[j, k]
            facts[j].choice = choice


@inner_kernel
def _add_levers(floors: Array, n: int, squared: int, count: int, model: Model) -> float:
    """Add each lever times its choice to `row`. Returns the multiple of r that comes with them, and
    leaves its derivative in each choice as that lever's rate."""
    by_r = 0.0
    for j in range(count):
        facts = model.lever_facts[j]
        choice = facts.choice
        for k in range(n + 1):
            model.row[k] += choice * model.levers[j, k]
        facts.rate = 0.0
        if j < squared:
            by_r += choice * choice / 2
            facts.rate = choice
        elif j > squared and facts.source >= 0 and model.kink_facts[facts.source].dual != 0:
            # A line of this slope may stay further below σ than the least gap says (Lemma 11.6).
            kink = model.kink_facts[facts.source]
            steps = len(floors) - 1
            step = max(min(int(choice * steps), steps - 1), 0)
            rise = floors[step + 1] - floors[step]
            gain = floors[step] + (choice * steps - step) * rise - kink.least_gap
            if gain > 0:
                by_r -= abs(kink.dual) * gain
                facts.rate = -abs(kink.dual) * rise * steps
    return by_r


@inner_kernel
def _highest_corner(convex: Array, affine: Array, n: int) -> tuple[float, int, float]:
    """The most of their sum, the corner where that is, and the total over all corners."""
    top = -np.inf
    worst = 0
    total = 0.0
    for corner in range(1 << n):
        value = convex[corner] + affine[corner]
        total += value
        if value > top:
            top = value
            worst = corner
    return top, worst, total


@inner_kernel
def _find_rates(worst: int, r: float, n: int, squared: int, count: int, model: Model) -> float:
    """The subgradient of the bound at this corner, which has this r, with each choice weighed by
    its lever's size. Returns how fast the bound falls against those rates."""
    slope = _TINY
    for j in range(count):
        facts = model.lever_facts[j]
        rate = model.levers[j, 0] + facts.rate * r
        for k in range(n):
            rate += model.levers[j, k + 1] if worst >> k & 1 else -model.levers[j, k + 1]
        if j >= squared and facts.choice == (0.0 if rate > 0 else _most(facts.source)):
            rate = 0.0
        spread = facts.reach + abs(model.levers[j, 0])
        facts.rate = rate / spread / spread
        slope += rate * facts.rate
    return slope


@inner_kernel
def _step(facts: np.ndarray, squared: int, count: int, length: float, least_r: float) -> None:
    for j in range(count):
        choice = facts[j].choice - length * facts[j].rate
        if j < squared:
            limit = facts[j].reach / max(least_r, _TINY)  # no tangent beyond the box is any use
            facts[j].choice = min(max(choice, -limit), limit)
        else:
            facts[j].choice = min(max(choice, 0.0), _most(facts[j].source))


@inner_kernel
def excess(
    shape: Shape, side: int, goal: float, room: float, n: int, kinked: int, model: Model
) -> tuple[float, int, int]:
    """The bound (Lemma 11.13), the number of squares and the number of levers: first the squares,
    then the mix of the gauge's tangents, the concave kinks, and the cone's sides.

    Tuning stops once the bound is below −room.
    """
    facts = model.lever_facts
    r = model.centre[model.axes[n]]
    dr = model.half[model.axes[n]]
    squared = _take_squares(model.squares[side], n, model.levers, facts)
    _form_at_corners(model.squares[side], n, r - dr, r + dr, model)
    with_gauge = _add_gauge(side, goal, n, squared, model)
    with_kinks = _add_kinks(side, n, kinked, with_gauge, model)
    count = _add_sides(goal, n, with_kinks, model)
    _cancel_slopes(n, squared, count, r, model)

    best = np.inf
    for _ in range(_STEPS + 1):
        for k in range(n + 1):
            model.row[k] = model.affine[side, k] - goal * model.tangents[0, k]
        by_r = _add_levers(shape.floors, n, squared, count, model)
        model.row[0] += by_r * r
        model.row[n] += by_r * dr
        _at_corners(model.row, n, model.row_values)
        top, worst, total = _highest_corner(model.convex_values, model.row_values, n)
        if top < best and math.isfinite(total):
            best = top
            for j in range(count):
                facts[j].best = facts[j].choice
        if not top + room > 0 or total > 0:  # above 0 on average: hopeless
            break
        slope = _find_rates(worst, r + dr if worst >> (n - 1) else r - dr, n, squared, count, model)
        if slope <= _TINY:
            break
        _step(facts, squared, count, _OVERSHOOT * (top if top > 0 else top + room) / slope, r - dr)
    return best, squared, count
