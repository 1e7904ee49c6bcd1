"""Proven bounds on σ over every run of cells of a fixed grid, which the smooth tree looks up."""

from functools import lru_cache

import numpy as np

from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.kernels.layout import Shape
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, ROUNDING, TINY
from varspace.model.activations.formulas import CompiledJet, Formulas, kink

_STEPS = 64  # samples to a cell: then |σ⁗| adds little to the bound on |σ‴|
_FLOOR_STEPS = 128  # between two of these slopes, a mix of their lines loses about 1e-4
_VALUE_ROUNDING = 8 * EPSILON  # of σ(z) − slope·z beside |z|: a few functions, each good to an ulp
_OCTAVES = 30  # past the even cells; tails like 1/z have sunk into rounding by then
_KEPT = 8  # activations; a table takes up to 3 MB and 0.1 s


@lru_cache(_KEPT)
def shape_of(sigma: Formulas) -> Shape:
    assert isinstance(sigma.jet, CompiledJet)
    tables = (np.zeros(0), np.zeros((0, 0, 0)), np.zeros(0)) if sigma.degree else _tables(sigma)
    a, b = map(float, sigma.jet.parameters)
    left, right = map(float, sigma.at_infinity)
    slope, slope_after = map(float, sigma.at_zero)
    bend, bend_after = map(float, sigma.curvature_at_zero)
    return Shape(
        int(sigma.jet.family),
        a,
        b,
        sigma.power,
        left,
        right,
        slope,
        slope_after - slope,
        bend,
        bend_after - bend,
        *tables,
    )


def _knots(sigma: Formulas) -> tuple[Array, float]:
    """The finite knots from 0 on, and how far σ − σ_∞ can move beyond the last."""
    assert sigma.envelope is not None
    even = np.arange(layout.EVEN_CELLS + 1) / layout.CELLS_PER_UNIT
    far = np.outer(2.0 ** np.arange(_OCTAVES), even[-1] * np.array([4 / 3, 2])).ravel()
    # For every built-in σ the spread of σ′ beyond a integrates to at most (1 + a) times itself.
    endless = np.full_like(far, np.inf)
    spread = np.maximum(sigma.envelope(far, endless)[0], sigma.envelope(-endless, -far)[0])
    drift = (1 + far) * spread
    last = int((drift > _VALUE_ROUNDING * sigma.lipschitz * far)[:-1].sum())
    return np.append(even, far[: last + 1]), float(drift[last])


def _tables(sigma: Formulas) -> tuple[Array, Array, Array]:
    """The knots, the table and the floors of `Shape`: samples, and the most between two of them."""
    assert sigma.envelope is not None
    knots, drift = _knots(sigma)
    ends = np.append(-knots[:0:-1], knots)
    z = np.linspace(ends[:-1], ends[1:], _STEPS + 1, axis=1)  # a row for each finite cell
    z = np.where(z == 0, np.copysign(TINY, z.sum(axis=1, keepdims=True)), z)  # σ″ may jump at 0
    value, _, second = sigma.jet(z)
    step = np.diff(ends) / _STEPS

    third = sigma.envelope(np.append(-np.inf, ends), np.append(ends, np.inf))[1] * (1 + ROUNDING)
    sampled = np.abs(np.diff(second)).max(axis=1) / step + sigma.fourth * step / 2
    third[1:-1] = np.minimum(third[1:-1], sampled)
    unseen = third[1:-1] * step / 2 + ROUNDING * np.abs(second).max(axis=1)
    least_bend = second.min(axis=1) - unseen
    most_bend = second.max(axis=1) + unseen
    # σ leaves a chord over a length h by at most max|σ″|·h²/8.
    sag = np.maximum(most_bend, -least_bend) * step**2 / 8
    rounding = _VALUE_ROUNDING * sigma.lipschitz * np.abs(z).max(axis=1)
    margin = sag + rounding
    tail_margin = drift + rounding[-1]

    gap = value - kink(sigma.at_infinity, z)
    tail_gaps = gap[0, 0], gap[-1, -1]
    least_gap = np.hstack([tail_gaps[0], gap.min(axis=1) - margin, tail_gaps[1]])
    most_gap = np.hstack([tail_gaps[0], gap.max(axis=1) + margin, tail_gaps[1]])
    least_gap[[0, -1]] -= tail_margin
    most_gap[[0, -1]] += tail_margin

    table = np.zeros((len(third), len(third), layout.COLUMNS))
    for column, per_cell, extreme in (
        (layout.LEAST_GAP, least_gap, np.minimum),
        (layout.MOST_GAP, most_gap, np.maximum),
        (layout.LEAST_BEND, np.pad(least_bend, 1, constant_values=-np.inf), np.minimum),
        (layout.MOST_BEND, np.pad(most_bend, 1, constant_values=np.inf), np.maximum),
        (layout.THIRD, third, np.maximum),
    ):
        for first in range(len(table)):
            table[first, first:, column] = extreme.accumulate(per_cell[first:])
    _fill_lines(table, sigma, ends, sag * _STEPS**2 + rounding, tail_margin)

    slopes = np.linspace(*sigma.at_infinity, _FLOOR_STEPS + 1)
    floors = [((value - slope * z).min(axis=1) - margin).min() - drift for slope in slopes]
    return np.append(knots, np.inf), table, np.array(floors)


def _fill_lines(table: Array, sigma: Formulas, ends: Array, margin: Array, tail: float) -> None:
    """A run's slope is that of its chord, or of the asymptote if the run is endless. σ̃ lies within
    `margin` of its chord on each finite cell, and within `tail` of the asymptote on the other two.
    """
    jump = sigma.at_zero[1] - sigma.at_zero[0]
    left = sigma.at_infinity[0]
    right = sigma.at_infinity[1] - jump
    value = sigma.value(ends) - jump * np.maximum(ends, 0.0)
    # An endless cell counts as its one finite end.
    ends = np.pad(ends, 1, "edge")
    value = np.pad(value, 1, "edge")
    margin = np.pad(margin, 1, constant_values=tail)
    for first in range(len(table)):
        z = ends[first:]
        height = value[first:]
        slope = (height[1:] - height[0]) / np.maximum(z[1:] - z[0], TINY)
        slope[-1] = right
        if first == 0:
            slope[:] = left
        off = height - slope[:, None] * z
        within = np.tri(len(slope), dtype=bool)
        below = np.minimum(off[:, :-1], off[:, 1:]) - margin[first:]
        above = np.maximum(off[:, :-1], off[:, 1:]) + margin[first:]
        table[first, first:, layout.SLOPE] = slope
        table[first, first:, layout.BELOW] = below.min(axis=1, where=within, initial=np.inf)
        table[first, first:, layout.ABOVE] = above.max(axis=1, where=within, initial=-np.inf)
    if left != right:
        table[0, -1, [layout.BELOW, layout.ABOVE]] = -np.inf, np.inf
