"""A bound on one term c·r·σ(t/r) over a leaf. Chapter 11, docs/mathematics/boxes.md.

With z = t/r, any bound on σ(z) over the range of z becomes one on r·σ(t/r) when it is multiplied by
r. The bound must lie above σ if c > 0, and below it if c < 0. Each array has an entry for each leaf
and term, or can be broadcast to that shape.
"""

import math
from typing import NamedTuple

import numpy as np

from varspace.check.arguments.boxes.table import Curvature, Jet, Run, Table, table_of
from varspace.check.core.activations import Activation
from varspace.check.core.exact import as_interval
from varspace.check.core.intervals import Array, Interval, Range, where

# The kinds of relaxation that a witness may ask for. Any other number asks for the chord.
_PARABOLA = 0
_LIMIT = 2


class Relaxations(NamedTuple):
    """What the witness asks for."""

    kinds: Array
    runs: Run  # of the table's cells; each is widened until it holds the range of z
    alphas: Array  # in [0, 1]


class TermBounds(NamedTuple):
    """The term is at most c times slope·t + offset·r + kink·ReLU(t) + bend·(t − centre·r)²/2r."""

    slope: Interval
    offset: Interval
    kink: Interval
    bend: Array
    centre: Array


def term_bounds(
    sigma: Activation, signs: Array, t: Interval, r: Range, relaxations: Relaxations
) -> TermBounds:
    """`signs` are those of the c. There is one exception to what `TermBounds` says: where r reaches
    ∞, the result is the term at s = 0, and the caller must add Lemma 11.12."""
    at_scale_zero = _at_scale_zero(sigma, signs.shape)
    if sigma.is_kinked:
        return at_scale_zero

    z = _range_of_z(t, r)
    centre = np.clip(t.middle / ((r.low + r.high) / 2), z.low, z.high)  # any point of the range
    if not sigma.is_smooth:
        jet = _jet_of_power(sigma.power, centre)
        return _parabola(sigma, signs, z, centre, jet, _curvature_of_power(sigma.power, z))

    table = table_of(sigma)
    run = table.run_holding(z, relaxations.runs)
    parabola = _parabola(sigma, signs, z, centre, table.jet(centre), table.curvature(run))
    edge = _edge_of_strip(table, signs, run, relaxations)
    is_parabola = (relaxations.kinds == _PARABOLA) & (r.low > 0)
    return _either(r.high == np.inf, at_scale_zero, _either(is_parabola, parabola, edge))


def _either(condition: Array, if_true: TermBounds, if_false: TermBounds) -> TermBounds:
    return TermBounds(
        slope=where(condition, if_true.slope, if_false.slope),
        offset=where(condition, if_true.offset, if_false.offset),
        kink=where(condition, if_true.kink, if_false.kink),
        bend=np.where(condition, if_true.bend, if_false.bend),
        centre=np.where(condition, if_true.centre, if_false.centre),
    )


def _jump(sides: tuple[object, object]) -> Interval:
    """From the left of 0 to its right."""
    values = as_interval(np.array(sides))
    return values[1] - values[0]


def _at_scale_zero(sigma: Activation, shape: tuple[int, ...]) -> TermBounds:
    """σ_0(t) = σ′(−0)·t + J·ReLU(t), where J is the jump of σ′ at 0. A kinked σ is its own σ_0."""
    slope = as_interval(np.array(sigma.slopes_at_zero))[0]
    zeros = np.zeros(shape)
    return TermBounds(slope, Interval(0), _jump(sigma.slopes_at_zero), bend=zeros, centre=zeros)


def _range_of_z(t: Interval, r: Range) -> Range:
    """t/r is monotone in t, and in r > 0, so it is extreme at their ends (Lemma 11.5).

    `fmin` and `fmax` pass over 0/0 and ∞/∞, where the other end of r gives the extreme.
    """
    lowest = np.fmin(t.low / r.low, t.low / r.high)
    highest = np.fmax(t.high / r.low, t.high / r.high)
    return Range(np.nextafter(lowest, -np.inf), np.nextafter(highest, np.inf))


def _edge_of_strip(table: Table, signs: Array, run: Run, relaxations: Relaxations) -> TermBounds:
    """A broken line that stays on the right side of σ over the run (Lemma 11.6).

    σ lies in a strip around a broken line: its chord, or σ_∞. The upper edge serves if c > 0, and
    the lower edge otherwise. Below σ_∞, which is convex, lies the line whose slope is the share α
    of the way from β₋ to β₊. If c < 0, that line takes its place, since the kink would be concave.
    The line may be raised by the strip's lower edge or by its own floor, whichever is more.
    """
    follows_limit = relaxations.kinds == _LIMIT
    strip = table.strip(run, follows_limit)
    floor = table.floor(relaxations.alphas)
    is_line = follows_limit & (signs < 0)
    lower_edge = np.where(is_line, np.maximum(strip.low, floor.offset.low), strip.low)
    zeros = np.zeros(signs.shape)
    return TermBounds(
        slope=where(is_line, floor.slope, strip.left),
        offset=Interval(np.where(signs > 0, strip.high, lower_edge)),
        kink=where(is_line, 0, Interval(strip.right) - strip.left),
        bend=zeros,
        centre=zeros,
    )


def _parabola(
    sigma: Activation, signs: Array, z: Range, centre: Array, jet: Jet, curvature: Curvature
) -> TermBounds:
    """The tangent at the centre, the kink at 0, and the worse end of a square (Lemma 11.7).

    σ less J·ReLU has a continuous slope. So by Taylor's theorem it is its tangent at the centre,
    plus (z − centre)²/2 times a weighted mean of σ″ between the centre and z.
    """
    jump = _jump(sigma.slopes_at_zero)
    mean = _mean_of_second_derivative(sigma, z, centre, jet, curvature)
    return TermBounds(
        slope=jet.slope - jump * (centre > 0),
        offset=jet.value - jet.slope * centre,
        kink=jump,
        bend=np.where(signs > 0, mean.high, mean.low),
        centre=centre,
    )


def _mean_of_second_derivative(
    sigma: Activation, z: Range, centre: Array, jet: Jet, curvature: Curvature
) -> Range:
    """The range of that weighted mean, over all z (Lemma 11.8).

    The weight falls linearly from the centre to z. So the mean distance from the centre is a third
    of |z − centre|, and σ″ drifts from its value there by at most max |σ‴| times that. If z lies
    across 0, σ″ also jumps, on a part whose weight is (|z|/(|z| + |centre|))². And like any mean,
    it lies within the range of σ″.
    """
    farthest = np.maximum((Interval(z.high) - centre).high, (centre - Interval(z.low)).high)
    drift = Interval(farthest) * curvature.third / 3

    starts_right = centre > 0  # 0 counts as left, as in the jet
    across = Interval(np.maximum(np.where(starts_right, -z.low, z.high), 0))  # the largest such |z|
    whole_way = np.maximum((across + abs(centre)).low, 0.0)
    weight = np.minimum(((across / whole_way) ** 2).high, 1)
    of_jump = _jump(sigma.bends_at_zero) * weight * np.where(starts_right, -1, 1)

    least = (jet.bend - drift - (-of_jump).relu()).low
    most = (jet.bend + drift + of_jump.relu()).high
    return Range(np.maximum(least, curvature.least), np.minimum(most, curvature.most))


def _derivative_of_power(m: int, order: int, z: Array) -> Interval:
    """Of ReLU^m; at 0, from the left."""
    return where(z > 0, Interval(z) ** max(m - order, 0) * math.perm(m, order), 0)


def _jet_of_power(m: int, z: Array) -> Jet:
    return Jet(*(_derivative_of_power(m, order, z) for order in range(3)))


def _curvature_of_power(m: int, z: Range) -> Curvature:
    """No derivative of ReLU^m is negative or ever falls, so the ends of the range decide."""
    return Curvature(
        least=_derivative_of_power(m, 2, z.low).low,
        most=_derivative_of_power(m, 2, z.high).high,
        third=_derivative_of_power(m, 3, z.high).high,
    )
