"""The layout of the tree that bounds F(ξ) = c·ξ + Σ_j ±ReLU(r_j·ξ) by a level times the gauge.

A node is one row of numbers. It stands for the cone over a box in coordinates φ, where ξ = Tφ, or
for the whole space with some convex terms decided. This module does not load Numba.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

SIDE, COUNT, IS_BOX, IS_HIGH, HEAD = range(5)
"""A node starts with ±1 for ±F, its number of open terms, whether it is a box, and whether it has
shown an atom above the goal."""

CENTRE, HALF, TANGENT, GAIN, BOX_GAIN, VECTORS = range(6)
"""Then come vectors: the box, a plane under the gauge, and the decided terms' sum in ξ and in φ.
The open terms follow, and after room for all terms, a multiplier α for each."""

GOAL, LEVEL, CEILING, SUSPECT, WORK, FOUND, LOGGED, SAFE, CLOSED_AT, UNSAFE, MARKS = range(11)
"""The places in `Scratch.marks`. Atoms above the goal are reported. Leaves are closed at the level,
or at the ceiling once they show such an atom. The ceiling stays above every atom that is found.
SUSPECT is positive when `vectors[1]` may be such an atom. WORK counts nominal nanoseconds.
CLOSED_AT is the height that the last leaf has proven, and UNSAFE counts those above SAFE."""

CORNER_LEAF, PATTERN_LEAF, TERM_SPLIT, MULTIPLIERS = -1, -2, -3, -4
"""What a node becomes, unless it is halved along an axis ≥ 0; the last marks α in the log."""

BLOCK_BITS = 6  # this many convex terms have their patterns tried at once, in vector registers
MOST_PATTERN_BITS = 14  # of one leaf
PATTERN_STEPS = 6  # subgradient steps for one pattern, before its programme is solved
ROW_BITS = 5  # corners are laid out in rows of 2^this, for the same registers


class Function(NamedTuple):
    """F, with its terms in order of rising size."""

    rows: Array  # r_j
    columns: Array  # the same, transposed
    signs: Array  # +1 for a convex term
    linear: Array  # c
    geometry: Geometry
    frame: Array  # T
    box_rows: Array  # r_j·T
    errors: Array  # bounds on the rounding of r_j·Tφ over the unit cube
    rounding: float  # the relative error of a sum over the terms
    size: float  # bounds the sum of the terms' sizes over the unit cube


class Scratch(NamedTuple):
    """What one thread writes to."""

    marks: Array
    found: Array  # rows (ξ, F(ξ)) above the goal
    unsafe: Array  # the leaves above SAFE, each up to the end of its TANGENT, while there is room
    log: Array  # for a witness; empty if none is wanted
    convex: Indices  # the places in the node of its open terms
    concave: Indices
    spans: Array  # for each of them, r_j·T times the box's half-widths; then its centre and radius
    alphas: Array  # four vectors with an entry for each term
    vectors: Array
    corners: Array
    corner_signs: Array
    lanes: Array
    table: Array  # Σ r_i over each pattern of a block


def scratch(function: Function, has_boxes: bool, most_found: int, unsafe: int, log: int) -> Scratch:
    n, width = function.rows.shape
    bits = width - 1 if has_boxes else 0
    low = min(bits, ROW_BITS)
    signs = (np.arange(2**low) >> np.arange(low)[:, None] & 1) * 2.0 - 1
    return Scratch(
        np.zeros(MARKS), np.zeros((most_found, width + 1)),
        np.zeros((unsafe, HEAD + GAIN * width)), np.zeros(log),
        np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros((n, width + 2)), np.zeros((4, n)),
        np.zeros((8, width)), np.zeros((2 ** (bits - low), 2**low)), signs,
        np.zeros((3, max(2**BLOCK_BITS, 2 ** (bits - low)))), np.zeros((width, 2**BLOCK_BITS)),
    )  # fmt: skip
