"""Closing a box by a convex bound: with α in [0, 1] and support(n) ≤ 1,

    F − level·gauge ≤ g·ξ + Σ_convex ReLU(r_i·ξ) − Σ_concave α_j·r_j·ξ − level·n·ξ,

whose maximum is at a corner. Subgradient steps tune α and n. Work is counted in nanoseconds.
"""

import math

from varspace.bounds.cones.kernels.patterns import TINY, dual_order, share, subgradient
from varspace.bounds.cones.kernels.state import (
    BOX_GAIN,
    CEILING,
    CENTRE,
    CLOSED_AT,
    CORNER_LEAF,
    GOAL,
    HALF,
    HEAD,
    IS_HIGH,
    LEVEL,
    SUSPECT,
    TANGENT,
    VECTORS,
    WORK,
    Array,
    Function,
    Scratch,
)  # fmt: skip
from varspace.kernels import sets
from varspace.kernels.compiler import inner_kernel, integer
from varspace.kernels.geometry import Geometry

# These were tuned on the benchmark, where the time is flat around them.
_STEPS = 7
_OVERSHOOT = 1.5  # of Polyak's step, since the bound must end below 0, not at it
_AIM = 0.01  # and of the open terms' radii, for the same reason
_HOPELESS = 0.3  # tuning ends at an excess of this share of those radii, divided by the steps
_LEAST_SUPPORT = 0.5  # a plane is stretched to touch the gauge, but by no more than twice


@inner_kernel
def _normal(xi: Array, geometry: Geometry, steep: float, out: Array) -> float:
    """A plane that touches the gauge at ξ, and its value there. Where the gauge is infinite or very
    steep, the plane rises in b with the slope `steep` only, which F cannot outrun."""
    size = int(geometry[1])
    gauge = subgradient(xi, size, geometry[0], out)
    if size < len(xi):
        bias, out[size] = xi[size], 0.0
        end = geometry[3] if bias > 0 else geometry[2]
        near = min(max(geometry[2], 0.0), geometry[3])  # the point of B that is nearest to 0
        if near * (bias - near * gauge) < 0:
            rest, out[size] = 1 + abs(near) * steep, -math.copysign(steep, near)
            for k in range(size):
                out[k] *= rest
            gauge = rest * gauge + out[size] * bias
        elif abs(bias) > abs(end) * gauge:
            slope = 1 / abs(end) if abs(end) * steep > 1 else steep
            rest = max(1 - abs(end) * slope, 0.0)
            for k in range(size):
                out[k] *= rest
            out[size], gauge = math.copysign(slope, bias), rest * gauge + slope * abs(bias)
    return gauge


@inner_kernel
def _lay_out(
    slopes: Array, row: int, offset: float, axes: Array, signs: Array, lanes: Array
) -> None:
    """An affine function at the corners is lanes[0, column] + lanes[1, row]."""
    low, columns = signs.shape
    for i in range(columns):
        lanes[0, i] = offset
    for bit in range(low):
        slope = slopes[row, int(axes[bit])]
        for i in range(columns):
            lanes[0, i] += slope * signs[bit, i]
    lanes[1, 0] = 0.0
    for bit in range(len(axes) - 1 - low):
        slope = slopes[row, int(axes[low + bit])]
        for i in range(1 << bit):
            lanes[1, (1 << bit) + i] = lanes[1, i] + slope
            lanes[1, i] -= slope


@inner_kernel
def close(f: Function, s: Scratch, node: Array, convex: int, concave: int) -> int:
    """CORNER_LEAF if the bound holds, and otherwise the axis to halve. `spans` holds the concave
    terms from its start, and the convex ones from its end."""
    frame, geometry, marks, spans, lanes = f.frame, f.geometry, s.marks, s.spans, s.lanes
    corners, signs, vectors, (n, width) = s.corners, s.corner_signs, s.vectors, f.rows.shape
    xi, normal, corner, axes, score = vectors[1], vectors[3], vectors[4], vectors[5], vectors[6]
    slopes, inputs, size = vectors[7], s.alphas[1], int(geometry[1])
    centre, half, tangent = HEAD + CENTRE * width, HEAD + HALF * width, HEAD + TANGENT * width
    gain, alphas, (rows, columns) = (
        HEAD + BOX_GAIN * width,
        HEAD + VECTORS * width + n,
        corners.shape,
    )
    alpha, count, radii = s.alphas[0], 0, 0.0
    for k in range(width):
        score[k] = 0.0
        if node[half + k] > 0:
            axes[count], count = k, count + 1
    for h in range(rows):
        for i in range(columns):
            corners[h, i] = 0.0
    for j in range(n - convex, n):
        _lay_out(spans, j, spans[j, width], axes, signs, lanes)
        for h in range(rows):
            shift = lanes[1, h]
            for i in range(columns):
                corners[h, i] += max(lanes[0, i] + shift, 0.0)
        weight = 1 - abs(spans[j, width]) / spans[j, width + 1]
        for k in range(width):
            score[k] += weight * abs(spans[j, k])
    for j in range(concave):
        alpha[j] = node[alphas + s.concave[j]]
        weight = 1 - abs(spans[j, width]) / spans[j, width + 1]
        radii += weight * spans[j, width + 1]
        for k in range(width):
            score[k] += weight * abs(spans[j, k])
    marks[WORK] += 150 + convex * (10 * width + 0.15 * corners.size + 4 * rows) + concave * width
    best, axis = math.inf, -1
    for step in range(_STEPS):
        marks[WORK] += (
            120 + 3 * width * width + 0.15 * corners.size + 4 * rows + 2.2 * concave * width
        )
        level, offset, reach = marks[CEILING if node[IS_HIGH] else LEVEL], 0.0, 0.0
        plane = 0.0  # the most of level·n·ξ on the box
        for k in range(width):
            slope, rise = node[gain + k], 0.0
            for i in range(k, width):
                part = level * node[tangent + i] * frame[i, k]
                slope, rise, reach = slope - part, rise + part, reach + abs(part)
            plane += rise * node[centre + k] + abs(rise) * node[half + k]
            offset, slopes[k] = offset + slope * node[centre + k], slope * node[half + k]
        for j in range(concave):
            multiplier = alpha[j]
            offset -= multiplier * spans[j, width]
            for k in range(width):
                slopes[k] -= multiplier * spans[j, k]
        _lay_out(vectors, integer(7), offset, axes, signs, lanes)
        for i in range(columns):
            lanes[2, i] = corners[0, i] + lanes[1, 0]
        for h in range(1, rows):
            shift = lanes[1, h]
            for i in range(columns):
                lanes[2, i] = max(lanes[2, i], corners[h, i] + shift)
        excess, column, row = lanes[2, 0] + lanes[0, 0], 0, 0
        for i in range(columns):
            if lanes[2, i] + lanes[0, i] > excess:
                excess, column = lanes[2, i] + lanes[0, i], i
        room = -excess - f.rounding * (f.size + reach)
        if room >= 0:
            # The room is at least this share of level·n·ξ, wherever that is positive.
            marks[CLOSED_AT] = level * (1 - room / (max(plane, 0.0) + f.rounding * reach + TINY))
            for j in range(concave):
                node[alphas + s.concave[j]] = alpha[j]
            return CORNER_LEAF
        for h in range(rows):
            row = h if corners[h, column] + lanes[1, h] == lanes[2, column] else row
        for k in range(width):
            corner[k] = 0.0
        for bit in range(width - 1):
            corner[int(axes[bit])] = 2.0 * ((row * columns + column) >> bit & 1) - 1
        below = 0.0
        for i in range(width):
            total = 0.0
            for k in range(i + 1):
                total += frame[i, k] * (node[centre + k] + corner[k] * node[half + k])
            xi[i], below = total, below + total * node[tangent + i]
        gauge = _normal(xi, geometry, 1 / level, normal)
        # The plane moves towards that normal, and each variable is weighed by its range on the box.
        bend, spread = level * max(gauge - below, 0.0), TINY
        for k in range(width):
            slope = 0.0
            for i in range(k, width):
                slope += (normal[i] - node[tangent + i]) * frame[i, k]
            slopes[k] = level * abs(slope) * node[half + k]
            spread += slopes[k]
        is_stale, spread = bend >= spread, max(spread, bend)  # the normal is better all over
        gained, slope = bend, bend * bend / spread
        for j in range(concave):
            t = spans[j, width]
            for k in range(width):
                t += spans[j, k] * corner[k]
            loss = max(t, 0.0) - alpha[j] * t
            inputs[j] = t / spans[j, width + 1] if loss > 0 else 0.0
            gained, slope = gained + loss, slope + t * inputs[j]
        if excess < best or axis < 0:
            best, axis = excess, int(axes[0])
            for j in range(concave):
                node[alphas + s.concave[j]] = alpha[j]
            for k in range(width):
                slopes[k] = score[k] + slopes[k] + TINY * node[half + k]
            for k in range(width):
                axis = k if slopes[k] > slopes[axis] else axis
        if excess - gained > (0.0 if node[IS_HIGH] else marks[GOAL] - level) * gauge:
            marks[SUSPECT] = 1.0
            break
        if not slope > 0 or (step and not is_stale and best > _HOPELESS * (radii + spread) / step):
            break
        length = (_OVERSHOOT * excess + _AIM * radii) / slope
        for j in range(concave):
            alpha[j] = share(alpha[j] + length * inputs[j])
        towards = 1.0 if is_stale else share(length * bend / spread)
        for k in range(width):
            normal[k] = node[tangent + k] + towards * (normal[k] - node[tangent + k])
        support = sets.norm(normal, size, dual_order(geometry[0]))
        if size < width:
            support += max(geometry[2] * normal[size], geometry[3] * normal[size])
        # Where B lacks 0 a plane can miss the set altogether, and would be stretched without end.
        least = _LEAST_SUPPORT if geometry[2] <= 0 <= geometry[3] else 1.0
        for k in range(width if support < math.inf else 0):
            node[tangent + k] = normal[k] / max(support, least)
    return axis
