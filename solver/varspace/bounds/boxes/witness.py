"""The smooth tree grown again for the checker. docs/reference/witnesses.md gives the format."""

from collections import defaultdict, deque

import numpy as np

from varspace.bounds.base import Witness, first_rows
from varspace.bounds.boxes.cover import Cover, corners_of, margin_of, unexamined
from varspace.bounds.boxes.kernels import layout
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.common.tolerances import EPSILON
from varspace.kernels.slices import plain
from varspace.model.problem import Problem

_TERMS_AT_ONCE = 2**18  # a few hundredths of a second
_LEAF = -1
_OUTWEIGHS_ALL = 1e30  # as the multiplier of a side that a whole leaf lies beyond
_FIRST_BAND = 1.0  # of r, where the faces are cut before the kernels see them


def box_witness(problem: Problem, dual: Array, height: float, clock: Clock) -> Witness:
    """Each sign has a tree of its own and no term is folded, so that every leaf stands alone."""
    height -= margin_of(problem, dual)
    # Where a neuron's input is always 0, the checker could not tell its side of 0.
    dual = dual * (problem.parameters.reach(problem.design) > 0)
    if not len(rows := first_rows(problem, dual)):
        return {"rows": rows}
    cover = Cover(problem, dual)
    parts = defaultdict(list)
    if problem.sigma.degree is None:
        cover.shape = _with_the_checkers_table(problem, cover.shape, clock)
    waiting = deque([_faces(cover, problem.sigma.degree is not None)])
    at_once = 1 + _TERMS_AT_ONCE // len(rows)
    leaves = 0
    while waiting:
        clock.check()
        boxes = waiting.popleft()
        if len(boxes) > at_once:
            waiting.appendleft(boxes[at_once:])
        notes, children = _examined(cover, height, boxes[:at_once])
        notes["kinks"] += leaves * len(rows)
        leaves += len(notes["gauges"])
        for name, array in notes.items():
            parts[name].append(array)
        if len(children):
            waiting.append(children)
    own = {"rows": rows, "size": np.array(cover.size), "goal": np.array(height)}
    own["features"] = cover.terms.features * np.append(cover.axes.stretches > 0, True)
    own |= {"stretches": cover.axes.stretches, "reflections": cover.axes.reflections}
    return own | {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _with_the_checkers_table(problem: Problem, shape: layout.Shape, clock: Clock) -> layout.Shape:
    """A leaf that passes by the prover's own bounds on σ might just fail by the checker's."""
    from varspace.check.arguments.boxes.table import table_of
    from varspace.check.core.activations import activation
    from varspace.check.core.precision import checking

    with checking(clock.check):  # the clock runs while another thread checks
        sigma = activation(problem.activation.name, problem.activation.parameters)
        assert sigma is not None
        table = table_of(sigma)
    line, kink = table.strips
    columns = np.concatenate([line[..., [0, 2, 3]], kink[..., 2:], table.bends], axis=2)
    knots = table.ends[table.ends >= 0]
    return shape._replace(knots=plain(knots), table=plain(columns), floors=plain(table.floors))


def _faces(cover: Cover, is_homogeneous: bool) -> Array:
    """Those through which rays from 0 leave the box around W×B, for +p and then for −p."""
    corners = cover.unit.corners * np.append(cover.axes.stretches, 1.0)
    box = np.column_stack([corners, (1, 1) if is_homogeneous else (0, np.inf)])
    faces = [
        np.where(np.arange(box.shape[1]) == axis, end, box).ravel()
        for axis in range(box.shape[1] - 1)
        for sign, end in zip((-1, 1), box[:, axis], strict=True)
        if sign * end > 0
    ]
    roots = np.pad(2 * faces, ((0, 0), (0, layout.EXTRAS)))
    roots[:, layout.SIGNS] = np.repeat([1, 2], len(faces))
    return unexamined(roots)


def _examined(cover: Cover, height: float, boxes: Array) -> tuple[Witness, Array]:
    """These boxes' entries in the witness, and the halves of those that do not pass."""
    from varspace.bounds.boxes.kernels.tree import record

    axes, cuts, is_ready = _first_cuts(boxes)
    ready = boxes[is_ready]
    terms = cover.terms
    notes = layout.empty_notes(terms, len(ready))
    scratch = (layout.empty_model(terms), layout.empty_path(terms))
    record(terms, cover.shape, float(height), ready, *scratch, notes)
    is_leaf = ready[:, layout.SIGNS] == 0
    if (ready[~is_leaf, layout.AXIS] == layout.FINAL).any():
        raise NumericalError(f"branch and bound cannot prove the height {height!r}")
    axes[is_ready] = np.where(is_leaf, _LEAF, ready[:, layout.AXIS])
    cuts[is_ready] = notes.cuts
    is_cut = axes != _LEAF
    entries = {"axes": axes.astype(np.int8), "cuts": cuts[is_cut]}
    entries |= _of_leaves(cover, ready[is_leaf], layout.Notes(*(part[is_leaf] for part in notes)))
    return entries, _halves(boxes[is_cut], axes[is_cut], cuts[is_cut])


def _first_cuts(boxes: Array) -> tuple[Indices, Array, np.ndarray]:
    """The kernels take only boxes that lie in one orthant, and do not hold both r = 0 and r = ∞.
    Returns the axis and the place at which to cut any other, and which boxes need no such cut."""
    low, high = corners_of(boxes)
    is_wide = (low < 0) & (high > 0)
    is_wide[:, -1] = (low[:, -1] == 0) & (high[:, -1] == np.inf)
    axes = is_wide.argmax(axis=1)
    cuts = np.where(axes == low.shape[1] - 1, _FIRST_BAND, 0.0)
    return axes, cuts, is_wide.sum(axis=1) == 0


def _halves(boxes: Array, axes: Indices, cuts: Array) -> Array:
    children = unexamined(np.repeat(boxes, 2, axis=0))
    low, high = corners_of(children)
    lower = 2 * np.arange(len(boxes))
    high[lower, axes] = cuts
    low[lower + 1, axes] = cuts
    return children


def _of_leaves(cover: Cover, leaves: Array, notes: layout.Notes) -> Witness:
    kinks = np.flatnonzero(~np.isnan(notes.alphas))
    sides = np.nan_to_num(notes.sides, posinf=_OUTWEIGHS_ALL)
    normals, gauges = _under_the_gauge(cover, leaves, np.nan_to_num(notes.mixes), sides)
    relaxations = notes.relaxations.astype(np.uint8)
    relaxations[(sides == _OUTWEIGHS_ALL).any(axis=1)] = (layout.KINK, 0, 0)  # finite on any leaf
    return {
        "relaxations": relaxations,
        "kinks": kinks,
        "alphas": notes.alphas.ravel()[kinks],
        "pivots": notes.pivots.astype(np.int8),
        "tangents": np.nan_to_num(notes.tangents),
        "normals": normals,
        "gauges": gauges,
    }


def _under_the_gauge(
    cover: Cover, leaves: Array, mixes: Array, sides: Array
) -> tuple[Array, Array]:
    """The kernels mix the tangents of the ball's gauge and the bias's, each to the m-th power. One
    tangent with the same slopes is no lower. Returns its normal, and the gauge where it touches.

    The normal takes in the multiples of the sides b − low·‖w‖ and high·‖w‖ − b, with a tangent for
    ‖w‖ where that is subtracted. Where it is added, the checker finds it from the normal's support.
    """
    unit = cover.unit
    m = cover.shape.power
    low, high = corners_of(leaves)
    centres = (low + high)[:, :-1] / 2
    if unit.is_box:
        is_face = (low == high)[:, :-1] & (centres != 0)
        return np.where(is_face, 1 / np.where(is_face, centres, 1.0), 0.0), np.ones(len(leaves))
    gauges = np.array((*unit.gauges(centres), 0 * mixes)[:2])
    normals = np.array((*unit.normals(centres), 0 * centres)[:2])
    of_bias = np.where(gauges[0] >= gauges[1], mixes, 1 - mixes)
    slopes = np.array([1 - of_bias, of_bias]) * gauges ** (m - 1)
    normal = (slopes[..., None] * normals).sum(axis=0)
    total = np.maximum(slopes.sum(axis=0), EPSILON)
    factors = np.minimum([-unit.low, unit.high], 0.0)
    normal -= (sides @ factors / m)[:, None] * normals[0]
    normal[:, -1] -= sides @ [1, -1] / m
    return normal / total[:, None], total ** (1 / max(m - 1, 1))
