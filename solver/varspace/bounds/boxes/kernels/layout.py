"""The records that the smooth tree's kernels share with their caller. Loads no Numba."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Axes, IndexMatrix, IndexStack, Indices, Matrix, Stack, Vector
from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]

# A box is a row: its lowest corner in (ξ, r), its highest corner, and then these.
LEVEL = -4  # a proven bound on |p·a| over its atoms
VALUE = -3  # about |p·a| at or beside its centre, from below
AXIS = -2  # the coordinate to split, or one of the codes below
SIGNS = -1  # bit 0 is set while +p is open, and bit 1 while −p is
EXTRAS = 4
UNEXAMINED = -1
FINAL = -2  # the box holds a violator, or only rounding is left in its model

DEPTH = 64
"""Of one descent. A box that lies deeper is handed back, and starts another."""

# What the table says about σ̃ = σ − jump·ReLU on a run of cells.
SLOPE = 0  # of a line
BELOW = 1  # the range of σ̃ − slope·z
ABOVE = 2
LEAST_GAP = 3  # the range of σ − σ_∞
MOST_GAP = 4
LEAST_BEND = 5  # the range of σ″
MOST_BEND = 6
THIRD = 7  # max |σ‴|
COLUMNS = 8

EVEN_CELLS = 48  # the first cells on each side of 0; later ones grow
CELLS_PER_UNIT = 8

# How a term is relaxed.
PARABOLA = 0
LINE = 1
KINK = 2

KINK_FACTS = np.dtype(
    [
        ("weight", np.float64),  # of ReLU(t) in +F
        ("dual", np.float64),  # the term's p if `Shape.floors` may serve it, and else 0
        ("least_gap", np.float64),
        ("term", np.int64),
    ]
)

LEVER_FACTS = np.dtype(
    [
        ("choice", np.float64),  # the multiple of the lever that is added to the bound
        ("best", np.float64),  # the choice in the lowest bound so far
        ("rate", np.float64),  # of a step in the choice
        ("reach", np.float64),  # how far the lever moves on the box
        ("source", np.int64),  # its pivot or its kink; −1 and −2 for the cone's sides
    ]
)


class Shape(NamedTuple):
    """σ, as the tree knows it."""

    family: int
    a: float  # the parameters of its jet
    b: float
    power: int  # above 1 there are no scales, and the tables are empty
    left: float  # the slopes of σ_∞
    right: float
    slope: float  # σ′ just left of 0, and its jump there
    jump: float
    bend: float  # σ″ likewise
    bend_jump: float
    knots: Vector  # the ends of the cells right of 0, from 0 to inf
    table: Stack  # [first cell, last cell, column]
    floors: Vector  # inf σ(z) − slope·z, for evenly spaced slopes from `left` to `right`
    pieces: Stack = np.zeros((0, 0, 0))  # of a spline, as `jets.spline_jet` takes them


class Terms(NamedTuple):
    """F(ξ, r) = Σ dual_i·r·σ(features_i·ξ/r), and the set that ξ is measured by."""

    features: Matrix
    dual: Vector
    geometry: Geometry
    noise: float  # what rounding alone can add to F


class Heights(NamedTuple):
    """Those of one descent."""

    safe: float  # a sign is closed once it is below this
    goal: float  # no lower than `safe`
    target: float  # a box is split until its level is down to this


class Model(NamedTuple):
    """A bound on ±F over one box, and scratch space. Row 0 of a pair is for +F.

    The box's free coordinates are u_1, …, u_n in [−1, 1], with r last. An affine function is the
    row of its value at the centre and its n slopes. Each concave part of the bound gives way to a
    multiple of one affine function, its *lever*.
    """

    axes: Indices  # the coordinate of ξ behind each u_k
    centre: Vector
    half: Vector
    gradient: Vector  # of the linear part in ξ, and then the multiples of r in +F and −F
    affine: Matrix  # (2, n + 1)
    squares: Stack  # (2, n + 1, n + 1), lower triangles: add uᵀ·squares·u/2r
    kinks: Matrix  # affine functions t; add ±weight·ReLU(t)
    kink_facts: Annotated[np.ndarray, Axes(1, KINK_FACTS)]
    shares: Vector  # how much of the looseness each u_k causes
    relaxations: IndexMatrix  # for each term: its kind, and its first and last cell
    tangents: Matrix  # two affine functions below the gauge's power
    sides: Matrix  # two that are at least 0 on the cone over W×B; inf if it does not cut the box
    levers: Matrix
    lever_facts: Annotated[np.ndarray, Axes(1, LEVER_FACTS)]
    row: Vector  # the affine function at hand
    slopes: Vector  # of a sum of those, while it is formed or tuned
    smoothing: Vector  # of each |slope|, for tuning by least squares
    weights: Vector  # of each slope there
    convex_values: Vector  # of the convex part of the bound, at each corner
    row_values: Vector  # of `row`, at each corner


class Path(NamedTuple):
    """The boxes that wait in a descent. Each inherits the terms that are linear on its parent."""

    boxes: Matrix
    folded: Matrix  # for each, the sum of those terms, as in `Model.gradient`
    counts: Indices  # for each, how many other terms there are
    order: Indices  # the other terms come first


class Notes(NamedTuple):
    """All that was chosen for some boxes, with an entry or a row for each."""

    cuts: Vector
    relaxations: IndexStack
    alphas: Matrix  # for each term; NaN unless it has a concave kink
    mixes: Vector  # of the gauge's two tangents
    pivots: IndexMatrix  # of the squares; −1 after the last
    tangents: Matrix  # the choice for each square
    sides: Matrix  # the multipliers of the cone's two sides


def empty_model(terms: Terms) -> Model:
    count = len(terms.dual)
    size = terms.features.shape[1] + 2
    levers = count + size + 2
    return Model(
        axes=np.zeros(size, np.int64),
        centre=np.zeros(size),
        half=np.zeros(size),
        gradient=np.zeros(size),
        affine=np.zeros((2, size)),
        squares=np.zeros((2, size, size)),
        kinks=np.zeros((count, size)),
        kink_facts=np.zeros(count, KINK_FACTS),
        shares=np.zeros(size),
        relaxations=np.zeros((count, 3), np.int64),
        tangents=np.zeros((2, size)),
        sides=np.zeros((2, size)),
        levers=np.zeros((levers, size)),
        lever_facts=np.zeros(levers, LEVER_FACTS),
        row=np.zeros(size),
        slopes=np.zeros(size),
        smoothing=np.zeros(size),
        weights=np.zeros(size),
        convex_values=np.zeros(2 ** (size - 1)),
        row_values=np.zeros(2 ** (size - 1)),
    )


def empty_path(terms: Terms) -> Path:
    count, size = terms.features.shape
    return Path(
        boxes=np.empty((DEPTH, 2 * (size + 1) + EXTRAS)),
        folded=np.empty((DEPTH, size + 2)),
        counts=np.empty(DEPTH, np.int64),
        order=np.arange(count, dtype=np.int64),
    )


def empty_notes(terms: Terms, boxes: int) -> Notes:
    count, size = terms.features.shape
    return Notes(
        cuts=np.zeros(boxes),
        relaxations=np.zeros((boxes, count, 3), np.int64),
        alphas=np.full((boxes, count), np.nan),
        mixes=np.zeros(boxes),
        pivots=np.full((boxes, size), -1, np.int64),
        tangents=np.zeros((boxes, size)),
        sides=np.zeros((boxes, 2)),
    )
