"""The records of the tree that bounds F(ξ) = c·ξ + Σ_j ±ReLU(r_j·ξ) by a level times the gauge.

A node stands for the cone over a box in coordinates φ, where ξ = Tφ, or for the whole space with
some convex terms decided. Work is counted in nominal nanoseconds. This module does not load Numba.
"""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Axes, Indices, Matrix, Vector
from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]
Record = Any  # of a structured type; kernels read and write its fields as attributes

# What a node becomes, unless it is halved along an axis ≥ 0.
CORNER_LEAF = -1
PATTERN_LEAF = -2
TERM_SPLIT = -3
MULTIPLIERS = -4
"""Marks a block's α in the log, where other records start with what their node became."""

BLOCK_BITS = 6  # this many convex terms have their patterns tried at once, in vector registers
MOST_PATTERN_BITS = 14  # of one leaf
ROW_BITS = 5  # corners are laid out in rows of 2^this, for the same registers

HEAD = np.dtype(
    [
        ("side", np.float64),  # ±1 for ±F
        ("count", np.int64),  # of the open terms
        ("is_box", np.int64),
        ("is_high", np.int64),  # whether it has shown an atom above the goal
    ]
)

TALLY = np.dtype(
    [
        ("goal", np.float64),  # atoms above it are reported
        ("level", np.float64),  # at which leaves are closed
        ("ceiling", np.float64),  # takes its place in a high node; above every atom found
        ("safe", np.float64),  # leaves that are not proven below it are remembered
        ("closed_at", np.float64),  # the height that the last leaf has proven by its corners
        ("work", np.float64),
        ("found", np.int64),  # how much of the scratch array of this name is in use
        ("unsafe", np.int64),  # likewise
        ("logged", np.int64),  # likewise, of the log
    ]
)


class Node(NamedTuple):
    """Views of the parts of a node. It is stored as one row of doubles, in this order."""

    head: Record
    centre: Vector  # of its box
    half: Vector  # the box's half-widths
    plane: Vector  # n, with n·ξ ≤ gauge(ξ)
    gain: Vector  # the sum g of the decided terms, as a form in ξ
    box_gain: Vector  # the same, as a form in φ
    terms: Indices  # the open ones come first
    alphas: Vector  # a multiplier for each of them


def box_type(width: int) -> np.dtype:
    """The start of a node, which is all that another dual can use."""
    vectors = [(name, np.float64, (width,)) for name in ("centre", "half", "plane")]
    return np.dtype([*HEAD.descr, *vectors])


@lru_cache(16)
def node_type(width: int, terms: int) -> np.dtype:
    gains = [(name, np.float64, (width,)) for name in ("gain", "box_gain")]
    lists = [("terms", np.int64, (terms,)), ("alphas", np.float64, (terms,))]
    return np.dtype([*box_type(width).descr, *gains, *lists])


def fields(rows: Array, kind: np.dtype) -> np.ndarray:
    """A view of the rows as records of that type."""
    return rows.view(kind)[:, 0]


def rows_of(records: np.ndarray) -> Array:
    """A view of the records as rows of doubles. One kernel serves rows of every length."""
    return records[:, None].view(np.float64)


class Function(NamedTuple):
    """F, with its terms in order of rising size."""

    rows: Matrix  # r_j
    columns: Matrix  # the same, transposed
    signs: Vector  # +1 for a convex term
    linear: Vector  # c
    geometry: Geometry
    frame: Matrix  # T
    box_rows: Matrix  # r_j·T
    errors: Vector  # bounds on the rounding of r_j·Tφ over the unit cube
    rounding: float  # the relative error of a sum over the terms
    size: float  # bounds the sum of the terms' sizes over the unit cube


class OpenTerms(NamedTuple):
    """Those of the node at hand. On its box, the input of a term is middle + span·u with |u_k| ≤ 1.

    The concave terms fill `spans`, `middles` and `radii` from the start, the convex from the end.
    """

    convex: Indices  # their places in the node
    concave: Indices
    spans: Matrix
    middles: Vector
    radii: Vector  # the most that an input differs from its middle, with rounding
    alphas: Vector  # of the concave terms, while they are tuned
    directions: Vector  # of the next step in those


class Programme(NamedTuple):
    """max gain·ξ − Σ penalty_j·ReLU(r_j·ξ) over W×B. Each array has one row."""

    gains: Matrix
    penalties: Matrix
    points: Matrix  # ξ; also where a test that fails leaves its candidate for a high atom
    multipliers: Matrix


class Corners(NamedTuple):
    """A box's corners stand in a table. An affine function on them is by_row + by_column."""

    axes: Indices  # along which the box has a width; one for each bit of a corner's number
    signs: Matrix  # of u at each column, for each of the low bits
    kinks: Matrix  # the sum of the open convex terms at each corner
    by_row: Vector
    by_column: Vector
    tops: Vector  # the most of kinks + by_row in each column
    slopes: Vector  # along each axis
    scores: Vector  # how much the open terms would gain from a cut across each axis
    worst: Vector  # u at the highest corner
    normal: Vector  # of the gauge there


class Patterns(NamedTuple):
    """For a block of patterns, which differ only in the lowest `BLOCK_BITS` convex terms."""

    sums: Matrix  # a column Σ r_i over those terms, for each pattern
    shared: Vector  # g, plus the other convex terms that the block holds
    base: Vector  # the same, less Σ α_j·r_j
    heights: Vector  # the support of base + each column
    is_open: Vector  # 1 for each pattern that has not yet passed
    concave: Matrix  # the r_j of the open concave terms
    rates: Vector  # 1/‖r_j‖² for each of those


class Scratch(NamedTuple):
    """What one thread writes to."""

    tally: Annotated[Record, Axes(0, TALLY)]
    found: Matrix  # rows (ξ, F(ξ)) above the goal
    unsafe: Matrix  # rows of the `box_type`; empty if no leaf is to be remembered
    log: Vector  # for a witness; empty if none is wanted
    inputs: Vector  # each r_j·ξ at the programme's point
    terms: OpenTerms
    programme: Programme
    corners: Corners
    patterns: Patterns


def empty_scratch(f: Function, has_boxes: bool, found: int, unsafe: int, log: int) -> Scratch:
    n, width = f.rows.shape
    return Scratch(
        tally=np.zeros(1, TALLY)[0],
        found=np.zeros((found, width + 1)),
        unsafe=rows_of(np.zeros(unsafe, box_type(width))),
        log=np.zeros(log),
        inputs=np.zeros(n),
        terms=OpenTerms(
            convex=np.zeros(n, np.int64),
            concave=np.zeros(n, np.int64),
            spans=np.zeros((n, width)),
            middles=np.zeros(n),
            radii=np.zeros(n),
            alphas=np.zeros(n),
            directions=np.zeros(n),
        ),
        programme=Programme(
            gains=np.zeros((1, width)),
            penalties=np.zeros((1, n)),
            points=np.zeros((1, width)),
            multipliers=np.zeros((1, n)),
        ),
        corners=_empty_corners(width, width - 1 if has_boxes else 0),
        patterns=Patterns(
            sums=np.zeros((width, 2**BLOCK_BITS)),
            shared=np.zeros(width),
            base=np.zeros(width),
            heights=np.zeros(2**BLOCK_BITS),
            is_open=np.zeros(2**BLOCK_BITS),
            concave=np.zeros((n, width)),
            rates=np.zeros(n),
        ),
    )


def _empty_corners(width: int, bits: int) -> Corners:
    low_bits = min(bits, ROW_BITS)
    rows = 2 ** (bits - low_bits)
    columns = 2**low_bits
    return Corners(
        axes=np.zeros(width, np.int64),
        signs=(np.arange(columns) >> np.arange(low_bits)[:, None] & 1) * 2.0 - 1,
        kinks=np.zeros((rows, columns)),
        by_row=np.zeros(rows),
        by_column=np.zeros(columns),
        tops=np.zeros(columns),
        slopes=np.zeros(width),
        scores=np.zeros(width),
        worst=np.zeros(width),
        normal=np.zeros(width),
    )
