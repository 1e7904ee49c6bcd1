"""The records that the smooth tree's kernels share with their caller. Loads no Numba."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]
Integers = NDArray[np.int64]

# A box is a row: its lowest corner in (ξ, r), its highest corner, and then these.
LEVEL = -4  # a proven bound on |p·a| over its atoms
VALUE = -3  # about |p·a| at or beside its centre, from below
AXIS = -2  # the coordinate to split, or one of the codes below
SIGNS = -1  # bit 0 is set while +p is open, and bit 1 while −p is
EXTRAS = 4
UNEXAMINED, FINAL = -1, -2  # a final box holds a violator, or only rounding is left in its model

# What the table says about σ̃ = σ − jump·ReLU on a run of cells.
SLOPE = 0  # of a line
BELOW, ABOVE = 1, 2  # the range of σ̃ − slope·z
LEAST_GAP, MOST_GAP = 3, 4  # of σ − σ_∞
LEAST_BEND, MOST_BEND = 5, 6  # of σ″
THIRD = 7  # max |σ‴|

EVEN_CELLS, CELLS_PER_UNIT = 48, 8  # the first cells on each side of 0; later ones grow

PARABOLA, LINE, KINK = 0, 1, 2  # how a term is relaxed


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
    knots: Array  # the ends of the cells right of 0, from 0 to inf
    table: Array  # [first cell, last cell, column]
    floors: Array  # inf σ(z) − slope·z, for evenly spaced slopes from `left` to `right`
    pieces: Array = np.zeros((0, 0, 0))  # of a spline, as `jets.spline_jet` takes them


class Terms(NamedTuple):
    """F(ξ, r) = Σ dual_i·r·σ(features_i·ξ/r), and the set that ξ is measured by."""

    features: Array
    dual: Array
    geometry: Geometry
    noise: float  # what rounding alone can add to F


class Model(NamedTuple):
    """A bound on ±F over one box, and scratch space. Row 0 of a pair is for +F.

    The box's free coordinates are u_1, …, u_n in [−1, 1], with r last. An affine function is the
    row of its value at the centre and its n slopes.
    """

    axes: Integers  # the coordinate of ξ behind each u_k
    centre: Array
    half: Array
    gradient: Array  # of the linear part in ξ, and then the multiples of r in +F and −F
    affine: Array  # (2, n + 1)
    squares: Array  # (2, n + 1, n + 1), lower triangles: add uᵀ·squares·u/2r
    kinks: Array  # affine functions t; add ±weight·ReLU(t)
    kink_facts: Array  # for each: its weight, its p if `floors` may serve, its least gap, its row
    shares: Array  # how much of the looseness each u_k causes
    relaxations: Integers  # for each term: its kind, and its first and last cell
    tangents: Array  # two affine functions below the gauge's power
    sides: Array  # two that are at least 0 on the cone over W×B; inf if it does not cut the box
    # Each concave part gives way to a multiple, which is a choice, of one affine function.
    levers: Array
    choices: Array  # rows: the current choices, the best ones, and scratch
    sources: Integers  # the kink or the pivot behind each lever, or −1 and −2 for the sides
    rows: Array  # scratch: affine functions
    corners: Array  # scratch: values at the corners


def empty_model(terms: Terms) -> Model:
    count, size = len(terms.dual), terms.features.shape[1] + 2
    levers = count + size + 2
    return Model(
        np.zeros(size, np.int64), np.zeros(size), np.zeros(size), np.zeros(size),
        np.zeros((2, size)), np.zeros((2, size, size)), np.zeros((count, size)),
        np.zeros((count, 4)), np.zeros(size), np.zeros((count, 3), np.int64), np.zeros((2, size)),
        np.zeros((2, size)), np.zeros((levers, size)), np.zeros((4, levers)),
        np.zeros(levers, np.int64), np.zeros((4, size)), np.zeros((2, 2 ** (size - 1))),
    )  # fmt: skip
