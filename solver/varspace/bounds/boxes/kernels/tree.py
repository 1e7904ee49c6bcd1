"""Branch and bound over boxes in (ξ, r) for smooth σ: examine a box, split it, and descend."""

import numpy as np

from varspace.bounds.boxes.kernels.cone import atom_height, place_sides
from varspace.bounds.boxes.kernels.corners import excess
from varspace.bounds.boxes.kernels.layout import (
    AXIS,
    DEPTH,
    EXTRAS,
    FINAL,
    LEVEL,
    SIGNS,
    UNEXAMINED,
    VALUE,
    Array,
    Heights,
    Model,
    Notes,
    Path,
    Shape,
    Terms,
)
from varspace.bounds.boxes.kernels.terms import gauge_tangents, place_box, relax, soften
from varspace.kernels.arrays import Matrix
from varspace.kernels.compiler import inner_kernel, outer_kernel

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
# Work is counted in terms relaxed.
_BOX_WORK = 12.0
_CORNER_WORK = 0.5


@inner_kernel
def _corners(box: Array) -> tuple[Array, Array]:
    """Views of the lowest and of the highest."""
    size = (len(box) - EXTRAS) // 2
    return box[:size], box[size : 2 * size]


@inner_kernel
def _copy(source: Array, out: Array) -> None:
    for k in range(len(source)):
        out[k] = source[k]


@inner_kernel
def _loosest_axis(
    order: float, power: int, goal: float, side: int, is_soft: bool, n: int, model: Model
) -> tuple[int, float]:
    """The coordinate that can be cut and causes most of the bound's looseness, or FINAL if there is
    none; and the whole looseness."""
    r = model.centre[model.axes[n]]
    has_curved_gauge = order == 2 or (power > 1 and order == 1)
    loosest = FINAL
    largest = 0.0
    looseness = 0.0
    for k in range(1, n + 1):
        axis = model.axes[k]
        half = model.half[axis]
        slope = model.affine[side, k] - goal * model.tangents[0, k]
        share = model.shares[k] + _SLOPE_SHARE * abs(slope)
        for j in range(1, n + 1):
            share += _CURVE_SHARE * abs(model.squares[side, max(j, k), min(j, k)]) / r
        if k < n:
            share += _SLOPE_SHARE * goal * half
            if has_curved_gauge:
                share += _GAUGE_SHARE * goal * power * half**2
            can_cut = half > _NARROWEST * abs(model.centre[axis])
        else:
            can_cut = is_soft or half > max(_NARROWEST * r, _LEAST_R)
        looseness += share
        if can_cut and share > largest:
            loosest = axis
            largest = share
    return loosest, looseness


@inner_kernel
def _cut(box: Array, axis: int) -> float:
    low, high = _corners(box)
    if high[axis] == np.inf:
        return _BAND_RATIO * low[axis]
    if axis == len(low) - 1 and low[axis] == 0:
        return high[axis] / _BAND_RATIO
    return (low[axis] + high[axis]) / 2


@inner_kernel
def _examine(
    terms: Terms, shape: Shape, safe: float, goal: float, path: Path, top: int, model: Model
) -> tuple[int, int]:
    """Update what the box at the top of the path says of itself, and the terms that it hands on.

    A sign is closed once it is below `safe` ≤ `goal`. An open one still has, for its excess E,

        ±F/gauge ≤ goal + E/(the least gauge on the box).

    Returns the numbers of squares and of levers, for the last open sign. A box beyond a side of the
    cone has that side as its only lever.
    """
    box = path.boxes[top]
    low, high = _corners(box)
    n = place_box(low, high, model)
    beyond = place_sides(terms.geometry, n, model)
    if beyond >= 0:
        box[SIGNS] = 0.0
        box[LEVEL] = min(box[LEVEL], goal)
        model.lever_facts[0].source = -1 - beyond
        model.lever_facts[0].best = np.inf
        return 0, 1

    is_soft = high[-1] == np.inf
    kinked, count, magnitude = relax(
        terms, shape, is_soft, n, path.order, path.counts[top], path.folded[top], model
    )
    path.counts[top] = count
    if is_soft:
        magnitude += soften(terms, shape, n, model)
    least_gauge, most_gauge = gauge_tangents(terms, shape.power, n, model)
    magnitude += goal * shape.power * most_gauge  # a mix of the tangents can cancel
    rounding = (len(terms.dual) + _MODEL_ULPS) * _EPSILON * magnitude
    room = (goal - safe) * most_gauge
    box[VALUE] = atom_height(terms.geometry, shape.power, n, kinked, model)

    signs = int(box[SIGNS])
    worst = 0.0
    worst_side = 0
    squared = 0
    levers = 0
    for side in range(2):
        if signs >> side & 1:
            over, squared, levers = excess(shape, side, goal, room, n, kinked, model)
            over = over + rounding if rounding < np.inf else np.inf  # a NaN must not pass
            if over + room <= 0:
                signs -= 1 << side
            elif over > worst:
                worst = over
                worst_side = side
    box[SIGNS] = signs
    box[LEVEL] = min(box[LEVEL], goal + worst / least_gauge)

    if worst > 0:
        order = terms.geometry.order
        axis, looseness = _loosest_axis(order, shape.power, goal, worst_side, is_soft, n, model)
        box[AXIS] = axis
        if box[VALUE] > goal + terms.noise:
            box[AXIS] = FINAL
        elif axis == FINAL or looseness < _SLOPE_SHARE * terms.noise:
            box[AXIS] = FINAL
            box[LEVEL] += _ROOM_FOR_NOISE * terms.noise
    return squared, levers


@inner_kernel
def _start(box: Array, path: Path) -> None:
    """A path that holds only this box, with no term folded."""
    _copy(box, path.boxes[0])
    for k in range(path.folded.shape[1]):
        path.folded[0, k] = 0.0
    path.counts[0] = len(path.order)


@inner_kernel
def _halve(path: Path, top: int) -> None:
    """The box at the top becomes its upper half, and its lower half follows it."""
    upper = path.boxes[top]
    lower = path.boxes[top + 1]
    axis = int(upper[AXIS])
    middle = _cut(upper, axis)
    upper[AXIS] = UNEXAMINED
    _copy(upper, lower)
    _copy(path.folded[top], path.folded[top + 1])
    path.counts[top + 1] = path.counts[top]
    _corners(upper)[0][axis] = middle
    _corners(lower)[1][axis] = middle


@outer_kernel
def descend(
    terms: Terms,
    shape: Shape,
    heights: Heights,
    boxes: Matrix,
    most_work: float,
    model: Model,
    path: Path,
    kept: Matrix,
) -> tuple[int, int, float]:
    """Split the boxes, depth first, until their levels are down to the target or the work is done.
    Every leaf that is not below the safe height goes to `kept`.

    Returns the numbers of boxes taken and kept, and the work.
    """
    for_corners = _CORNER_WORK * (1 << terms.features.shape[1])
    taken = 0
    stored = 0
    work = 0.0
    while taken < len(boxes) and work < most_work and stored + DEPTH < len(kept):
        _start(boxes[taken], path)
        taken += 1
        top = 0
        while top >= 0:
            box = path.boxes[top]
            if box[AXIS] == UNEXAMINED and box[LEVEL] > heights.goal:
                work += path.counts[top] + _BOX_WORK + for_corners
                _examine(terms, shape, heights.safe, heights.goal, path, top, model)
            is_full = work >= most_work or top + 1 == DEPTH or stored + DEPTH >= len(kept)
            if box[LEVEL] <= heights.target or box[AXIS] == FINAL or is_full:
                if box[SIGNS] != 0:
                    _copy(box, kept[stored])
                    stored += 1
                top -= 1
            else:
                _halve(path, top)
                top += 1
    return taken, stored, work


@inner_kernel
def _note_choices(squared: int, levers: int, model: Model, notes: Notes, box: int) -> None:
    for i in range(len(model.relaxations)):
        for k in range(3):
            notes.relaxations[box, i, k] = model.relaxations[i, k]
    for j in range(levers):
        facts = model.lever_facts[j]
        if facts.source < 0:
            notes.sides[box, -1 - facts.source] = facts.best
        elif j < squared:
            notes.pivots[box, j] = model.axes[facts.source]
            notes.tangents[box, j] = facts.best
        elif j == squared:
            notes.mixes[box] = facts.best
        else:
            notes.alphas[box, model.kink_facts[facts.source].term] = facts.best


@outer_kernel
def record(
    terms: Terms, shape: Shape, goal: float, boxes: Matrix, model: Model, path: Path, notes: Notes
) -> None:
    """Examine boxes with one open sign each, and note all that was chosen for them."""
    for number in range(len(boxes)):
        for i in range(len(path.order)):
            path.order[i] = i
        box = boxes[number]
        _start(box, path)
        squared, levers = _examine(terms, shape, goal, goal, path, 0, model)
        _copy(path.boxes[0], box)
        if box[AXIS] >= 0:
            notes.cuts[number] = _cut(box, int(box[AXIS]))
        _note_choices(squared, levers, model, notes, number)
