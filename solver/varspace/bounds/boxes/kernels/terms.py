"""Each term p·r·σ(t/r) relaxed over a box, and the sum of the relaxations.

The term is homogeneous in (t, r), so a bound on σ by a line, a kink or a parabola in z = t/r gives
one on the term. docs/mathematics/boxes.md states each.
"""

import math
from typing import NamedTuple

import numpy as np

from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.kernels.layout import Array, Model, Shape, Terms
from varspace.kernels.arrays import Indices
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


class _Range(NamedTuple):
    """Of one term's input t, and of z = t/r, on a box (Lemma 11.5)."""

    t: float  # at the centre
    reach: float  # how far t moves
    extent: float  # the size of the products in t
    z: float  # at the centre
    z_low: float
    z_high: float
    past_kink: float  # how far t reaches across 0
    move: float  # how far t − z·r moves


class _Relaxation(NamedTuple):
    """The term lies within slope·t + [below, above]·r + [low, high]·(t − z·r)²/2r, but for its
    kink."""

    kind: int
    first: int  # the cells that z may lie in
    last: int
    slope: float
    below: float
    above: float
    low: float
    high: float
    error: float  # about how loose it is
    at_kink: float  # and how much its kink adds to that
    is_flat: bool  # whether it is a line that serves all boxes within


@inner_kernel
def _cell(knots: Array, z: float) -> int:
    """The number of the cell that holds z, counted from −∞."""
    size = abs(z)
    side = len(knots) - 1
    k = side - 1
    if size < knots[k]:
        k = int(min(size * layout.CELLS_PER_UNIT, layout.EVEN_CELLS))
        while size >= knots[k + 1]:
            k += 1
    return side + k if z > 0 else side - 1 - k


@inner_kernel
def place_box(low: Array, high: Array, model: Model) -> int:
    """Start the model of this box, and return n. One that reaches r = ∞ sits at its least r."""
    n = 0
    for k in range(len(low)):
        is_endless = high[k] == np.inf
        model.centre[k] = low[k] if is_endless else (low[k] + high[k]) / 2
        model.half[k] = 0.0 if is_endless else (high[k] - low[k]) / 2
        if model.half[k] > 0 or k == len(low) - 1:
            n += 1
            model.axes[n] = k
    for k in range(n + 1):
        model.shares[k] = 0.0
        for j in range(k + 1):
            model.squares[0, k, j] = 0.0
            model.squares[1, k, j] = 0.0
    return n


@inner_kernel
def _input(feature: Array, n: int, model: Model) -> tuple[float, float, float]:
    """t at the centre, how far it moves, and the size of its products. `row` takes its slopes."""
    t = 0.0
    extent = 0.0
    for k in range(len(feature)):
        t += feature[k] * model.centre[k]
        extent += abs(feature[k] * model.centre[k])
    reach = 0.0
    for k in range(1, n):
        model.row[k] = feature[model.axes[k]] * model.half[model.axes[k]]
        reach += abs(model.row[k])
    return t, reach + _INPUT_ROUNDING * (extent + reach), extent


@inner_kernel
def _range(t: float, reach: float, extent: float, r: float, dr: float) -> _Range:
    sharpest = 1 / (r - dr)
    softest = 1 / (r + dr)
    z = t / r
    z_low = (t - reach) * (sharpest if t < reach else softest)
    z_high = (t + reach) * (sharpest if t > -reach else softest)
    return _Range(t, reach, extent, z, z_low, z_high, max(reach - abs(t), 0.0), reach + abs(z) * dr)


@inner_kernel
def _strip(shape: Shape, is_soft: bool, x: _Range, r: float) -> _Relaxation:
    """The better of the strips around σ's chord and around σ_∞ (Lemma 11.6)."""
    kind = layout.LINE
    first = 0
    last = 0
    slope = 0.0
    below = 0.0
    above = 0.0
    at_kink = 0.0
    is_flat = x.reach == 0 or (shape.power > 1 and x.z_high <= 0)
    if is_soft:
        slope = shape.slope
    elif shape.power == 1 and not is_flat:
        first = _cell(shape.knots, x.z_low)
        last = _cell(shape.knots, x.z_high)
        slope = shape.table[first, last, layout.SLOPE]
        below = shape.table[first, last, layout.BELOW]
        above = shape.table[first, last, layout.ABOVE]
        error = (above - below) * r
        is_flat = error <= _FLAT * x.extent and (x.past_kink == 0 or shape.jump == 0)
        turn = shape.right - shape.left
        if x.past_kink > 0 and (turn != 0 or shape.jump != 0) and not is_flat:
            least_gap = shape.table[first, last, layout.LEAST_GAP]
            most_gap = shape.table[first, last, layout.MOST_GAP]
            for_kink = _KINK_WEIGHT * abs(turn) * x.past_kink
            if (most_gap - least_gap) * r + for_kink < error:
                kind = layout.KINK
                slope = shape.left
                below = least_gap
                above = most_gap
                at_kink = for_kink
    error = (above - below) * r
    return _Relaxation(kind, first, last, slope, below, above, 0.0, 0.0, error, at_kink, is_flat)


@inner_kernel
def _bends(
    shape: Shape, first: int, last: int, z_low: float, z: float, z_high: float
) -> tuple[float, float, float, float]:
    """σ̃ is its tangent at z plus q·(z′ − z)²/2, where q is a mean of σ″ from z to z′.

    Returns the range of q − σ″(z), and that of q itself (Lemma 11.8).
    """
    if shape.power > 1:
        least = jet(shape.family, shape.a, shape.b, z_low)[2]
        most = jet(shape.family, shape.a, shape.b, z_high)[2]
        third = (shape.power - 2) * most / z_high
    else:
        least = shape.table[first, last, layout.LEAST_BEND]
        most = shape.table[first, last, layout.MOST_BEND]
        third = shape.table[first, last, layout.THIRD]
    drift = third * max(z_high - z, z - z_low) / 3
    beyond = 0.0
    if shape.bend_jump != 0 and z_low < 0 < z_high:
        end, jump = (z_low, -shape.bend_jump) if z > 0 else (z_high, shape.bend_jump)
        beyond = jump * (end / (end - z)) ** 2
    return min(beyond, 0.0) - drift, max(beyond, 0.0) + drift, least, most


@inner_kernel
def _parabola_or(strip: _Relaxation, shape: Shape, x: _Range, sharpest: float) -> _Relaxation:
    """The parabola of Lemma 11.7, unless the strip is closer."""
    down, up, low, high = _bends(shape, strip.first, strip.last, x.z_low, x.z, x.z_high)
    error = _PARABOLA_WEIGHT * min(up - down, high - low) * x.move * x.move * sharpest / 2
    if not (shape.power > 1 or error < strip.error + strip.at_kink):
        return strip
    if shape.family == Family.SPLINE:
        value, slope, bend = spline_jet(shape.pieces, x.z)
    else:
        value, slope, bend = jet(shape.family, shape.a, shape.b, x.z)
    offset = value - x.z * slope
    return _Relaxation(
        layout.PARABOLA,
        strip.first,
        strip.last,
        slope - shape.jump if x.z > 0 else slope,
        offset,
        offset,
        max(bend + down, low),
        min(bend + up, high),
        error,
        0.0,
        strip.is_flat,
    )


@inner_kernel
def _for_both_signs(p: float, low: float, high: float) -> tuple[float, float]:
    """The most of p·y and of −p·y, for y from `low` to `high`."""
    return (p * high, -p * low) if p > 0 else (p * low, -p * high)


@inner_kernel
def _add_linear(feature: Array, slope: float, up: float, down: float, gradient: Array) -> None:
    """slope·t, with up·r in +F and down·r in −F."""
    size = len(feature)
    for k in range(size):
        gradient[k] += slope * feature[k]
    gradient[size] += up
    gradient[size + 1] += down


@inner_kernel
def _add_square(row: Array, n: int, up: float, down: float, squares: Array) -> None:
    """(row·u)², times `up` in +F and `down` in −F."""
    for k in range(1, n + 1):
        for j in range(1, k + 1):
            product = row[k] * row[j]
            squares[0, k, j] += up * product
            squares[1, k, j] += down * product


@inner_kernel
def _set_affine(n: int, model: Model) -> None:
    """From the linear part in (ξ, r) to the coordinates of the box."""
    gradient = model.gradient
    size = model.axes[n]
    linear = 0.0
    for k in range(size):
        linear += gradient[k] * model.centre[k]
    for side in range(2):
        sign = 1.0 - 2 * side
        by_r = gradient[size + side]
        model.affine[side, 0] = sign * linear + by_r * model.centre[size]
        model.affine[side, n] = by_r * model.half[size]
        for k in range(1, n):
            model.affine[side, k] = sign * gradient[model.axes[k]] * model.half[model.axes[k]]


@inner_kernel
def relax(
    terms: Terms,
    shape: Shape,
    is_soft: bool,
    n: int,
    order: Indices,
    count: int,
    folded: Array,
    model: Model,
) -> tuple[int, int, float]:
    """Fill the model from the terms order[:count] and the linear part `folded`. Terms that have
    become linear move from the first to the second. On a soft box only σ_0 is modelled here.

    Returns the number of kinks, the number of terms left, and a size for the model's rounding.
    """
    row = model.row
    r = model.centre[model.axes[n]]
    dr = model.half[model.axes[n]]
    sharpest = 1 / (r - dr)
    kinked = 0
    magnitude = 0.0
    for k in range(len(folded)):
        model.gradient[k] = folded[k]

    for place in range(count - 1, -1, -1):
        i = order[place]
        p = terms.dual[i]
        feature = terms.features[i]
        t, reach, extent = _input(feature, n, model)
        x = _range(t, reach, extent, r, dr)
        strip = _strip(shape, is_soft, x, r)
        may_bend = dr < r and not (strip.is_flat or is_soft)
        term = _parabola_or(strip, shape, x, sharpest) if may_bend else strip
        model.relaxations[i, 0] = term.kind
        model.relaxations[i, 1] = term.first
        model.relaxations[i, 2] = term.last

        # The kink stays apart if t changes its sign on the box, and else it is linear.
        slope = term.slope
        weight = shape.right - shape.left if term.kind == layout.KINK else shape.jump
        if x.past_kink > 0 and weight != 0:
            model.kinks[kinked, 0] = t
            model.kinks[kinked, n] = 0.0
            for k in range(1, n):
                model.kinks[kinked, k] = row[k]
            facts = model.kink_facts[kinked]
            facts.weight = p * weight
            facts.dual = p if term.kind == layout.KINK else 0.0
            facts.least_gap = term.below
            facts.term = i
            kinked += 1
        elif t > 0:
            slope += weight

        up, down = _for_both_signs(p, term.below, term.above)
        _add_linear(feature, p * slope, up, down, model.gradient)
        magnitude += (abs(up) + abs(down)) * (r + dr)
        if term.is_flat:
            _add_linear(feature, p * slope, up, down, folded)
            count -= 1
            order[place] = order[count]
            order[count] = i
            continue

        if term.kind == layout.PARABOLA:
            up, down = _for_both_signs(p, term.low, term.high)
            magnitude += (abs(up) + abs(down)) * x.move * x.move * sharpest
            row[n] = -x.z * dr
            _add_square(row, n, up, down, model.squares)

        # Each coordinate is charged with the error as far as it moves z.
        along_r = (abs(x.z) + (_SHARP_REACH if dr == r else 0.0)) * dr
        rate = abs(p) * term.error / (reach + along_r)
        model.shares[n] += rate * along_r
        rate += _KINK_WEIGHT * abs(p * weight) * x.past_kink / reach
        for k in range(1, n):
            model.shares[k] += rate * abs(row[k])

    _set_affine(n, model)
    return kinked, count, magnitude


@inner_kernel
def soften(terms: Terms, shape: Shape, n: int, model: Model) -> float:
    """For a box that reaches r = ∞, add σ_s(t) − σ_0(t) = s·σ″(±0)·t²/2 + O(s²·|t|³) to the model
    (Lemma 11.12). Returns a size for its rounding."""
    scale = 1 / model.centre[model.axes[n]]
    most_bend = max(abs(shape.bend), abs(shape.bend + shape.bend_jump))
    square = 0.0  # Σ p·σ″(±0)·t²/2 at the centre
    spread = 0.0  # how far that moves
    cubic = 0.0
    for k in range(1, n):
        model.slopes[k] = 0.0
    for i in range(len(terms.dual)):
        p = terms.dual[i]
        t, reach, _ = _input(terms.features[i], n, model)
        z = (abs(t) + reach) * scale
        first = _cell(shape.knots, -z)
        last = _cell(shape.knots, z)
        model.relaxations[i, 1] = first
        model.relaxations[i, 2] = last
        cubic += abs(p) * shape.table[first, last, layout.THIRD] * z * z * (abs(t) + reach) / 6
        bend = shape.bend + shape.bend_jump if t > 0 else shape.bend
        square += p * bend * t * t / 2
        rate = abs(p) * most_bend * reach / 2
        spread += rate * reach
        for k in range(1, n):
            model.slopes[k] += p * bend * t * model.row[k]
            model.shares[k] += scale * rate * abs(model.row[k])
    for k in range(1, n):
        spread += abs(model.slopes[k])
        model.shares[k] += scale * abs(model.slopes[k])
    model.shares[n] += cubic + scale * abs(square)
    model.affine[0, 0] += cubic + scale * max(spread + square, 0.0)
    model.affine[1, 0] += cubic + scale * max(spread - square, 0.0)
    return cubic + scale * (abs(square) + spread)


@inner_kernel
def _lengths(centre: Array, half: Array, ball: int, order: float) -> tuple[float, float, float]:
    """‖w‖ at the centre of a box that lies in one orthant, and its least and most on the box."""
    if order > 2:
        return 1.0, 1.0, 1.0  # the set is the box itself
    length = 0.0
    nearest = 0.0
    farthest = 0.0
    for k in range(ball):
        near = abs(centre[k]) - half[k]
        far = abs(centre[k]) + half[k]
        length += centre[k] ** 2 if order == 2 else abs(centre[k])
        nearest += near**2 if order == 2 else near
        farthest += far**2 if order == 2 else far
    if order == 2:
        return math.sqrt(length), math.sqrt(nearest), math.sqrt(farthest)
    return length, nearest, farthest


@inner_kernel
def gauge_tangents(terms: Terms, power: int, n: int, model: Model) -> tuple[float, float]:
    """Fill in the tangents of the ball's gauge and the bias's, each to that power, the higher
    first (Lemma 11.10). Returns the range of the gauge's power on the box."""
    centre = model.centre
    half = model.half
    order = terms.geometry.order
    ball = terms.geometry.size
    size = terms.features.shape[1]
    length, nearest, farthest = _lengths(centre, half, ball, order)
    end = terms.geometry.high if centre[size - 1] > 0 else terms.geometry.low
    rate = 1 / end if ball < size and end != 0 and order <= 2 else 0.0
    bias = rate * centre[size - 1]
    of_ball = 0 if length >= bias else 1
    of_bias = 1 - of_ball
    model.tangents[of_ball, 0] = length**power
    model.tangents[of_bias, 0] = bias**power
    for k in range(1, n + 1):
        axis = model.axes[k]
        normal = 0.0
        if axis < ball and order <= 2:
            normal = centre[axis] / length if order == 2 else math.copysign(1.0, centre[axis])
        model.tangents[of_ball, k] = power * length ** (power - 1) * normal * half[axis]
        normal = rate if axis == size - 1 else 0.0
        model.tangents[of_bias, k] = power * bias ** (power - 1) * normal * half[axis]
    least = max(nearest * (1 - _INPUT_ROUNDING), 1.0)
    most = max(farthest * (1 + _INPUT_ROUNDING), 1.0)
    return least**power, most**power
