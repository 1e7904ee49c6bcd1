"""Trees of boxes, as cones and boxes use them. Chapter 9, docs/mathematics/cones.md."""

from typing import NamedTuple

import numpy as np

from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Range
from varspace.check.core.witness import ANY, Witness

_LEAF = -1  # in place of an axis
_MOST_NODES = 2**25
_MOST_LEVELS = 2**12


class Boxes(NamedTuple):
    """Each has a row in each array."""

    low: Array  # its lowest corner
    high: Array  # its highest corner
    sign: Array  # 1 if it belongs to the tree for p, and −1 if to that for −p

    def take(self, index: Array | slice) -> "Boxes":
        return Boxes(self.low[index], self.high[index], self.sign[index])


def leaves_of(roots: Range, witness: Witness) -> Boxes:
    """The leaves of the witness's tree. For each sign, they cover the roots (Lemma 9.1).

    The tree is read level by level. Each box is either kept as a leaf or replaced by two halves
    that cover it, and the reading goes on until no box is left.
    """
    require(witness.length("axes") <= _MOST_NODES, "its tree is too large")
    axes = witness.indices("axes", range(_LEAF, roots.low.shape[1]), ANY)
    cuts = witness.floats("cuts", int((axes != _LEAF).sum()))

    level = Boxes(
        low=np.vstack([roots.low, roots.low]),
        high=np.vstack([roots.high, roots.high]),
        sign=np.repeat([1.0, -1.0], len(roots.low)),
    )
    leaves: list[Boxes] = []
    while len(level.sign):
        require(len(level.sign) <= len(axes), "its tree lacks a leaf")
        require(len(leaves) < _MOST_LEVELS, f"its tree has more than {_MOST_LEVELS:,} levels")
        own_axes, axes = np.split(axes, [len(level.sign)])
        is_cut = own_axes != _LEAF
        own_cuts, cuts = np.split(cuts, [is_cut.sum()])
        leaves.append(level.take(~is_cut))
        level = _halves(level.take(is_cut), own_axes[is_cut], own_cuts)
    require(len(axes) == 0, "its tree has a node too many")
    return Boxes(*map(np.concatenate, zip(*leaves, strict=True)))


def _halves(boxes: Boxes, axes: Array, cuts: Array) -> Boxes:
    """The lower and then the upper half of each box. A cut is clipped to its box."""
    each = np.arange(len(axes))
    cuts = np.clip(cuts, boxes.low[each, axes], boxes.high[each, axes])
    cuts = cuts + 0.0  # never −0, since boxes divide by their ends
    halves = boxes.take(np.repeat(each, 2))
    halves.high[2 * each, axes] = cuts
    halves.low[2 * each + 1, axes] = cuts
    return halves


def binary_digits(numbers: Array, count: int) -> Array:
    """The lowest digits of each number, along a new last axis. The lowest comes first."""
    return (numbers[..., None] >> np.arange(count)) & 1


def is_high_at_corners(axes: int) -> Array:
    """A row for each corner of a box, which says on which axes it lies at the high end."""
    return binary_digits(np.arange(2**axes), axes) == 1
