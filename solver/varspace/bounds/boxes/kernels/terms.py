"""Each term p·r·σ(t/r) relaxed over a box, and the sum of the relaxations.

The term is homogeneous in (t, r), so a bound on σ by a line, a kink or a parabola in z = t/r gives
one on the term. docs/mathematics/boxes.md states each.
"""

import math

import numpy as np

from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.kernels.layout import Array, Integers, Model, Shape, Terms
from varspace.kernels.compiler import inner_kernel
from varspace.kernels.families import Family
from varspace.kernels.jets import jet, spline_jet

_EPSILON = float(np.finfo(np.float64).eps)
_INPUT_ROUNDING = 16 * _EPSILON  # of t and z, beside the sizes of the at most 7 products in t
_FLAT = 64 * _EPSILON  # beside |t|: a line as good as this serves all boxes within

# These only choose a relaxation or the coordinate to split, so no bound rests on them.
_PARABOLA_WEIGHT = 0.3  # parabolas are summed before they are bounded, so their errors cancel
_KINK_WEIGHT = 0.1  # kinks stay exact, or their lines are tuned
_SHARP_REACH = 0.5  # in z: on a box that touches r = 0, a kink this near asks for a cut in r


@inner_kernel
def _cell(knots: Array, z: float) -> int:
    size, side = abs(z), len(knots) - 1
    k = side - 1
    if size < knots[k]:
        k = int(min(size * layout.CELLS_PER_UNIT, layout.EVEN_CELLS))
        while size >= knots[k + 1]:
            k += 1
    return side + k if z > 0 else side - 1 - k


@inner_kernel
def place_box(box: Array, size: int, model: Model) -> int:
    """Start the model of this box, and return n. One that reaches r = ∞ sits at its least r."""
    axes, centre, half, n = model.axes, model.centre, model.half, 0
    for k in range(size + 1):
        low, high = box[k], box[size + 1 + k]
        centre[k], half[k] = (low, 0.0) if high == np.inf else ((low + high) / 2, (high - low) / 2)
        if half[k] > 0 or k == size:
            n += 1
            axes[n] = k
    for k in range(n + 1):
        model.shares[k] = 0.0
        for j in range(k + 1):
            model.squares[0, k, j] = model.squares[1, k, j] = 0.0
    return n


@inner_kernel
def _input(features: Array, i: int, n: int, model: Model) -> tuple[float, float, float]:
    """t at the centre, how far it moves, and the size of its products. rows[0] takes its slopes."""
    t = extent = reach = 0.0
    for k in range(features.shape[1]):
        t += features[i, k] * model.centre[k]
        extent += abs(features[i, k] * model.centre[k])
    for k in range(1, n):
        model.rows[0, k] = features[i, model.axes[k]] * model.half[model.axes[k]]
        reach += abs(model.rows[0, k])
    return t, reach + _INPUT_ROUNDING * (extent + reach), extent


@inner_kernel
def _bends(
    shape: Shape, first: int, last: int, z_low: float, z: float, z_high: float
) -> tuple[float, float, float, float]:
    """σ̃ is its tangent at z plus q·(z′ − z)²/2, where q is a mean of σ″ from z to z′.

    Returns the range of q − σ″(z), and that of q itself.
    """
    if shape.power > 1:
        least = jet(shape.family, shape.a, shape.b, z_low)[2]
        most = jet(shape.family, shape.a, shape.b, z_high)[2]
        third = (shape.power - 2) * most / z_high
    else:
        least = shape.table[first, last, layout.LEAST_BEND]
        most = shape.table[first, last, layout.MOST_BEND]
        third = shape.table[first, last, layout.THIRD]
    drift, beyond = third * max(z_high - z, z - z_low) / 3, 0.0
    if shape.bend_jump != 0 and z_low < 0 < z_high:
        end, jump = (z_low, -shape.bend_jump) if z > 0 else (z_high, shape.bend_jump)
        beyond = jump * (end / (end - z)) ** 2
    return min(beyond, 0.0) - drift, max(beyond, 0.0) + drift, least, most


@inner_kernel
def _add_linear(
    features: Array, i: int, slope: float, up: float, down: float, gradient: Array
) -> None:
    size = features.shape[1]
    for k in range(size):
        gradient[k] += slope * features[i, k]
    gradient[size] += up
    gradient[size + 1] += down


@inner_kernel
def relax(
    terms: Terms, shape: Shape, is_soft: bool, n: int, order: Integers, count: int, folded: Array,
    model: Model,
) -> tuple[int, int, float]:  # fmt: skip
    """Fill the model from the terms order[:count] and the linear part `folded`. Terms that have
    become linear move from the first to the second. On a soft box only σ_0 is modelled here.

    Returns the number of kinks, the number of terms left, and a size for the model's rounding.
    """
    features, table, gradient, rows = terms.features, shape.table, model.gradient, model.rows
    squares, shares, kinks, facts = model.squares, model.shares, model.kinks, model.kink_facts
    size, turn, kinked, magnitude = features.shape[1], shape.right - shape.left, 0, 0.0
    r, dr = float(model.centre[size]), float(model.half[size])
    sharpest, softest = 1 / (r - dr), 1 / (r + dr)
    for k in range(size + 2):
        gradient[k] = folded[k]

    for place in range(count - 1, -1, -1):
        i = order[place]
        p, (t, reach, extent) = terms.dual[i], _input(features, i, n, model)
        z_low = (t - reach) * (sharpest if t < reach else softest)
        z_high = (t + reach) * (sharpest if t > -reach else softest)
        z, past_kink = t / r, max(reach - abs(t), 0.0)
        m = reach + abs(z) * dr
        kind, first, last = layout.LINE, 0, 0
        slope = below = above = low = high = error = at_kink = 0.0
        is_flat = reach == 0 or (shape.power > 1 and z_high <= 0)
        if is_soft:
            slope = shape.slope
        elif shape.power == 1 and not is_flat:
            first, last = _cell(shape.knots, z_low), _cell(shape.knots, z_high)
            slope = table[first, last, layout.SLOPE]
            below, above = table[first, last, layout.BELOW], table[first, last, layout.ABOVE]
            error = (above - below) * r
            is_flat = error <= _FLAT * extent and (past_kink == 0 or shape.jump == 0)
            if past_kink > 0 and (turn != 0 or shape.jump != 0) and not is_flat:
                gaps = table[first, last, layout.LEAST_GAP], table[first, last, layout.MOST_GAP]
                if (gaps[1] - gaps[0]) * r + _KINK_WEIGHT * abs(turn) * past_kink < error:
                    kind, slope, (below, above) = layout.KINK, shape.left, gaps
                    error, at_kink = (above - below) * r, _KINK_WEIGHT * abs(turn) * past_kink
        if dr < r and not (is_flat or is_soft):
            down, up, low, high = _bends(shape, first, last, z_low, z, z_high)
            estimate = _PARABOLA_WEIGHT * min(up - down, high - low) * m * m * sharpest / 2
            if shape.power > 1 or estimate < error + at_kink:
                if shape.family == Family.SPLINE:
                    value, slope, bend = spline_jet(shape.pieces, z)
                else:
                    value, slope, bend = jet(shape.family, shape.a, shape.b, z)
                kind, error, below = layout.PARABOLA, estimate, value - z * slope
                above, slope = below, slope - shape.jump if z > 0 else slope
                low, high = max(bend + down, low), min(bend + up, high)
        model.relaxations[i, 0] = kind
        model.relaxations[i, 1], model.relaxations[i, 2] = first, last

        weight = turn if kind == layout.KINK else shape.jump  # of ReLU(t)
        if past_kink > 0 and weight != 0:
            kinks[kinked, 0], kinks[kinked, n] = t, 0.0
            for k in range(1, n):
                kinks[kinked, k] = rows[0, k]
            facts[kinked, 0], facts[kinked, 1] = p * weight, p if kind == layout.KINK else 0.0
            facts[kinked, 2], facts[kinked, 3] = below, i
            kinked += 1
        elif t > 0:
            slope += weight
        up, down = (p * above, -p * below) if p > 0 else (p * below, -p * above)
        _add_linear(features, i, p * slope, up, down, gradient)
        magnitude += (abs(up) + abs(down)) * (r + dr)
        if is_flat:
            _add_linear(features, i, p * slope, up, down, folded)
            count -= 1
            order[place], order[count] = order[count], i
            continue
        if kind == layout.PARABOLA:
            up, down = (p * high, -p * low) if p > 0 else (p * low, -p * high)
            magnitude += (abs(up) + abs(down)) * m * m * sharpest
            rows[0, n] = -z * dr
            for k in range(1, n + 1):
                for j in range(1, k + 1):
                    product = rows[0, k] * rows[0, j]
                    squares[0, k, j] += up * product
                    squares[1, k, j] += down * product
        along_r = (abs(z) + (_SHARP_REACH if dr == r else 0.0)) * dr
        rate = abs(p) * error / (reach + along_r)
        shares[n] += rate * along_r
        rate += _KINK_WEIGHT * abs(p * weight) * past_kink / reach
        for k in range(1, n):
            shares[k] += rate * abs(rows[0, k])

    linear = 0.0
    for k in range(size):
        linear += gradient[k] * model.centre[k]
    for side in range(2):
        sign, by_r = 1.0 - 2 * side, gradient[size + side]
        model.affine[side, 0], model.affine[side, n] = sign * linear + by_r * r, by_r * dr
        for k in range(1, n):
            model.affine[side, k] = sign * gradient[model.axes[k]] * model.half[model.axes[k]]
    return kinked, count, magnitude


@inner_kernel
def soften(terms: Terms, shape: Shape, n: int, model: Model) -> float:
    """For a box that reaches r = ∞, add σ_s(t) − σ_0(t) = s·σ″(±0)·t²/2 + O(s²·|t|³) to the model.
    Returns a size for its rounding."""
    rows, shares, scale = model.rows, model.shares, 1 / float(model.centre[model.axes[n]])
    most_bend = max(abs(shape.bend), abs(shape.bend + shape.bend_jump))
    square = spread = cubic = 0.0
    for k in range(1, n):
        rows[1, k] = 0.0
    for i in range(len(terms.dual)):
        p, (t, reach, _) = terms.dual[i], _input(terms.features, i, n, model)
        z = (abs(t) + reach) * scale
        first, last = _cell(shape.knots, -z), _cell(shape.knots, z)
        model.relaxations[i, 1], model.relaxations[i, 2] = first, last
        cubic += abs(p) * shape.table[first, last, layout.THIRD] * z * z * (abs(t) + reach) / 6
        bend = shape.bend + shape.bend_jump if t > 0 else shape.bend
        square += p * bend * t * t / 2
        rate = abs(p) * most_bend * reach / 2
        spread += rate * reach
        for k in range(1, n):
            rows[1, k] += p * bend * t * rows[0, k]
            shares[k] += scale * rate * abs(rows[0, k])
    for k in range(1, n):
        spread += abs(rows[1, k])
        shares[k] += scale * abs(rows[1, k])
    shares[n] += cubic + scale * abs(square)
    model.affine[0, 0] += cubic + scale * max(spread + square, 0.0)
    model.affine[1, 0] += cubic + scale * max(spread - square, 0.0)
    return cubic + scale * (abs(square) + spread)


@inner_kernel
def gauge_tangents(terms: Terms, power: int, n: int, model: Model) -> tuple[float, float]:
    """Fill in the tangents of the ball's gauge and the bias's, each to that power, the higher
    first. Returns the range of the gauge's power on the box."""
    centre, half, axes, tangents = model.centre, model.half, model.axes, model.tangents
    order, ball, size = terms.geometry[0], int(terms.geometry[1]), terms.features.shape[1]
    length = nearest = farthest = 0.0
    for k in range(ball):
        near, far = abs(centre[k]) - half[k], abs(centre[k]) + half[k]  # it lies in one orthant
        length += centre[k] ** 2 if order == 2 else abs(centre[k])
        nearest += near**2 if order == 2 else near
        farthest += far**2 if order == 2 else far
    if order == 2:
        length, nearest, farthest = math.sqrt(length), math.sqrt(nearest), math.sqrt(farthest)
    elif order != 1:
        length = nearest = farthest = 1.0  # the set is the box itself
    end = terms.geometry[3] if centre[size - 1] > 0 else terms.geometry[2]
    rate = 1 / end if ball < size and end != 0 and order <= 2 else 0.0
    bias = rate * centre[size - 1]
    of_ball = 0 if length >= bias else 1
    for k in range(1, n + 1):
        axis, normal = axes[k], 0.0
        if axis < ball and order <= 2:
            normal = centre[axis] / length if order == 2 else math.copysign(1.0, centre[axis])
        tangents[of_ball, k] = power * length ** (power - 1) * normal * half[axis]
        normal = rate if axis == size - 1 else 0.0
        tangents[1 - of_ball, k] = power * bias ** (power - 1) * normal * half[axis]
    tangents[of_ball, 0], tangents[1 - of_ball, 0] = length**power, bias**power
    nearest, farthest = nearest * (1 - _INPUT_ROUNDING), farthest * (1 + _INPUT_ROUNDING)
    return max(nearest, 1.0) ** power, max(farthest, 1.0) ** power
