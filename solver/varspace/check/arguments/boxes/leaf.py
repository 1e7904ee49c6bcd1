"""A bound on F − goal·γ^m over a leaf. Chapter 11, docs/mathematics/boxes.md.

Each point of a leaf is (ξ, r) = middle + radius·u for some u in the cube [−1, 1]^(d + 2). If r
reaches ∞, no bound depends on r, and its lower end stands in for it. An affine function on the leaf
is written as a *form*: a row of coefficients for (u, 1).

Many leaves are treated at once, so the first axis of an array counts the leaves of a batch. The
second counts terms, unless it is said to count corners.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from varspace.check.arguments.boxes.table import Run, table_of
from varspace.check.arguments.boxes.terms import Relaxations, TermBounds, term_bounds
from varspace.check.arguments.trees import Boxes, is_high_at_corners
from varspace.check.core.activations import Activation
from varspace.check.core.errors import require
from varspace.check.core.exact import as_interval
from varspace.check.core.intervals import Array, Interval, Range, concatenate, where
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

_NO_PIVOT = -1


class Function(NamedTuple):
    """F for the sign +."""

    sigma: Activation
    features: Interval  # the rows Ã_j, which are exact
    coefficients: Interval  # the c_j
    signs: Array  # of the c_j


class _Batch(NamedTuple):
    """Some leaves, and F's parts on them."""

    r: Range  # its two ends, each as a column
    box: Interval  # holds (ξ, r); but if r reaches ∞, this has only its lower end
    forms_of_xi: Array  # a form for each entry of ξ
    form_of_r: Array
    corners: Array  # the rows (u, 1) at the corners of the cube, which all leaves share
    c: Interval  # the c_j, with the leaf's sign
    t: Interval  # holds each t_j over the whole leaf


class _Choices(NamedTuple):
    """What the witness says of some leaves. Any values are valid."""

    relaxations: Array  # for each term its kind, its first cell and its last cell
    alphas: Array  # for each term a number in [0, 1], or NaN if it is left to the checker
    pivots: Array  # for Lemma 11.11
    tangents: Array  # its y
    normals: Array  # the n of Lemma 11.10
    gauges: Array  # its g, which is at least 0


def largest_excess(
    weights: WeightSet, function: Function, goal: Array, leaves: Boxes, witness: Witness
) -> float:
    """At least F(ξ, r) − goal·γ^m, wherever ξ is γ times a point of Θ and (ξ, r) is in a leaf."""
    largest = -np.inf
    for some, choices in _in_batches(leaves, len(function.signs), weights.d, witness):
        excess = _excess_at_corners(weights, function, goal, some, choices)
        largest = max(largest, float(excess.high.max()))
    return largest


def _in_batches(
    leaves: Boxes, n: int, d: int, witness: Witness
) -> Iterator[tuple[Boxes, _Choices]]:
    count = len(leaves.sign)
    relaxations = witness.unsigned("relaxations", count, n, 3)
    listed = witness.indices("kinks", range(count * n), ANY)  # each is leaf·n + term
    require((np.diff(listed) > 0).all(), "its kinks are out of order")
    listed_alphas = np.clip(witness.floats("alphas", len(listed)), 0, 1)
    pivots = witness.indices("pivots", range(_NO_PIVOT, d + 2), count, d + 1)
    tangents = witness.floats("tangents", count, d + 1)
    normals = witness.floats("normals", count, d + 1)
    gauges = abs(witness.floats("gauges", count))

    for batch in witness.batches(count, n * 2**d):
        own = slice(*np.searchsorted(listed, [batch.start * n, batch.stop * n]))
        alphas = np.full((batch.stop - batch.start, n), np.nan)
        alphas.flat[listed[own] - batch.start * n] = listed_alphas[own]
        choices = _Choices(
            relaxations=relaxations[batch].astype(int),
            alphas=alphas,
            pivots=pivots[batch],
            tangents=tangents[batch],
            normals=normals[batch],
            gauges=gauges[batch],
        )
        yield leaves.take(batch), choices


def _batch(function: Function, leaves: Boxes) -> _Batch:
    axes = leaves.low.shape[1]
    box = Interval.between(leaves.low, np.where(leaves.high < np.inf, leaves.high, leaves.low))
    forms = np.dstack([box.radius[..., None] * np.eye(axes), box.middle])
    u = np.where(is_high_at_corners(axes), 1.0, -1.0)
    return _Batch(
        r=Range(leaves.low[:, -1:], leaves.high[:, -1:]),
        box=box,
        forms_of_xi=forms[:, :-1],
        form_of_r=forms[:, -1],
        corners=np.column_stack([u, np.ones(len(u))]),
        c=function.coefficients * leaves.sign[:, None],
        t=box[:, :-1] @ function.features.T,
    )


def _excess_at_corners(
    weights: WeightSet, function: Function, goal: Array, leaves: Boxes, choices: _Choices
) -> Interval:
    """For each leaf and corner, a function of u that is at least F − goal·γ^m (Lemma 11.13).

    It is the sum of the bounds below. Each is convex in every coordinate of u by itself, so the sum
    is largest at a corner: move one coordinate after another to its better end.
    """
    sigma = function.sigma
    batch = _batch(function, leaves)
    alphas = np.where(np.isnan(choices.alphas), batch.t.middle > 0, choices.alphas)
    relaxations = Relaxations(
        kinds=choices.relaxations[..., 0],
        runs=Run(first=choices.relaxations[..., 1], last=choices.relaxations[..., 2]),
        alphas=alphas,
    )
    signs = leaves.sign[:, None] * function.signs
    bounds = term_bounds(sigma, signs, batch.t, batch.r, relaxations)
    forms_of_t = function.features @ batch.forms_of_xi

    kinks = _kinks(batch, bounds, forms_of_t, alphas)
    gauge = _under_the_gauge(weights, sigma.power, goal, batch, choices)

    # The linear parts are added first, since they cancel.
    of_xi = (batch.c * bounds.slope + kinks.slopes) @ function.features - gauge.normal
    of_r = (batch.c * bounds.offset).sum()
    coefficients = concatenate([of_xi, of_r[:, None]], axis=1)
    forms = np.concatenate([batch.forms_of_xi, batch.form_of_r[:, None]], axis=1)
    linear = (coefficients[:, None] @ forms)[:, 0]

    excess = linear @ batch.corners.T + gauge.convex_part + kinks.convex_part
    excess += _squares(batch, bounds, forms_of_t, choices)
    if sigma.is_smooth:
        reaches_scale_zero = batch.r.high == np.inf
        excess += where(reaches_scale_zero, _near_scale_zero(function, batch)[:, None], 0)
    return excess


class _Kinks(NamedTuple):
    slopes: Interval  # a factor of t_j for each term
    convex_part: Interval  # at the corners


def _kinks(batch: _Batch, bounds: TermBounds, forms_of_t: Interval, alphas: Array) -> _Kinks:
    """Σ c·kink·ReLU(t) is at most Σ slope·t plus a convex function (Lemma 11.9).

    ReLU is not negative, so each factor may be rounded up. A positive multiple of ReLU(t) is
    convex. A negative one is at most that multiple of α·t, for any α in [0, 1].
    """
    factors = (batch.c * bounds.kink).high
    relu_at_corners = (forms_of_t @ batch.corners.T).relu()
    return _Kinks(
        slopes=Interval(np.minimum(factors, 0)) * alphas,
        convex_part=(np.maximum(factors, 0)[:, None] @ relu_at_corners)[:, 0],
    )


class _Gauge(NamedTuple):
    normal: Interval  # a factor for each entry of ξ
    convex_part: Interval  # at the corners


def _under_the_gauge(
    weights: WeightSet, m: int, goal: Array, batch: _Batch, choices: _Choices
) -> _Gauge:
    """−goal·γ^m is at most −normal·ξ plus a convex function (Lemma 11.10).

    γ^m lies above its tangent at any g ≥ 0, which is m·g^(m − 1)·γ − (m − 1)·g^m. For any n, let
    S = max(support(n), 1). Then n·ξ ≤ S·γ, so γ ≥ n·ξ/S. On the sphere γ is ‖ξ_w‖, the length of
    the weights' part of ξ, and there the same fact is used as γ ≥ n·ξ − (S − 1)·‖ξ_w‖.
    """
    n = Interval(choices.normals)
    g = Interval(choices.gauges[:, None])
    support = np.maximum(weights.support(n), 1)[:, None]
    rate = g ** (m - 1) * m * goal
    constant = g**m * (m - 1) * goal
    if not weights.is_sphere:
        return _Gauge(rate * (n / support), constant)
    weights_at_corners = Interval(batch.forms_of_xi[:, :-1]) @ batch.corners.T
    lengths = weights_at_corners.T.norm(2)
    return _Gauge(rate * n, constant + rate * (Interval(support) - 1) * lengths)


def _squares(
    batch: _Batch, bounds: TermBounds, forms_of_t: Interval, choices: _Choices
) -> Interval:
    """At the corners, a function above Σ c·bend·(t − centre·r)²/2r (Lemma 11.11).

    With v = (u, 1), that sum is vᵀQv/2r. For any vector l and number y, (l·v + y·r)² ≥ 0 gives
    −(l·v)²/2r ≤ y·l·v + y²·r/2. So Q may become Q + l·lᵀ, if that affine function is added. Raising
    its diagonal to 0 then makes vᵀQv no smaller, and convex in each coordinate. Last, 1/r is
    replaced by the worse of its two ends.

    Where r reaches 0 or ∞, no term has a bend, and the sum is 0.
    """
    moves = forms_of_t - Interval(bounds.centre[..., None]) * batch.form_of_r[:, None]
    quadratic = moves.T @ (moves * (batch.c * bounds.bend)[..., None])

    y = choices.tangents
    vectors = _concave_directions(quadratic.middle, choices.pivots)
    of_vectors = (Interval(y[:, None]) @ vectors)[:, 0]
    of_r = (Interval(y) * y).sum()[:, None] * batch.form_of_r / 2
    affine = (of_vectors + of_r) @ batch.corners.T
    quadratic = quadratic + Interval(vectors).T @ vectors

    # The entries of Q are put in one row, so that a matrix product evaluates it at the corners.
    i, j = np.indices(quadratic.middle.shape[1:]).reshape(2, -1)
    entries = quadratic[:, i, j]
    entries = where(i == j, np.maximum(entries.high, 0), entries)
    halves = entries @ (batch.corners[:, i] * batch.corners[:, j] / 2).T
    curved = np.maximum((halves / batch.r.low).high, (halves / batch.r.high).high)
    may_bend = (batch.r.low > 0) & (batch.r.high < np.inf)
    return where(may_bend, affine + curved, 0)


def _concave_directions(quadratic: Array, pivots: Array) -> Array:
    """For each leaf and each of its pivots, a vector l for Lemma 11.11.

    Any vectors are valid, so these are computed in plain doubles. Each makes Q + l·lᵀ vanish on the
    diagonal at its pivot, if Q is negative there, and follows the pivot's row of Q.
    """
    leaves = np.arange(len(pivots))
    vectors = np.zeros((*pivots.shape, quadratic.shape[1]))
    for k, pivot in enumerate(pivots.T):
        row = quadratic[leaves, pivot] * (pivot != _NO_PIVOT)[:, None]
        root = np.sqrt(np.maximum(-row[leaves, pivot], 0))
        direction = np.nan_to_num(row / abs(row).max(axis=1, keepdims=True))
        vectors[:, k] = direction * root[:, None]
        vectors[leaves, k, pivot] = -root
        quadratic = quadratic + vectors[:, k, None] * vectors[:, k, :, None]
    return vectors


def _near_scale_zero(function: Function, batch: _Batch) -> Interval:
    """For each leaf, at least Σ c·(σ_s(t) − σ_0(t)) for all s ≤ 1/r₀ (Lemma 11.12).

    Here r₀ is the lower end of r. By Taylor's theorem on the side of t, each difference is
    s·b·t²/2 with b = σ″(±0), plus at most s²·max |σ‴|·|t|³/6. The sum of the c·b·t²/2 is expanded
    at the middle of the leaf: its value, its gradient, and at most |c|·max |b|·move²/2 a term.
    """
    sigma = function.sigma
    bends = as_interval(np.array(sigma.bends_at_zero))
    least_r = batch.r.low
    radius = batch.box.radius[:, :-1]
    t = batch.box.middle[:, :-1] @ function.features.T
    moves = radius @ abs(function.features).T  # the most that each t_j moves from the middle

    rates = batch.c * (t * bends[0] + t.relu() * (bends[1] - bends[0]))  # c·b·t
    at_middle = (rates * t).sum() / 2
    by_gradient = (abs(rates @ function.features) * radius).sum()
    by_curvature = (abs(batch.c) * moves**2).sum() * abs(bends).high.max() / 2
    second_order = at_middle + by_gradient + by_curvature

    table = table_of(sigma)
    largest_z = ((abs(t) + moves) / least_r).high
    third = table.curvature(table.run_holding(Range(-largest_z, largest_z))).third
    third_order = (abs(batch.c) * third * Interval(largest_z) ** 3).sum() / 6
    return second_order.relu() / least_r[:, 0] + third_order * least_r[:, 0]
