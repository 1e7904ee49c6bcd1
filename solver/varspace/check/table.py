"""Bounds on a smooth σ over every run of cells of a grid, from Taylor series in ball arithmetic."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb

from varspace.check.activations import Activation
from varspace.check.arithmetic import Array, Interval, U, ball, enclosed
from varspace.check.precision import precision

_PIECES, _ORDER = 32, 9  # to a cell, and of the remainder of each one's Taylor polynomial
_FLOORS, _BITS = 128, 128
_EVEN_KNOTS = np.arange(49) / 8  # later ones grow, until the gap has reached its limit to rounding


class Table:
    """The cells lie between `ends`, from −∞ to ∞. For z in the cells i to j, and away from 0:

    `bends[i, j]` is the least σ″, the most σ″ and the most |σ‴|.
    `kinks[k, i, j]` is two slopes, for z < 0 and z > 0, and the range of σ(z) − slope·z. For k = 0
    they follow the chord of σ, with its jump of σ′ at 0. For k = 1 they are those of σ_∞.
    """

    def __init__(self, sigma: Activation) -> None:
        self.sigma, limits, knots = sigma, ball(sigma.limits), list(_EVEN_KNOTS)
        while abs(self._gaps(np.array([-1, 1]) * knots[-1]) - limits).sum() > 8 * U * knots[-1]:
            knots += [knots[-1] * 4 / 3, knots[-1] * 2]
        z = np.append(-np.array(knots[:0:-1]), knots)
        self.ends, cells = np.concatenate([[-np.inf], z, [np.inf]]), len(z) + 1
        self._edges = np.append(np.linspace(z[:-1], z[1:], _PIECES, False, axis=1), z[-1])
        pieces, series = Interval.between(self._edges[:-1], self._edges[1:]), []
        # Beside 0 the series are taken at 0, which keeps the relative accuracy of small z.
        self._centres = pieces.middle * (self._edges[:-1] * self._edges[1:] != 0)
        for centre, middle, radius in zip(self._centres, pieces.middle, pieces.radius, strict=True):
            side = 1 if middle > 0 else -1
            remainder = sigma.series(arb(middle, radius), side, _ORDER + 1)[-1]
            series.append([*sigma.series(arb(centre), side, _ORDER), remainder])
        self._series = enclosed(np.array(series).T)
        second, third = (self._derivative(k, slice(None), pieces - self._centres) for k in (2, 3))
        per_piece = np.array([-second.low, second.high, abs(third).high]).reshape(3, -1, _PIECES)
        per_cell = np.pad(per_piece.max(axis=2), ((0, 0), (1, 1)), constant_values=np.inf).T
        in_run = np.triu(np.ones((cells, cells), bool))[..., None]
        self.bends = np.maximum.accumulate(np.where(in_run, per_cell, -np.inf), axis=1) * [-1, 1, 1]

        # On a cell, σ is within max |σ″|·length²/8 of its chord. Beyond the last, it is monotone.
        self._gap = enclosed(self._gaps(z))
        sags = (per_cell[1:-1, :2].max(axis=1) * (Interval(z[1:]) - z[:-1]) ** 2 / 8).high
        tails = abs(self._gap[[0, -1]] - enclosed(limits)).high
        self._margins = np.concatenate([tails[:1], sags, tails[1:]])
        self.kinks = np.array([self._kinks(z, first) for first in range(cells)]).swapaxes(0, 1)
        self._slopes = np.linspace(sigma.left, sigma.right, _FLOORS + 1)
        self.floors = self._ranges(self._slopes, self._slopes, 0)[0].min(axis=1)

    def run(self, low: Array, high: Array, first: Any = np.inf, last: Any = 0) -> tuple[Array, ...]:
        """The first and last cell of a run that holds [low, high], and these cells too."""
        first = np.clip(first, 0, np.searchsorted(self.ends[1:-1], low, "right")).astype(int)
        return first, np.clip(last, np.searchsorted(self.ends[1:-1], high), len(self.bends) - 1)

    def floor(self, alpha: Array) -> list[Interval]:
        """A slope about α of the way between those of σ_∞, and a floor under σ(z) − slope·z."""
        step, share = np.divmod(alpha * _FLOORS, 1)
        i, j = step.astype(int), np.ceil(step + share).astype(int)
        return [(Interval(v[j]) - v[i]) * share + v[i] for v in (self._slopes, self.floors)]

    def _gaps(self, z: Array) -> Array:
        return np.array([self.sigma.series(arb(at), 1 if at > 0 else -1, 1)[0] for at in z])

    def _derivative(self, k: int, piece: Array | slice, offset: Interval) -> Interval:
        """Of the gap. Lagrange's remainder is a last coefficient, for the derivatives too."""
        value = Interval(0)
        for j in range(_ORDER, k - 1, -1):
            value = value * offset + (self._series[j] * math.perm(j, k))[piece]
        return value

    def jet(self, z: Array) -> list[Interval]:
        """σ, σ′ and σ″; at 0, from the left. Beyond the finite cells they are undefined."""
        piece = np.clip(np.searchsorted(self._edges, z) - 1, 0, len(self._centres) - 1)
        offset = Interval(np.where(abs(z) <= self._edges[-1], z, np.nan)) - self._centres[piece]
        gap, rate, bend = (self._derivative(k, piece, offset) for k in range(3))
        slope = np.where(z > 0, self.sigma.right, self.sigma.left)
        return [gap + Interval(z) * slope, rate + slope, bend]

    def _ranges(self, left: Array, right: Array, first: int) -> tuple[Array, Array]:
        """Of σ(z) − slope·z on each cell from `first` on, for each pair of slopes."""
        sigma, z = self.sigma, self.ends[1:-1]
        at = np.clip(np.arange(first - 1, len(z) + 1), 0, len(z) - 1)  # ∞ counts as the last knot
        slopes = np.where(z[at] > 0, right[:, None], left[:, None])
        tilts = Interval(np.where(z[at] > 0, sigma.right, sigma.left)) - slopes
        values, margins = self._gap[at] + tilts * z[at], self._margins[first:]
        below = (Interval(np.minimum(values.low[:, :-1], values.low[:, 1:])) - margins).low
        above = (Interval(np.maximum(values.high[:, :-1], values.high[:, 1:])) + margins).high
        below[right > sigma.right, -1], above[right < sigma.right, -1] = -np.inf, np.inf
        if first == 0:
            below[left < sigma.left, 0], above[left > sigma.left, 0] = -np.inf, np.inf
        return below, above

    def _kinks(self, z: Array, first: int) -> Array:
        """`kinks` for the runs from this cell. Any slopes would be valid."""
        sigma, cells = self.sigma, len(z) + 1
        jump = float(sigma.at_zero[0][1]) - float(sigma.at_zero[0][0])
        values = self._gap.middle + np.where(z > 0, sigma.right - jump, sigma.left) * z
        chords = (values[first:] - values[first - 1]) / (z[first:] - z[first - 1])
        left = np.append(chords, sigma.right - jump) if first else np.full(cells, sigma.left)
        right = np.append(chords + jump, sigma.right) if first else left + jump
        found, in_run = np.full((2, cells, 4), np.nan), np.tri(cells - first, dtype=bool)
        limits = np.full_like(left, sigma.left), np.full_like(left, sigma.right)
        for k, slopes in enumerate([(left, right), limits]):
            below, above = self._ranges(*slopes, first)
            least = below.min(axis=1, where=in_run, initial=np.inf)
            most = above.max(axis=1, where=in_run, initial=-np.inf)
            found[k, first:] = np.column_stack([*slopes, least, most])
        return found


@lru_cache(16)
def table_of(sigma: Activation) -> Table:
    with np.errstate(all="ignore"), precision(_BITS):
        return Table(sigma)
