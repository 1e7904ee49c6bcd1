"""Branch and bound over boxes in (ξ, r) for smooth σ: examine a box, split it, and descend."""

import numpy as np

from varspace.bounds.boxes.kernels.cone import atom_height, place_sides
from varspace.bounds.boxes.kernels.corners import excess
from varspace.bounds.boxes.kernels.layout import (
    AXIS,
    FINAL,
    LEVEL,
    SIGNS,
    UNEXAMINED,
    VALUE,
    Array,
    Integers,
    Model,
    Shape,
    Terms,
)  # fmt: skip
from varspace.bounds.boxes.kernels.terms import gauge_tangents, place_box, relax, soften
from varspace.kernels.compiler import inlined, inner_kernel, integer, kernel

DEPTH = 64
"""Of one descent. A box that lies deeper is handed back, and starts another."""

_EPSILON = float(np.finfo(np.float64).eps)
_MODEL_ULPS = 64  # beyond one for each term: the corners' sums and the squares taken out
_BAND_RATIO = 4.0  # bands that touch r = 0 or r = ∞ are cut geometrically
_NARROWEST = 16 * _EPSILON  # half-width, beside the centre, of a coordinate that can be cut
_LEAST_R = 1e-100  # the square of a scale must stay finite
_ROOM_FOR_NOISE = 4.0  # on a box that rounding keeps open, so that its level can be proven again
# These only choose the coordinate to split.
_SLOPE_SHARE = 1e-4  # breaks ties in a box whose model is exact
_CURVE_SHARE = 0.1  # of the quadratic form, which the corners take almost exactly
_GAUGE_SHARE = 0.15  # of half-width², for a curved gauge above its tangent
_BOX_WORK, _CORNER_WORK = 12.0, 0.5  # in terms


@inlined
def examine(
    terms: Terms, shape: Shape, safe: float, goal: float, box: Array, order: Integers, count: int,
    folded: Array, model: Model,
) -> tuple[int, int, int]:  # fmt: skip
    """Update what the box says of itself. A sign is closed once it is below `safe` ≤ `goal`.

    Returns the number of terms that its children need, and for the last open sign the numbers of
    squares and of levers. A box beyond a side of the cone has that side as its only lever.
    """
    size = terms.features.shape[1]
    n, is_soft = place_box(box, size, model), box[2 * size + 1] == np.inf
    beyond = place_sides(terms.geometry, n, model)
    if beyond >= 0:
        box[SIGNS], box[LEVEL] = 0.0, min(box[LEVEL], goal)
        model.sources[0], model.choices[1, 0] = -1 - beyond, np.inf
        return count, integer(0), integer(1)
    kinked, count, magnitude = relax(terms, shape, is_soft, n, order, count, folded, model)
    if is_soft:
        magnitude += soften(terms, shape, n, model)
    least_gauge, most_gauge = gauge_tangents(terms, shape.power, n, model)
    magnitude += goal * shape.power * most_gauge  # a mix of the tangents can cancel
    room = (goal - safe) * most_gauge
    shares, centre, half, axes = model.shares, model.centre, model.half, model.axes
    rounding = (len(terms.dual) + _MODEL_ULPS) * _EPSILON * magnitude
    box[VALUE] = atom_height(terms.geometry, shape.power, n, kinked, model)
    signs, worst, worst_side, squared, levers = int(box[SIGNS]), 0.0, 0, 0, 0
    for side in range(2):
        if signs >> side & 1:
            over, squared, levers = excess(shape, side, goal, room, n, kinked, model)
            over = over + rounding if rounding < np.inf else np.inf  # a NaN must not pass
            if over + room <= 0:
                signs -= 1 << side
            elif over > worst:
                worst, worst_side = over, side
    box[SIGNS], box[LEVEL] = signs, min(box[LEVEL], goal + worst / least_gauge)
    if worst == 0:
        return count, squared, levers

    box[AXIS], largest, looseness = FINAL, 0.0, 0.0
    for k in range(1, n + 1):
        axis = axes[k]
        share = shares[k] + _SLOPE_SHARE * abs(
            model.affine[worst_side, k] - goal * model.tangents[0, k]
        )
        for j in range(1, n + 1):
            entry = model.squares[worst_side, max(j, k), min(j, k)]
            share += _CURVE_SHARE * abs(entry) / centre[axes[n]]
        if k < n:
            share += _SLOPE_SHARE * goal * half[axis]
            if terms.geometry[0] == 2 or (shape.power > 1 and terms.geometry[0] == 1):
                share += _GAUGE_SHARE * goal * shape.power * half[axis] ** 2
            can_cut = half[axis] > _NARROWEST * abs(centre[axis])
        else:
            can_cut = is_soft or half[axis] > max(_NARROWEST * centre[axis], _LEAST_R)
        looseness += share
        if can_cut and share > largest:
            box[AXIS], largest = axis, share
    if box[VALUE] > goal + terms.noise:
        box[AXIS] = FINAL
    elif box[AXIS] == FINAL or looseness < _SLOPE_SHARE * terms.noise:
        box[AXIS] = FINAL
        box[LEVEL] += _ROOM_FOR_NOISE * terms.noise
    return count, squared, levers


@inner_kernel
def cut(low: float, high: float, is_r: bool) -> float:
    if high == np.inf:
        return _BAND_RATIO * low
    return high / _BAND_RATIO if is_r and low == 0 else (low + high) / 2


@kernel
def descend(
    terms: Terms, shape: Shape, safe: float, goal: float, target: float, boxes: Array,
    most_work: float, model: Model, kept: Array,
) -> tuple[int, int, float, int]:  # fmt: skip
    """Split the boxes, depth first, until their levels are down to `target` or the work is done.
    Every leaf that is not below `safe` goes to `kept`.

    Returns the numbers of boxes taken and kept, the work, and the number of boxes examined.
    """
    size, width, rows = terms.features.shape[1], boxes.shape[1], len(terms.dual)
    stack, folded = np.empty((DEPTH, width)), np.empty((DEPTH, size + 2))
    counts, order = np.empty(DEPTH, np.int64), np.empty(rows, np.int64)
    for i in range(rows):
        order[i] = i
    taken, stored, work, examined = 0, 0, 0.0, 0
    while taken < len(boxes) and work < most_work and stored + DEPTH < len(kept):
        for k in range(width):
            stack[0, k] = boxes[taken, k]
        for k in range(size + 2):
            folded[0, k] = 0.0
        taken, top, counts[0] = taken + 1, 0, rows
        while top >= 0:
            box = stack[top]
            if box[AXIS] == UNEXAMINED and box[LEVEL] > goal:
                work += counts[top] + _BOX_WORK + _CORNER_WORK * (1 << size)
                examined += 1
                counts[top] = examine(
                    terms, shape, safe, goal, box, order, counts[top], folded[top], model
                )[0]
            is_full = work >= most_work or top + 1 == DEPTH or stored + DEPTH >= len(kept)
            if box[LEVEL] <= target or box[AXIS] == FINAL or is_full:
                if box[SIGNS] != 0:
                    for k in range(width):
                        kept[stored, k] = box[k]
                    stored += 1
                top -= 1
                continue
            axis, box[AXIS] = int(box[AXIS]), UNEXAMINED
            for k in range(width):
                stack[top + 1, k] = box[k]
            for k in range(size + 2):
                folded[top + 1, k] = folded[top, k]
            middle = cut(box[axis], box[size + 1 + axis], axis == size)
            box[axis] = stack[top + 1, size + 1 + axis] = middle
            counts[top + 1] = counts[top]
            top += 1
    return taken, stored, work, examined


@kernel
def record(
    terms: Terms, shape: Shape, goal: float, boxes: Array, model: Model,
    cuts: Array, relaxations: Integers, pivots: Integers, choices: Array,
) -> None:  # fmt: skip
    """Examine boxes with one open sign each, and note all that was chosen for them.

    A row of `choices` has a place for each term's kink, for the mix, for each square, and last
    for the upper and the lower side.
    """
    size, rows = terms.features.shape[1], len(terms.dual)
    folded, order = np.empty(size + 2), np.empty(rows, np.int64)
    for b in range(len(boxes)):
        for i in range(rows):
            order[i] = i
        for k in range(size + 2):
            folded[k] = 0.0
        box = boxes[b]
        squared, levers = examine(terms, shape, goal, goal, box, order, rows, folded, model)[1:]
        axis = int(box[AXIS])
        if axis >= 0:
            cuts[b] = cut(box[axis], box[size + 1 + axis], axis == size)
        for i in range(rows):
            for k in range(3):
                relaxations[b, i, k] = model.relaxations[i, k]
        for j in range(levers):
            place = rows
            if model.sources[j] < 0:
                place = choices.shape[1] + model.sources[j]
            elif j < squared:
                place, pivots[b, j] = rows + 1 + j, model.axes[model.sources[j]]
            elif j > squared:
                place = int(model.kink_facts[model.sources[j], 3])
            choices[b, place] = model.choices[1, j]
