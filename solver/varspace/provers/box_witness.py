"""The smooth tree written out for a checker. docs/witnesses.md gives the format."""

from collections import defaultdict, deque

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.kernels.smooth_layout import AXIS, FINAL, SIGNS, empty_model
from varspace.model.problem import Problem
from varspace.provers.base import Witness
from varspace.provers.cover import Cover, corners_of, unexamined

_TERMS_AT_ONCE = 2**18  # a few hundredths of a second
_LEAF = -1
_SIDES = 2  # of the cone over W×B


def box_witness(problem: Problem, dual: Array, height: float, clock: Clock) -> Witness:
    """Each sign has a tree of its own and no term is folded, so that every leaf stands alone."""
    place = problem.distinct_design[1]
    rows = np.unique(place, return_index=True)[1][np.bincount(place, dual) != 0]
    if not len(rows):
        return {"rows": rows}
    cover, parts = Cover(problem, dual), defaultdict(list)
    first = cover.first_boxes()
    roots, signs = np.vstack([first, first]), np.repeat(np.array([1, -1], np.int8), len(first))
    roots[:, SIGNS] = np.where(signs > 0, 1, 2)
    low, high = corners_of(roots.copy())
    waiting, at_once, leaves = deque([roots]), 1 + _TERMS_AT_ONCE // len(rows), 0
    while waiting:
        clock.check()
        boxes = waiting.popleft()
        if len(boxes) > at_once:
            waiting.appendleft(boxes[at_once:])
        notes, children = _examined(cover, height, boxes[:at_once])
        notes["kink_leaves"] += leaves
        leaves += len(notes["mixes"])
        for name, array in notes.items():
            parts[name].append(array)
        if len(children):
            waiting.append(children)
    shape = cover.shape
    return {name: np.concatenate(arrays) for name, arrays in parts.items()} | {
        "rows": rows, "size": np.array(cover.size), "low": low, "high": high, "signs": signs,
        "knots": shape.knots.copy(), "table": shape.table.copy(), "floors": shape.floors.copy(),
    }  # fmt: skip


def _examined(cover: Cover, height: float, boxes: Array) -> tuple[Witness, Array]:
    """These boxes' entries in the witness, and the halves of those that do not pass."""
    from varspace.kernels.smooth_tree import record

    terms, count = cover.terms, len(boxes)
    rows, size = terms.features.shape
    cuts, choices = np.zeros(count), np.full((count, rows + 1 + size + _SIDES), np.nan)
    relaxations, pivots = np.zeros((count, rows, 3), np.int64), np.full((count, size), -1, np.int64)
    model = empty_model(terms)
    record(terms, cover.shape, float(height), boxes, model, cuts, relaxations, pivots, choices)
    is_leaf = boxes[:, SIGNS] == 0
    if (boxes[~is_leaf, AXIS] == FINAL).any():
        raise NumericalError(f"branch and bound cannot prove the height {height!r}")
    axes = np.where(is_leaf, _LEAF, boxes[:, AXIS]).astype(np.int8)
    cuts, choices = cuts[~is_leaf], choices[is_leaf]
    kink_leaves, kink_terms = np.nonzero(~np.isnan(choices[:, :rows]))
    notes = {
        "axes": axes, "cuts": cuts, "relaxations": relaxations[is_leaf].astype(np.uint8),
        "pivots": pivots[is_leaf].astype(np.int8),
        "tangents": np.nan_to_num(choices[:, rows + 1 : -_SIDES]),
        "mixes": np.nan_to_num(choices[:, rows]),
        "kink_leaves": kink_leaves, "kink_terms": kink_terms,
        "kink_slopes": choices[kink_leaves, kink_terms],
    }  # fmt: skip
    if not cover.unit.is_convex_with_zero:
        notes["sides"] = np.nan_to_num(choices[:, : -_SIDES - 1 : -1], posinf=np.inf)
    children = unexamined(np.repeat(boxes[~is_leaf], 2, axis=0))
    (low, high), lower = corners_of(children), 2 * np.arange(len(cuts))
    high[lower, axes[~is_leaf]] = low[lower + 1, axes[~is_leaf]] = cuts
    return notes, children
