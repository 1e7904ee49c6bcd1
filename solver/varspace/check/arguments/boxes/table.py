"""Bounds on a smooth σ, from Taylor series in balls. Chapter 12, docs/mathematics/activations.md.

*Knots* cut the line into *cells*. 0 is a knot, and the first and the last cell are unbounded. Each
other cell is cut into *pieces*. A *run* is the cells from one to another, and the table has bounds
for every run. Checks share a table, so all its arrays are read-only.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from varspace.check.core.activations import LEFT, RIGHT, Activation
from varspace.check.core.exact import as_interval, balls
from varspace.check.core.intervals import Array, Interval, Range, U, read_only
from varspace.check.core.precision import checking

_BITS = 128
_CELLS_IN_A_UNIT = 8
_LAST_EVEN_KNOT = 6  # from here on the gap is monotone, and the cells grow
_PIECES_IN_A_CELL = 32
_ORDER = 9  # of the remainder of each piece's Taylor polynomial
_STEPS_OF_SLOPE = 128  # from β₋ to β₊, for the floors


class Run(NamedTuple):
    first: Any  # the number of a cell, or an array of them
    last: Any


class Jet(NamedTuple):
    value: Interval  # σ
    slope: Interval  # σ′
    bend: Interval  # σ″


class Curvature(NamedTuple):
    """Over a range of z, but for the point 0."""

    least: Array  # σ″
    most: Array  # σ″
    third: Array  # the most |σ‴|


class Strip(NamedTuple):
    """Over a run, σ(z) − slope·z lies in [low, high], where the slope is that of z's side of 0."""

    left: Array
    right: Array
    low: Array
    high: Array


class Floor(NamedTuple):
    """For all z, σ(z) ≥ slope·z + offset."""

    slope: Interval
    offset: Interval


class _Pieces(NamedTuple):
    edges: Array  # piece k lies between the edges k and k + 1
    centres: Array  # where each one's series is taken
    series: Interval  # row k has the gap's k-th coefficient for each piece; the last, the remainder


@dataclass(frozen=True, eq=False)
class Table:
    sigma: Activation
    ends: Array  # cell k lies between the ends k and k + 1: −∞, the knots, and ∞
    pieces: _Pieces
    bends: Array  # at [first, last], the numbers of a Curvature
    strips: Array  # at [0, first, last], those of a Strip around the chord; at [1, …], around σ_∞
    floor_slopes: Array  # rising from β₋ to β₊
    floors: Array  # for each of those, at most σ(z) − slope·z for all z

    def run_holding(self, z: Range, wanted: Run | None = None) -> Run:
        """A run that holds the range, and also those cells of the `wanted` run that exist."""
        knots = self.ends[1:-1]
        first = np.searchsorted(knots, z.low, "right")
        last = np.searchsorted(knots, z.high, "left")
        if wanted is None:
            return Run(first, last)
        return Run(np.clip(wanted.first, 0, first), np.clip(wanted.last, last, len(knots)))

    def curvature(self, run: Run) -> Curvature:
        return Curvature(*np.moveaxis(self.bends[run.first, run.last], -1, 0))

    def strip(self, run: Run, follows_limit: Array) -> Strip:
        numbers = self.strips[np.where(follows_limit, 1, 0), run.first, run.last]
        return Strip(*np.moveaxis(numbers, -1, 0))

    def floor(self, alpha: Array) -> Floor:
        """For a slope between β₋ and β₊, about the share α of the way (Lemma 12.6).

        A weighted mean of two lines under σ is a line under σ.
        """
        whole_steps, share = np.divmod(alpha * _STEPS_OF_SLOPE, 1)
        before = whole_steps.astype(int)
        after = np.ceil(whole_steps + share).astype(int)

        def between(values: Array) -> Interval:
            return (Interval(values[after]) - values[before]) * share + values[before]

        return Floor(between(self.floor_slopes), between(self.floors))

    def jet(self, z: Array) -> Jet:
        """At 0 it is taken from the left. In the unbounded cells it is undefined."""
        edges = self.pieces.edges
        piece = np.clip(np.searchsorted(edges, z) - 1, 0, len(edges) - 2)
        defined_z = np.where(abs(z) <= edges[-1], z, np.nan)
        offset = Interval(defined_z) - self.pieces.centres[piece]
        slope_of_limit = np.where(z > 0, self.sigma.right, self.sigma.left)
        return Jet(
            value=_gap_derivative(self.pieces, 0, piece, offset) + Interval(z) * slope_of_limit,
            slope=_gap_derivative(self.pieces, 1, piece, offset) + slope_of_limit,
            bend=_gap_derivative(self.pieces, 2, piece, offset),
        )


class _Samples(NamedTuple):
    """All that the strips need of σ."""

    sigma: Activation
    knots: Array
    gaps: Interval  # at the knots
    margins: Array  # for each cell, by Lemma 12.4


@lru_cache(16)
def table_of(sigma: Activation) -> Table:
    with checking(bits=_BITS):
        knots = _knots(sigma)
        pieces = _pieces(sigma, knots)
        of_cells = _curvature_of_cells(pieces)
        gaps = as_interval(_gaps_at(sigma, knots))
        samples = _Samples(sigma, knots, gaps, _margins(sigma, knots, gaps, of_cells))
        slopes = np.linspace(sigma.left, sigma.right, _STEPS_OF_SLOPE + 1)
        floors = _ranges_on_cells(samples, slopes, slopes, first=0).low.min(axis=1)
        return Table(
            sigma=sigma,
            ends=read_only(np.concatenate([[-np.inf], knots, [np.inf]])),
            pieces=pieces,
            bends=read_only(_curvature_of_runs(of_cells)),
            strips=read_only(_strips(samples)),
            floor_slopes=read_only(slopes),
            floors=read_only(floors),
        )


def _gaps_at(sigma: Activation, points: Array) -> Array:
    """As balls."""
    return np.array([sigma.gap_series(arb(z), RIGHT if z > 0 else LEFT, 1)[0] for z in points])


def _knots(sigma: Activation) -> Array:
    """Even up to ±6, and then growing until the gap has reached its limits to rounding."""
    limits = balls(np.array(sigma.gap_limits, object))
    knots = [k / _CELLS_IN_A_UNIT for k in range(_LAST_EVEN_KNOT * _CELLS_IN_A_UNIT + 1)]
    while True:
        last = knots[-1]
        distances = abs(_gaps_at(sigma, np.array([-last, last])) - limits)
        if not distances.sum() > 8 * U * last:
            break
        knots += [last * 4 / 3, last * 2]
    positive = np.array(knots[1:])
    return np.concatenate([-positive[::-1], [0.0], positive])


def _pieces(sigma: Activation, knots: Array) -> _Pieces:
    """The gap's Taylor coefficients at each centre, and the next one over the whole piece."""
    starts = np.linspace(knots[:-1], knots[1:], _PIECES_IN_A_CELL, endpoint=False, axis=1)
    edges = np.append(starts, knots[-1])
    spans = Interval.between(edges[:-1], edges[1:])
    # Beside 0 the series are taken at 0, which keeps the relative accuracy of small z.
    is_beside_zero = (edges[:-1] == 0) | (edges[1:] == 0)
    centres = np.where(is_beside_zero, 0.0, spans.middle)
    columns = []
    for centre, middle, radius in zip(centres, spans.middle, spans.radius, strict=True):
        side = RIGHT if middle > 0 else LEFT
        coefficients = sigma.gap_series(arb(centre), side, _ORDER)
        remainder = sigma.gap_series(arb(middle, radius), side, _ORDER + 1)[_ORDER]
        columns.append([*coefficients, remainder])
    series = as_interval(np.array(columns).T)
    read_only(series.middle)  # the radius of an Interval is read-only already
    return _Pieces(read_only(edges), read_only(centres), series)


def _gap_derivative(pieces: _Pieces, order: int, piece: Any, offset: Interval) -> Interval:
    """Of the gap at this offset from the centre of a piece, within that piece (Lemma 12.2).

    It is the derivative of the Taylor polynomial, by Horner's rule. Lagrange's remainder acts as a
    last coefficient, for every order: it is the gap's ninth derivative over 9!, somewhere between.
    """
    value = Interval(0)
    for k in range(_ORDER, order - 1, -1):
        coefficient = pieces.series[k] * math.perm(k, order)
        value = value * offset + coefficient[piece]
    return value


def _curvature_of_cells(pieces: _Pieces) -> Curvature:
    """The worst of a cell's pieces; nothing is known of the two unbounded cells (Lemma 12.3).

    Away from 0, σ and its gap have the same second and third derivatives.
    """
    every = slice(None)
    offsets = Interval.between(pieces.edges[:-1], pieces.edges[1:]) - pieces.centres
    second = _gap_derivative(pieces, 2, every, offsets)
    third = _gap_derivative(pieces, 3, every, offsets)

    def largest(of_pieces: Array) -> Array:
        of_bounded_cells = of_pieces.reshape(-1, _PIECES_IN_A_CELL).max(axis=1)
        return np.pad(of_bounded_cells, 1, constant_values=np.inf)

    return Curvature(-largest(-second.low), largest(second.high), largest(abs(third).high))


def _curvature_of_runs(cells: Curvature) -> Array:
    """The worst of a run's cells."""
    count = len(cells.least)
    is_from_first_on = np.triu(np.ones((count, count), bool))

    def largest(of_cells: Array) -> Array:
        return np.maximum.accumulate(np.where(is_from_first_on, of_cells, -np.inf), axis=1)

    return np.dstack([-largest(-cells.least), largest(cells.most), largest(cells.third)])


def _margins(sigma: Activation, knots: Array, gaps: Interval, cells: Curvature) -> Array:
    """For each cell, how far the gap can be from the line through its knots' values (Lemma 12.4).

    On a bounded cell, a function is within max |σ″|·length²/8 of its chord. An unbounded cell has
    one knot, and its line is flat. The gap is monotone there, so it stays between that line
    and its limit.
    """
    largest_bends = np.maximum(-cells.least, cells.most)[1:-1]
    lengths = Interval(knots[1:]) - knots[:-1]
    of_bounded_cells = (largest_bends * lengths**2 / 8).high
    limits = as_interval(balls(np.array(sigma.gap_limits, object)))
    of_first, of_last = abs(gaps[[0, -1]] - limits).high
    return np.concatenate([[of_first], of_bounded_cells, [of_last]])


def _ranges_on_cells(samples: _Samples, left: Array, right: Array, first: int) -> Range:
    """Of σ(z) − slope·z, with a row for each pair of slopes and a column for each cell from
    `first` on (Lemma 12.5).

    That function is the gap plus tilt·z, where the tilt is the slope of σ_∞ less this slope. So it
    is within the cell's margin of its values at the cell's knots. But on an unbounded cell, a tilt
    takes it to −∞ or to ∞.
    """
    sigma = samples.sigma
    count = len(samples.knots)
    knot = np.clip(np.arange(first - 1, count + 1), 0, count - 1)  # ±∞ counts as the nearest knot
    z = samples.knots[knot]
    slopes = np.where(z > 0, right[:, None], left[:, None])
    tilts = Interval(np.where(z > 0, sigma.right, sigma.left)) - slopes
    values = samples.gaps[knot] + tilts * z

    margins = samples.margins[first:]
    low = (Interval(np.minimum(values.low[:, :-1], values.low[:, 1:])) - margins).low
    high = (Interval(np.maximum(values.high[:, :-1], values.high[:, 1:])) + margins).high
    low[right > sigma.right, -1] = -np.inf
    high[right < sigma.right, -1] = np.inf
    if first == 0:
        low[left < sigma.left, 0] = -np.inf
        high[left > sigma.left, 0] = np.inf
    return Range(low, high)


class _Slopes(NamedTuple):
    """Of a broken line for each run from one first cell."""

    left: Array
    right: Array


def _strips(samples: _Samples) -> Array:
    """For each run, the worst of its cells' ranges. Where `last` is below `first`, it is NaN."""
    sigma = samples.sigma
    cells = len(samples.knots) + 1
    strips = np.full((2, cells, cells, len(Strip._fields)), np.nan)
    for first in range(cells):
        runs = cells - first
        is_in_run = np.tri(runs, dtype=bool)
        of_limit = _Slopes(np.full(runs, sigma.left), np.full(runs, sigma.right))
        for kind, slopes in enumerate([_slopes_of_chords(samples, first), of_limit]):
            ranges = _ranges_on_cells(samples, slopes.left, slopes.right, first)
            low = ranges.low.min(axis=1, where=is_in_run, initial=np.inf)
            high = ranges.high.max(axis=1, where=is_in_run, initial=-np.inf)
            strips[kind, first, first:] = np.column_stack([slopes.left, slopes.right, low, high])
    return strips


def _slopes_of_chords(samples: _Samples, first: int) -> _Slopes:
    """They follow the chord of σ over each run, and have the jump of σ′ at 0.

    Any slopes are valid, so these are computed in plain doubles. A run with an unbounded cell takes
    the slope of σ_∞ on that side.
    """
    sigma = samples.sigma
    z = samples.knots
    jump = float(sigma.slopes_at_zero.right) - float(sigma.slopes_at_zero.left)
    if first == 0:
        left = np.full(len(z) + 1, sigma.left)
        return _Slopes(left, left + jump)
    without_kink = samples.gaps.middle + np.where(z > 0, sigma.right - jump, sigma.left) * z
    chords = (without_kink[first:] - without_kink[first - 1]) / (z[first:] - z[first - 1])
    return _Slopes(np.append(chords, sigma.right - jump), np.append(chords + jump, sigma.right))
