"""A cubic spline that stands in for a user's σ in proofs, within a proven multiple of |z|.

All rests on the stated |σ⁗(z)| ≤ M/(1 + |z|)⁵ for z ≠ 0. Since σ grows at most linearly, that gives
|σ″(z)| ≤ M/12(1 + |z|)³. docs/mathematics/activations.md has the argument.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, FIT, ROUNDING
from varspace.kernels.families import Family
from varspace.model.activations.formulas import CompiledJet, Formulas, Jet, StandIn

Function = Callable[[Array], Array]

_PIECES = 2**14  # on each side; with more, rounding would outweigh what interpolation gains
# Even in 1/√(1 + |z|), which gives every piece about the same error beside |z|. The last is a line.
_KNOTS = (1 - np.arange(_PIECES) / _PIECES) ** -2.0 - 1
_WIDTHS = np.diff(_KNOTS)
_SIDES = np.array([[-1.0], [1.0]])
_STRIDES = 2 ** np.arange(11)  # between samples: fine ones see kinks, and coarse ones less rounding
# For a cubic through four evenly spaced points: its Lebesgue constant, and its error over M·h⁴.
_INNER_LEBESGUE = 1.64
_INNER_ERROR = 1 / 1944
# Likewise for σ(z)/z on the piece at 0, through the other three, over M·h³.
_FIRST_LEBESGUE = 7.0
_FIRST_ERROR = 1 / 108
_BEND_ULPS = 4  # rounded coefficients move the spline's σ″ by this many ε·|σ′|/h


def least_fourth(value: Function) -> float:
    """The M that divided differences show to be needed, less what rounding can explain."""
    values = value(_SIDES * _KNOTS)
    least = 0.0
    errors = ROUNDING * (1 + _KNOTS + np.abs(values))
    for stride in _STRIDES:
        z, heights, doubts = (
            sliding_window_view(part[..., ::stride], 5, axis=-1)
            for part in (_KNOTS, values, errors)
        )
        weights = 24 / (z[:, :, None] - z[:, None, :] + np.eye(5)).prod(axis=2)
        fourth = np.abs((weights * heights).sum(axis=2)) - (np.abs(weights) * doubts).sum(axis=2)
        least = max(least, float(np.nan_to_num(fourth * (1 + z[:, 0]) ** 5, nan=np.inf).max()))
    return least


def steepest_slope(value: Function, fourth: float) -> float:
    """A bound on |σ′|: a chord, and the integral of |σ″| along it or, for the last, from it on."""
    values = value(_SIDES * _KNOTS)
    chords = (np.abs(np.diff(values)) + 2 * ROUNDING * np.abs(values[:, 1:])) / _WIDTHS
    return float((chords - fourth / 24 * np.diff((1 + _KNOTS[:-1]) ** -2, append=0)).max())


@dataclass(frozen=True)
class _SplineJet(CompiledJet):
    pieces: Array = field(kw_only=True, compare=False)

    def __call__(self, z: Array) -> Jet:
        side = (z > 0).astype(int)
        cell = np.searchsorted(_KNOTS, np.abs(z), side="right") - 1
        start, cubic, square, linear, constant = np.moveaxis(self.pieces[side, cell], -1, 0)
        x = np.abs(z) - start
        value = ((cubic * x + square) * x + linear) * x + constant
        slope = (3 * cubic * x + 2 * square) * x + linear
        return value, np.where(side, slope, -slope), 6 * cubic * x + 2 * square

    def envelope(self, low: Array, high: Array) -> tuple[Array, Array]:
        """As `Formulas.envelope`. Beyond a, the spread also integrates to at most (1 + a) times
        itself, as the tables need."""
        _, cubic, square, linear, _ = np.moveaxis(self.pieces, -1, 0)
        widths = np.append(_WIDTHS, 0.0)
        far = linear[:, -1:]
        lean = np.abs(linear - far) + (2 * np.abs(square) + 3 * np.abs(cubic) * widths) * widths
        drift = np.cumsum((lean * widths)[:, ::-1], axis=1)[:, ::-1]
        by_side = np.array([2 * np.maximum(lean, drift / (1 + _KNOTS)), 6 * np.abs(cubic)])
        by_piece = np.hstack([by_side[:, 0, ::-1], by_side[:, 1]])
        ends = np.append(-_KNOTS[:0:-1], _KNOTS)
        runs = zip(np.searchsorted(ends, low, "right"), np.searchsorted(ends, high), strict=True)
        spread, third = np.transpose([by_piece[:, i : max(i, j) + 1].max(axis=1) for i, j in runs])
        return spread + abs(far.sum()) * ((low < 0) & (high > 0)), third


def stand_in(value: Function, fourth: float, lipschitz: float) -> StandIn:
    values = value(_SIDES * _KNOTS) * (_KNOTS > 0)
    pieces = _pieces(values)
    # |p·a| does not notice the sign of σ, and the tree takes σ_∞ to be convex.
    sign = -1.0 if pieces[:, -1, 3].sum() < 0 else 1.0
    pieces[..., 1:] *= sign
    jet = _SplineJet(Family.SPLINE, pieces=pieces)
    (left, right), (far_left, far_right) = (pieces[:, [0, -1], 3] * _SIDES).T.tolist()
    bend_left, bend_right = (2 * pieces[:, 0, 2]).tolist()
    sigma = Formulas(
        value=lambda z: jet(z)[0],
        jet=jet,
        at_zero=(left, right),
        at_infinity=(far_left, far_right),
        lipschitz=lipschitz,
        curvature_at_zero=(bend_left, bend_right),
        envelope=jet.envelope,
    )
    error = _error(lambda z: sign * value(z), sigma, fourth)
    return StandIn(sigma, pieces, error + _BEND_ULPS * EPSILON * lipschitz / _WIDTHS[0])


def _pieces(values: Array) -> Array:
    """On each side, twice differentiable: σ″ falls to 0 at the last knot."""
    from scipy.interpolate import CubicSpline

    slopes = CubicSpline(_KNOTS, values, axis=1, bc_type=("not-a-knot", "natural"))(0.0, 1)
    if abs(slopes.sum()) < FIT * np.abs(slopes).max():  # a needless kink at 0 would slow the tree
        slopes = (slopes - slopes[::-1]) / 2
    spline = CubicSpline(_KNOTS, values, axis=1, bc_type=((1, slopes), "natural"))
    pieces = np.zeros((2, _PIECES, 5))
    pieces[..., 0] = _KNOTS
    pieces[:, :-1, 1:] = spline.c.T
    pieces[:, 0, 3] = slopes
    pieces[:, -1, 3] = spline(_KNOTS[-1], 1)
    pieces[:, -1, 4] = values[:, -1]
    return pieces


def _error(value: Function, spline: Formulas, fourth: float) -> float:
    """A bound on |σ − spline|/|z|. Their difference has σ's fourth derivative on each piece."""
    starts = _KNOTS[:-1]
    z = _SIDES[..., None] * (starts[:, None] + _WIDTHS[:, None] * np.linspace(0, 1, 4))
    values = value(z)
    misses = np.abs(values - spline.value(z)) + ROUNDING * np.abs(values)
    unseen = fourth / (1 + starts) ** 5 * _WIDTHS**4
    inner = (_INNER_LEBESGUE * misses.max(axis=2) + _INNER_ERROR * unseen)[:, 1:] / starts[1:]
    first = _FIRST_LEBESGUE * np.abs(misses[:, 0, 1:] / z[:, 0, 1:])
    first += _FIRST_ERROR * unseen[0] / _WIDTHS[0]
    # From the last chord on, σ′ moves by at most the integral of |σ″|.
    chords = (values[:, -1, -1] - values[:, -1, 0]) / (z[:, -1, -1] - z[:, -1, 0])
    lean = np.abs(chords - spline.at_infinity) + fourth / 24 / (1 + starts[-1]) ** 2
    last = lean + 3 * misses[:, -1].max(axis=1) / _WIDTHS[-1]
    return float(np.max([inner.max(), first.max(), last.max()]))
