"""Closing a box by a convex bound (Lemma 9.4): with α in [0, 1] and support(n) ≤ 1,

    F − level·gauge ≤ g·ξ + Σ_convex ReLU(r_i·ξ) − Σ_concave α_j·r_j·ξ − level·n·ξ,

whose maximum is at a corner. Subgradient steps tune α and n.
"""

import math

from varspace.bounds.cones.kernels.state import (
    CORNER_LEAF,
    Array,
    Corners,
    Function,
    Node,
    OpenTerms,
    Scratch,
)
from varspace.bounds.cones.kernels.steps import (
    TINY,
    closing_level,
    dual_order,
    keep_alphas,
    share,
    step_alphas,
    subgradient,
)
from varspace.kernels import sets
from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry

# These were tuned on the benchmark, where the time is flat around them.
_STEPS = 7
_OVERSHOOT = 1.5  # of Polyak's step, since the bound must end below 0, not at it
_AIM = 0.01  # and of the open terms' radii, for the same reason
_HOPELESS = 0.3  # tuning ends at an excess of this share of those radii, divided by the steps
_LEAST_SUPPORT = 0.5  # a plane is stretched to touch the gauge, but by no more than twice


@inner_kernel
def _lay_out(offset: float, slopes: Array, space: Corners) -> None:
    """offset + slopes·u at the corners, as by_row + by_column."""
    low_bits, columns = space.signs.shape
    for i in range(columns):
        space.by_column[i] = offset
    for bit in range(low_bits):
        slope = slopes[space.axes[bit]]
        for i in range(columns):
            space.by_column[i] += slope * space.signs[bit, i]
    space.by_row[0] = 0.0
    for bit in range(len(slopes) - 1 - low_bits):
        slope = slopes[space.axes[low_bits + bit]]
        for i in range(1 << bit):
            space.by_row[(1 << bit) + i] = space.by_row[i] + slope
            space.by_row[i] -= slope


@inner_kernel
def _add_kinks(terms: OpenTerms, convex: int, half: Array, space: Corners) -> None:
    """Σ_convex ReLU(r_i·ξ) at the corners. No step changes this part."""
    rows, columns = space.kinks.shape
    count = 0
    for k in range(len(half)):
        space.scores[k] = 0.0
        if half[k] > 0:
            space.axes[count] = k
            count += 1
    for h in range(rows):
        for i in range(columns):
            space.kinks[h, i] = 0.0
    for j in range(len(terms.spans) - convex, len(terms.spans)):
        _lay_out(terms.middles[j], terms.spans[j], space)
        for h in range(rows):
            shift = space.by_row[h]
            for i in range(columns):
                space.kinks[h, i] += max(space.by_column[i] + shift, 0.0)
        weight = 1 - abs(terms.middles[j]) / terms.radii[j]
        for k in range(len(half)):
            space.scores[k] += weight * abs(terms.spans[j, k])


@inner_kernel
def _start_alphas(terms: OpenTerms, concave: int, of_node: Array, scores: Array) -> float:
    """From the node's own. Returns how far, in all, the concave terms reach past their kinks."""
    radii = 0.0
    for j in range(concave):
        terms.alphas[j] = of_node[terms.concave[j]]
        weight = 1 - abs(terms.middles[j]) / terms.radii[j]
        radii += weight * terms.radii[j]
        for k in range(len(scores)):
            scores[k] += weight * abs(terms.spans[j, k])
    return radii


@inner_kernel
def _affine_part(
    frame: Array, node: Node, terms: OpenTerms, concave: int, level: float, slopes: Array
) -> tuple[float, float, float]:
    """g·ξ − Σ α_j·r_j·ξ − level·n·ξ as offset + slopes·u.

    Returns the offset, the most of level·n·ξ on the box, and the size of the terms of that.
    """
    offset = 0.0
    most = 0.0
    reach = 0.0
    for k in range(len(slopes)):
        slope = node.box_gain[k]
        rise = 0.0
        for i in range(k, len(slopes)):
            part = level * node.plane[i] * frame[i, k]
            slope -= part
            rise += part
            reach += abs(part)
        most += rise * node.centre[k] + abs(rise) * node.half[k]
        offset += slope * node.centre[k]
        slopes[k] = slope * node.half[k]
    for j in range(concave):
        alpha = terms.alphas[j]
        offset -= alpha * terms.middles[j]
        for k in range(len(slopes)):
            slopes[k] -= alpha * terms.spans[j, k]
    return offset, most, reach


@inner_kernel
def _highest(kinks: Array, by_row: Array, by_column: Array, tops: Array) -> tuple[float, int]:
    """The most of kinks + by_row + by_column, and the column where that is."""
    rows, columns = kinks.shape
    for i in range(columns):
        tops[i] = kinks[0, i] + by_row[0]
    for h in range(1, rows):
        shift = by_row[h]
        for i in range(columns):
            tops[i] = max(tops[i], kinks[h, i] + shift)
    excess = tops[0] + by_column[0]
    column = 0
    for i in range(columns):
        if tops[i] + by_column[i] > excess:
            excess = tops[i] + by_column[i]
            column = i
    return excess, column


@inner_kernel
def _place_worst(frame: Array, node: Node, column: int, space: Corners, xi: Array) -> float:
    """u and ξ = T·(centre + half·u) of the highest corner in that column. Returns n·ξ."""
    rows, columns = space.kinks.shape
    row = 0
    for h in range(rows):
        if space.kinks[h, column] + space.by_row[h] == space.tops[column]:
            row = h
    for k in range(len(xi)):
        space.worst[k] = 0.0
    for bit in range(len(xi) - 1):
        space.worst[space.axes[bit]] = 2.0 * ((row * columns + column) >> bit & 1) - 1
    below = 0.0
    for i in range(len(xi)):
        total = 0.0
        for k in range(i + 1):
            total += frame[i, k] * (node.centre[k] + space.worst[k] * node.half[k])
        xi[i] = total
        below += total * node.plane[i]
    return below


@inner_kernel
def _normal(xi: Array, geometry: Geometry, steep: float, out: Array) -> float:
    """A plane that touches the gauge at ξ, and its value there. Where the gauge is infinite or very
    steep, the plane rises in b with the slope `steep` only, which F cannot outrun."""
    size = geometry.size
    gauge = subgradient(xi, size, geometry.order, out)
    if size == len(xi):
        return gauge
    bias = xi[size]
    end = geometry.high if bias > 0 else geometry.low
    near = min(max(geometry.low, 0.0), geometry.high)  # the point of B that is nearest to 0
    of_ball = 1.0
    of_bias = 0.0
    if near * (bias - near * gauge) < 0:
        of_ball = 1 + abs(near) * steep
        of_bias = -math.copysign(steep, near)
    elif abs(bias) > abs(end) * gauge:
        slope = 1 / abs(end) if abs(end) * steep > 1 else steep
        of_ball = max(1 - abs(end) * slope, 0.0)
        of_bias = math.copysign(slope, bias)
    for k in range(size):
        out[k] *= of_ball
    out[size] = of_bias
    return of_ball * gauge + of_bias * bias


@inner_kernel
def _spread(frame: Array, node: Node, normal: Array, level: float, slopes: Array) -> float:
    """How far level·(normal − n)·ξ moves on the box. `slopes` gets the part of each axis."""
    spread = TINY
    for k in range(len(slopes)):
        slope = 0.0
        for i in range(k, len(slopes)):
            slope += (normal[i] - node.plane[i]) * frame[i, k]
        slopes[k] = level * abs(slope) * node.half[k]
        spread += slopes[k]
    return spread


@inner_kernel
def _find_directions(
    terms: OpenTerms, concave: int, worst: Array, bend: float, spread: float
) -> tuple[float, float]:
    """At the worst corner, the bound loses ReLU(t) − α·t on a concave term, and `bend` on the
    gauge. Each variable steps against its loss, weighed by its range on the box.

    Returns the whole loss, and how fast the bound falls along the step.
    """
    lost = bend
    slope = bend * bend / spread
    for j in range(concave):
        t = terms.middles[j]
        for k in range(len(worst)):
            t += terms.spans[j, k] * worst[k]
        loss = max(t, 0.0) - terms.alphas[j] * t
        terms.directions[j] = t / terms.radii[j] if loss > 0 else 0.0
        lost += loss
        slope += t * terms.directions[j]
    return lost, slope


@inner_kernel
def _loosest_axis(scores: Array, slopes: Array, half: Array, axis: int) -> int:
    """Along which the open terms and the gauge lose most. It is `axis` if none is looser."""
    for k in range(len(half)):
        slopes[k] = scores[k] + slopes[k] + TINY * half[k]
    for k in range(len(half)):
        if slopes[k] > slopes[axis]:
            axis = k
    return axis


@inner_kernel
def _turn_plane(plane: Array, normal: Array, towards: float, geometry: Geometry) -> None:
    """Move n that share of the way to the normal, and divide it by its support."""
    size = geometry.size
    for k in range(len(plane)):
        normal[k] = plane[k] + towards * (normal[k] - plane[k])
    support = sets.norm(normal, size, dual_order(geometry.order))
    if size < len(plane):
        support += max(geometry.low * normal[size], geometry.high * normal[size])
    # Where B lacks 0 a plane can miss the set altogether, and would be stretched without end.
    least = _LEAST_SUPPORT if geometry.low <= 0 <= geometry.high else 1.0
    if support < math.inf:
        for k in range(len(plane)):
            plane[k] = normal[k] / max(support, least)


@inner_kernel
def close_by_corners(
    f: Function, s: Scratch, node: Node, convex: int, concave: int
) -> tuple[int, bool]:
    """CORNER_LEAF if the bound holds, and otherwise the axis to halve. Also whether the worst
    corner, which is left as the programme's point, is a candidate for a high atom."""
    tally = s.tally
    terms = s.terms
    space = s.corners
    xi = s.programme.points[0]
    width = len(xi)
    rows = len(space.kinks)
    corners = space.kinks.size
    level = closing_level(tally, node.head)
    _add_kinks(terms, convex, node.half, space)
    radii = _start_alphas(terms, concave, node.alphas, space.scores)
    tally.work += 150 + convex * (10 * width + 0.15 * corners + 4 * rows) + concave * width
    best = math.inf
    axis = -1
    for step in range(_STEPS):
        tally.work += 120 + 3 * width * width + 0.15 * corners + 4 * rows + 2.2 * concave * width
        offset, most, reach = _affine_part(f.frame, node, terms, concave, level, space.slopes)
        _lay_out(offset, space.slopes, space)
        excess, column = _highest(space.kinks, space.by_row, space.by_column, space.tops)
        room = -excess - f.rounding * (f.size + reach)
        if room >= 0:
            # The room is at least this share of level·n·ξ, wherever that is positive.
            tally.closed_at = level * (1 - room / (max(most, 0.0) + f.rounding * reach + TINY))
            keep_alphas(terms.alphas, terms.concave, concave, node.alphas)
            return CORNER_LEAF, False

        below = _place_worst(f.frame, node, column, space, xi)
        gauge = _normal(xi, f.geometry, 1 / level, space.normal)
        bend = level * max(gauge - below, 0.0)
        spread = _spread(f.frame, node, space.normal, level, space.slopes)
        is_stale = bend >= spread  # the normal is better than n all over the box
        spread = max(spread, bend)
        lost, slope = _find_directions(terms, concave, space.worst, bend, spread)
        if excess < best or axis < 0:
            best = excess
            axis = _loosest_axis(space.scores, space.slopes, node.half, space.axes[0])
            keep_alphas(terms.alphas, terms.concave, concave, node.alphas)
        if excess - lost > (0.0 if node.head.is_high else tally.goal - level) * gauge:
            return axis, True
        if not slope > 0 or (step and not is_stale and best > _HOPELESS * (radii + spread) / step):
            break

        length = (_OVERSHOOT * excess + _AIM * radii) / slope
        step_alphas(terms.alphas, terms.directions, concave, length)
        towards = 1.0 if is_stale else share(length * bend / spread)
        _turn_plane(node.plane, space.normal, towards, f.geometry)
    return axis, False
