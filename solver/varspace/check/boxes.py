"""Smooth σ and powers of ReLU at depth 2, by a tree of boxes in (ξ, r), where r = 1/s.

F(ξ, r) = ±Σ p_i·r·σ(t_i/r) is homogeneous, so it is enough to bound it on the faces of the box
around W×B, where the gauge is at least 1. On a leaf, each term is at most its coefficient times

    slope·t + offset·r + kink·ReLU(t) + bend·(t − z·r)²/2r.

Once their concave parts give way to tangents, the sum is convex in each coordinate, and the leaf's
corners decide.
"""

import math
from typing import NamedTuple

import numpy as np

from varspace.check.activations import Activation
from varspace.check.arithmetic import Array, Interval, enclosed, joined, where
from varspace.check.problem import Problem
from varspace.check.table import table_of
from varspace.check.witness import Witness, bits, require

_PARABOLA, _KINK = 0, 2  # and 1 for a line
_MOST_INPUTS = 6


class _Terms(NamedTuple):
    """The bound above, for each leaf and term."""

    slope: Interval
    offset: Interval
    kink: Interval
    bend: Array
    z: Array


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights, n, d = problem.sigma, problem.weights, len(rows), problem.weights.d
    require(problem.depth == 2 and not sigma.is_kinked and d <= _MOST_INPUTS, "boxes do not apply")
    size, goal = witness.floats("size"), witness.floats("goal")
    require(size > 0 and goal >= 0, "its size or its goal is negative")
    design, m = problem.design[rows] / size, sigma.power
    low, high, side = _faces(problem, witness)
    relaxations = witness.array("relaxations", "u", len(low), n, 3)
    kinks = witness.indices("kinks", range(len(low) * n), None)
    require((np.diff(kinks) > 0).all(), "its kinks are out of order")
    alphas = np.clip(witness.floats("alphas", len(kinks)), 0, 1)
    pivots = witness.indices("pivots", range(-1, d + 2), len(low), d + 1)
    tangents = witness.floats("tangents", len(low), d + 1)
    normals, gauges = witness.floats("normals", len(low), d + 1), witness.floats("gauges", len(low))
    u, excess = 2.0 * bits(np.arange(2 ** (d + 2)), d + 2) - 1, 0.0
    for leaf in witness.pieces(len(low), n * 2**d):
        least, most, c = low[leaf, -1:], high[leaf, -1:], side[leaf, None] * dual
        box = Interval.between(low[leaf], np.where(high[leaf] < np.inf, high[leaf], low[leaf]))
        corners = Interval(box.radius[:, None] * u) + box.middle[:, None]
        t, alpha = box[:, :-1] @ design.T, np.full(c.shape, np.nan)
        own = slice(*np.searchsorted(kinks, [leaf.start * n, leaf.stop * n]))
        alpha.flat[kinks[own] - leaf.start * n] = alphas[own]
        alpha = np.where(np.isnan(alpha), t.middle > 0, alpha)
        terms = _relaxed(sigma, c, t, least, most, relaxations[leaf], alpha)
        c = Interval(c) * Interval(size) ** m

        kink = (c * terms.kink).high
        linear = (c * terms.slope + Interval(np.minimum(kink, 0)) * alpha) @ design
        linear = joined([linear, (c * terms.offset).sum()[:, None]], 1)
        bound = corners @ linear[..., None]
        bound += (corners[..., :-1] @ design.T).relu() @ np.maximum(kink, 0)[..., None]
        # With (ξ, r) = middle + radius·u, each t − z·r is a linear form in (u, 1).
        forms = joined([design * np.ones((len(least), 1, 1)), -terms.z[..., None]], 2)
        forms = joined([forms * box.radius[:, None], forms @ box.middle[..., None]], 2)
        square = forms.T @ (forms * (c * terms.bend)[..., None])
        bound = bound[..., 0] + _squares(
            square, pivots[leaf], tangents[leaf], u, corners[..., -1], least, most
        )
        if (is_soft := most == np.inf).any():
            bound += where(is_soft, _softening(sigma, c, design, box, t, least)[:, None], 0)

        # gauge ≥ n·ξ if support(n) ≤ 1, and a power lies above its tangent at any g ≥ 0.
        normal = (
            Interval(normals[leaf])
            / np.maximum(weights.support(Interval(normals[leaf])), 1)[:, None]
        )
        g = Interval(abs(gauges[leaf, None]))
        gauge = (corners[..., :-1] @ normal[..., None])[..., 0] * m * g ** (m - 1) - g**m * (m - 1)
        excess = max(excess, (bound - gauge * goal).high.max())
    return float((Interval(goal) + excess).high)


def _faces(problem: Problem, witness: Witness) -> tuple[Array, Array, Array]:
    """The leaves, and the sign of p on each. They cover the faces that do not hold 0."""
    scales = (0.0, math.inf) if problem.sigma.gap else (1.0, 1.0)
    box, roots = np.column_stack([problem.weights.corners, scales]), []
    for axis, end in zip(*np.nonzero(box[:, :-1].T), strict=True):
        roots.append(np.where(np.arange(box.shape[1]) == axis, box[end, axis], box))
    low, high, root = witness.leaves(*np.swapaxes(2 * roots, 0, 1))
    return low, high, np.where(root < len(roots), 1.0, -1.0)


def _relaxed(
    sigma: Activation, c: Array, t: Interval, least: Array, most: Array, relaxations: Array,
    alpha: Array,
) -> _Terms:  # fmt: skip
    """For t in these intervals and r from `least` to `most`. Only the signs of c matter."""
    (slope, after), (bend, bend_after) = (enclosed(np.array(pair)) for pair in sigma.at_zero)
    jump, bend_jump, zero = after - slope, bend_after - bend, Interval(0 * c)
    z_low = np.nextafter(np.fmin(t.low / least, t.low / most), -np.inf)
    z_high = np.nextafter(np.fmax(t.high / least, t.high / most), np.inf)
    z = np.clip(t.middle / ((least + most) / 2), z_low, z_high)
    if sigma.gap is None:
        value, rate, curve, _ = _power(sigma.power, z)
        bends = (
            _power(sigma.power, z_low)[2].low,
            *(d.high for d in _power(sigma.power, z_high)[2:]),
        )
        is_curved, flat = np.ones(c.shape, bool), [zero] * 3
    else:
        table, (kind, first, last) = table_of(sigma), np.moveaxis(relaxations.astype(int), 2, 0)
        cells = len(table.bends) - 1
        first = np.clip(
            first, 0, np.clip(np.searchsorted(table.ends, z_low, "right") - 1, 0, cells)
        )
        last = np.clip(last, np.maximum(np.searchsorted(table.ends, z_high) - 1, 0), cells)
        (value, rate, curve), bends = table.jet(z), np.moveaxis(table.bends[first, last], 2, 0)
        left, right, below, above = np.moveaxis(table.kinks[1 * (kind == _KINK), first, last], 2, 0)
        # A concave kink becomes a line, and σ may stay further above that than above the kink.
        step, share = np.divmod(alpha * (len(table.floors) - 1), 1)
        ends = step.astype(int), np.ceil(step + share).astype(int)
        line, floor = (
            (Interval(v[ends[1]]) - v[ends[0]]) * share + v[ends[0]]
            for v in (table.slopes, table.floors)
        )
        is_line, is_curved = (
            (kind == _KINK) & (c < 0),
            (kind == _PARABOLA) & (least > 0) & (most < np.inf),
        )
        offset = np.where(c > 0, above, np.where(is_line, np.maximum(below, floor.low), below))
        flat = [where(is_line, line, left), offset, where(is_line, 0, Interval(right) - left)]
        flat = [where(most == np.inf, *pair) for pair in zip((slope, 0, jump), flat, strict=True)]
    # Less its kink, σ is its tangent at z plus half a square times a weighted mean of σ″. In that
    # mean, what lies beyond 0 has the weight (end/(end − z))².
    drift = (
        Interval(np.maximum((Interval(z_high) - z).high, (Interval(z) - z_low).high)) * bends[2] / 3
    )
    end = np.where(z > 0, np.maximum(-z_low, 0), np.maximum(z_high, 0))
    weight = np.fmin(((Interval(end) / (Interval(end) + abs(z)).low) ** 2).high, 1.0)
    beyond = bend_jump * np.where(z > 0, -weight, weight)
    most_bend = np.minimum((curve + drift + beyond.relu()).high, bends[1])
    least_bend = np.maximum((curve - drift - (-beyond).relu()).low, bends[0])
    curved = rate - jump * (z > 0), value - rate * z, jump
    slope, offset, kink = (where(is_curved, *pair) for pair in zip(curved, flat, strict=True))
    return _Terms(
        slope,
        offset,
        kink,
        np.where(is_curved, np.where(c > 0, most_bend, least_bend), 0),
        np.where(is_curved, z, 0),
    )


def _power(m: int, z: Array) -> list[Interval]:
    """ReLU^m and three derivatives, none of which ever falls."""
    return [where(z > 0, Interval(z) ** max(m - k, 0) * math.perm(m, k), 0) for k in range(4)]


def _squares(
    form: Interval, pivots: Array, tangents: Array, u: Array, r: Interval, least: Array, most: Array
) -> Interval:
    """At the corners, a function above (u, 1)ᵀ·form·(u, 1)/2r that is convex in each coordinate."""
    u, bound, each = (
        np.pad(u, ((0, 0), (0, 1)), constant_values=1),
        Interval(0),
        np.arange(len(least)),
    )
    for pivot, y in zip(pivots.T, tangents.T[..., None], strict=True):
        # −(l·u)²/2r ≤ y·l·u + y²·r/2 for any l and y. This l clears the pivot's concavity.
        row = form.middle[each, pivot] * (pivot >= 0)[:, None]
        root = np.sqrt(np.maximum(-row[each, pivot], 0))
        lever = np.nan_to_num(row / abs(row).max(axis=1, keepdims=True)) * root[:, None]
        lever[each, pivot] = -root
        form += Interval(lever[:, None]) * lever[..., None]
        bound += (Interval(lever) @ u.T + r * y / 2) * y
    form = where(np.eye(u.shape[1], dtype=bool), np.maximum(form.high, 0), form)
    value = Interval(((u @ form) * u).sum().high) / 2
    # Only parabolas have squares, and those need r > 0.
    return bound + where(least > 0, np.maximum((value / least).high, (value / most).high), 0)


def _softening(
    sigma: Activation, c: Interval, design: Interval, box: Interval, t: Interval, least: Array
) -> Interval:
    """For r ≥ `least`, a bound on Σ c·(σ_s(t) − σ_0(t)). Each term is s·φ(t) with φ = σ″(±0)·t²/2,
    and a remainder of at most s²·max |σ‴|·|t|³/6. φ is expanded about the middle of the box."""
    table, bends, reach = table_of(sigma), enclosed(np.array(sigma.at_zero[1])), abs(t).high
    first = np.maximum(np.searchsorted(table.ends, -(Interval(reach) / least).high) - 1, 0)
    third = table.bends[first, len(table.bends) - 1 - first, 2]
    middle = box.middle[:, :-1] @ design.T
    rates = c * (middle * bends[0] + middle.relu() * (bends[1] - bends[0]))
    square = (rates * middle).sum() / 2 + (abs(rates @ design) * box.radius[:, :-1]).sum()
    square += (abs(c) * (box.radius[:, :-1] @ abs(design).T) ** 2).sum() * abs(bends).high.max() / 2
    cubic = (abs(c) * third * Interval(reach) ** 3).sum() / 6
    return (square.relu() + cubic / least[:, 0]) / least[:, 0]
