"""The semidefinite bound, for a kinked σ. Chapter 13, docs/mathematics/semidefinite.md.

A neuron has the input u = r − s, with r = ReLU(u) and s = ReLU(−u), and the output z = β₊·r − β₋·s.
Each of these has an entry for each term. All that is known of the neuron is linear or quadratic in
one vector: v = (1, ξ, r) in the first layer, and v = (1, s, r) in the others. Here a linear form in
v is a row, a list of them is a matrix, and a quadratic form is a square matrix.
"""

from typing import NamedTuple

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval, concatenate
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet
from varspace.check.core.witness import ANY, Witness

SCOPE = "a kinked activation"

_MOST_TERMS = 1000


def applies(problem: Problem) -> bool:
    return problem.sigma.is_kinked


class _Steps(NamedTuple):
    """For each pair of terms, |own_jk·u_j − other_jk·u_k| ≤ limit_jk."""

    own: Array
    other: Array
    limit: Array


class _Neuron(NamedTuple):
    """What is known of every neuron of a layer."""

    one: Array  # the form 1, as a matrix of one row
    r: Interval  # the forms r_j of the terms
    s: Interval
    signed: Interval  # forms that are never negative: each r_j, each s_j, then 1, then any sides
    pairs: int  # how many r_j are among them; signed[j]·signed[pairs + j] is 0
    xi: slice  # where ξ stands in v; empty in later layers
    balls: Array  # each row is the diagonal of a quadratic form that is at most 1
    trace: Interval  # one more such diagonal, which has every entry of v but the first
    ranges: Array  # at least the size of each entry of v
    steps: _Steps | None  # only in later layers


class _Layers(NamedTuple):
    """The problem after Lemma 13.1."""

    weights: WeightSet
    design: Interval  # the rows A_j
    left: Interval  # β₋
    right: Interval  # β₊
    growth: Interval  # τ = (|β₊ − β₋| + |β₋| + β₊)/2
    first: _Neuron
    later: _Neuron


class _Objective(NamedTuple):
    """The function t·z + ‖Gᵀz‖² + e·c of a vector z and of its majorant c."""

    linear: Interval  # t
    factor: Array  # G
    of_majorant: Interval  # e


class _Step(NamedTuple):
    constant: Interval
    handed_down: _Objective


class _Multipliers(NamedTuple):
    """For one layer and one sign of a neuron's outgoing weight, as the witness gives them."""

    products: Array
    tilts: Array
    steepness: Array | None
    balls: Array
    shift: float
    level: float


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """The bound is found for rescaled rows and a rescaled σ (Lemma 13.1).

    Dividing a row by a length divides the atoms at that input by it, since σ is homogeneous.
    Dividing σ by its steepest slope divides them by that slope in each layer.
    """
    require(len(terms.dual) <= _MOST_TERMS, "it has too many terms")
    lengths = witness.floats("lengths", len(terms.dual))
    unit = witness.floats("unit")
    require((lengths > 0).all() and unit > 0, "its divisors are not positive")

    weights = problem.weights
    steepest = problem.sigma.lipschitz
    hidden_layers = problem.depth - 1
    design = problem.design[terms.inputs] / lengths[:, None]
    dual = Interval(terms.dual) * lengths * Interval(steepest) ** hidden_layers / unit
    left = Interval(problem.sigma.left) / steepest
    right = Interval(1) / steepest
    growth = (abs(right - left) + abs(left) + right) / 2
    first = _first_neuron(weights, design)
    later = _later_neuron(weights, design, lengths) if hidden_layers > 1 else first
    layers = _Layers(weights, design, left, right, growth, first, later)

    for_plus = _through_all_layers(layers, hidden_layers, dual, witness.part("plus_"))
    for_minus = _through_all_layers(layers, hidden_layers, -dual, witness.part("minus_"))
    return float(max((for_plus * unit).high, (for_minus * unit).high))


def _through_all_layers(layers: _Layers, count: int, dual: Interval, witness: Witness) -> Interval:
    """p·z is at most the sum of the layers' constants, for every last neuron z (Lemma 13.10).

    Each layer hands an objective of its input u down. That input is a mixture of the neurons below,
    with either sign, so by Jensen's inequality the objective is at most its largest value on ±z for
    such a neuron. The first layer hands nothing down.
    """
    n = len(dual.middle)
    objective = _Objective(dual, factor=np.zeros((n, 0)), of_majorant=Interval(np.zeros(n)))
    total = Interval(0)
    for number in range(count, 0, -1):
        signs = [1] if number == count else [1, -1]
        step = _one_layer(layers, number, objective, signs, witness.part(f"{number}_"))
        total += step.constant
        objective = step.handed_down
    return total


def _one_layer(
    layers: _Layers, number: int, objective: _Objective, signs: list[int], witness: Witness
) -> _Step:
    """The objective of ±z is at most a constant plus an objective of u (Lemma 13.9).

    The witness chooses the t′ and G′ that are handed down. Let c be the majorant of u. That of z is
    τ·c + (|β₊ − β₋|·|u| + (|β₋| − β₊)·u)/2. With the inequality of Lemma 13.8 added, the multiples
    of c are handed down too, and what is left over is −vᵀ·form·v, which Lemma 13.7 bounds.
    """
    n = len(objective.linear.middle)
    neuron = layers.first if number == 1 else layers.later
    mean = witness.floats("mean", n)
    jensen = witness.floats("jensen", n, ANY)
    require(jensen.shape[1] <= 2 * n, "its factor is too wide")
    if number == 1:  # there is no layer below, and c is 0
        mean = np.zeros_like(mean)
        jensen = np.zeros_like(jensen)
    convexity = _convexity(layers, number, witness)

    u = neuron.r - neuron.s
    size = neuron.r + neuron.s  # |u|
    z = neuron.r * layers.right - neuron.s * layers.left
    bend = abs(layers.right - layers.left)
    added_to_majorant = (size * bend + u * (abs(layers.left) - layers.right)) / 2

    square_handed_down = jensen.T @ u
    square_received = objective.factor.T @ z
    quadratic = square_handed_down.T @ square_handed_down - square_received.T @ square_received
    linear = mean @ u - objective.of_majorant @ added_to_majorant
    linear = linear - convexity.of_size @ size - convexity.of_input @ u

    bounds = []
    for sign, multipliers in zip(signs, _multipliers(neuron, len(signs), witness), strict=True):
        witness.tick()
        form = quadratic + neuron.one.T * (linear - objective.linear @ z * sign)
        form -= _signed_products(layers.weights, neuron, multipliers)
        if neuron.steps is not None and multipliers.steepness is not None:
            form -= _steepness_products(neuron, neuron.steps, multipliers.steepness)
        bounds.append(_bound_on_negative(form, neuron, multipliers))

    of_majorant = objective.of_majorant * layers.growth + convexity.of_majorant
    return _Step(convexity.constant + max(bounds), _Objective(Interval(mean), jensen, of_majorant))


class _Convexity(NamedTuple):
    """The inequality constant + of_majorant·c + of_size·|u| + of_input·u ≥ 0."""

    constant: Interval
    of_majorant: Interval
    of_size: Interval
    of_input: Interval


def _convexity(layers: _Layers, number: int, witness: Witness) -> _Convexity:
    """An inequality that every input u of this layer meets, with its majorant c (Lemma 13.8).

    Each f of c + |u|, c + u and c − u is a convex and homogeneous function of the row. So it has a
    subgradient g_j at A_j, with f_k ≥ g_j·A_k, and equality at k = j. Also |g_j·a| ≤ τ^(ℓ − 1)·
    reach(a) in layer ℓ. Hence Σ_k Y_jk·f_k ≥ −τ^(ℓ − 1)·reach(Σ_k Y_jk·A_k) for any matrix Y that
    is not negative off its diagonal. The witness has one Y for each f, and all rows are added up.
    """
    n = len(layers.design.middle)
    given = witness.floats("convex", 3, n, n)
    matrices = np.where(np.eye(n, dtype=bool), given, np.maximum(given, 0))
    reaches = layers.weights.reach(matrices @ layers.design)
    column_sums = Interval(matrices).T.sum()
    return _Convexity(
        constant=Interval(reaches.ravel()).sum() * layers.growth ** (number - 1),
        of_majorant=column_sums.T.sum(),
        of_size=column_sums[0],
        of_input=column_sums[1] - column_sums[2],
    )


def _multipliers(neuron: _Neuron, count: int, witness: Witness) -> list[_Multipliers]:
    """One set for each of `count` signs."""
    forms, entries = neuron.signed.middle.shape
    n = len(neuron.r.middle)
    products = witness.floats("products", count, forms, forms)
    tilts = witness.floats("tilts", count, forms, entries)
    steepness = None if neuron.steps is None else witness.floats("steepness", count, 2 * n, n)
    balls = witness.floats("balls", count, len(neuron.balls))
    shifts = witness.floats("shift", count)
    levels = witness.floats("level", count)
    return [
        _Multipliers(
            products=products[k],
            tilts=tilts[k],
            steepness=None if steepness is None else steepness[k],
            balls=balls[k],
            shift=shifts[k],
            level=levels[k],
        )
        for k in range(count)
    ]


def _signed_products(weights: WeightSet, neuron: _Neuron, multipliers: _Multipliers) -> Interval:
    """A quadratic form that is never negative (Lemma 13.5).

    It adds up products of two signed forms, with factors of at least 0. The product r_j·s_j is 0,
    so its factor may have any sign. Each signed form is also multiplied by a *tilt* g₀ + g·ξ, which
    is not negative on Θ once g₀ ≥ support(−g).
    """
    products = np.maximum(multipliers.products, 0)
    j = np.arange(neuron.pairs)
    products[j, neuron.pairs + j] = multipliers.products[j, neuron.pairs + j]

    tilts = np.zeros_like(multipliers.tilts)
    tilts[:, neuron.xi] = multipliers.tilts[:, neuron.xi]
    least_constants = weights.support(Interval(-tilts[:, neuron.xi]))
    tilts[:, 0] = np.maximum(multipliers.tilts[:, 0], least_constants)
    return neuron.signed.T @ (products @ neuron.signed + tilts)


def _steepness_products(neuron: _Neuron, steps: _Steps, steepness: Array) -> Interval:
    """One more form that is never negative (Lemma 13.6).

    With Δ_jk = own_jk·u_j − other_jk·u_k, it adds up the products r_j·(limit_jk − Δ_jk) and
    s_j·(limit_jk + Δ_jk), with factors of at least 0.
    """
    u = neuron.r - neuron.s

    def room(factors: Array, sign: int) -> Interval:
        """For each j, the form Σ_k factor_jk·(limit_jk − sign·Δ_jk)."""
        limit = (Interval(factors) * steps.limit).sum()[:, None] * neuron.one
        own = (Interval(factors) * steps.own).sum()[:, None] * u
        other = (Interval(factors) * steps.other) @ u
        return limit - (own - other) * sign

    for_r, for_s = np.split(np.maximum(steepness, 0), 2)
    return neuron.r.T @ room(for_r, 1) + neuron.s.T @ room(for_s, -1)


def _bound_on_negative(form: Interval, neuron: _Neuron, multipliers: _Multipliers) -> float:
    """At least −vᵀ·form·v, for every neuron (Lemma 13.7).

    Add to the form the diagonal ones that are at most 1, with factors of at least 0, and any
    multiple of 1². Call the result S. Then −vᵀ·form·v is at most the sum of the factors, less vᵀSv.
    For any matrix K, vᵀSv ≥ vᵀ(S − K·Kᵀ)v, which the ranges of v's entries bound. So nothing rests
    on the eigendecomposition: it only suggests a K that misses little.
    """
    balls = Interval(np.maximum(multipliers.balls, 0))
    shift = max(multipliers.shift, 0)
    diagonal = balls @ neuron.balls + neuron.trace * shift + neuron.one[0] * multipliers.level
    slack = form + diagonal * np.eye(len(neuron.ranges))
    slack = (slack + slack.T) / 2

    eigenvalues, eigenvectors = np.linalg.eigh(_without_extremes(slack.middle))
    factor = Interval(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))
    missed = neuron.ranges @ abs(slack - factor @ factor.T) @ neuron.ranges
    return float((balls.sum() + shift + multipliers.level + missed).high)


def _without_extremes(matrix: Array) -> Array:
    """LAPACK may not converge on entries that are not finite, or far too small to matter."""
    finite = np.where(np.isfinite(matrix), matrix, 0)
    matters = abs(finite) >= np.finfo(float).eps ** 2 * abs(finite).max()
    return np.where(matters, finite, 0)


def _first_neuron(weights: WeightSet, design: Interval) -> _Neuron:
    """What holds of v = (1, ξ, r) (Lemma 13.2).

    Here s = r − A·ξ. The flat sides of Θ are signed forms. The ℓ¹ ball has the side 1 − Σ |ξ_k|, in
    which |ξ_k| is the r + s of one further row.
    """
    d = weights.d
    n = len(design.middle)
    rows = _with_further_rows(weights, design)
    entries_of_xi = slice(1, d + 2)
    identity = np.eye(d + 2 + len(rows.middle))
    one = identity[:1]
    xi = identity[entries_of_xi]
    r = identity[d + 2 :]
    s = r - rows @ xi

    first_flat_axis = {"linf": 0, "joint": d + 1}.get(weights.kind, d)
    below_high_end = weights.box.high[:, None] * one - xi
    above_low_end = xi - weights.box.low[:, None] * one
    sides = [below_high_end[first_flat_axis:], above_low_end[first_flat_axis:]]
    if weights.kind == "l1":
        sides.append(one - (r + s)[n:].T.sum())

    balls = _balls(weights)
    of_xi = Interval(xi.sum(axis=0)) / len(balls)
    of_r = Interval(r.sum(axis=0)) / _energy(weights, rows)
    return _Neuron(
        one=one,
        r=Interval(r[:n]),
        s=s[:n],
        signed=concatenate([r, s, one, *sides]),
        pairs=len(r),
        xi=entries_of_xi,
        balls=balls @ xi,
        trace=(of_xi + of_r) / 2,
        ranges=np.append(np.ones(d + 2), weights.reach(rows)),
        steps=None,
    )


def _later_neuron(weights: WeightSet, design: Interval, lengths: Array) -> _Neuron:
    """What holds of v = (1, s, r) (Lemma 13.3).

    No slope of σ is above 1 in size. So u is a homogeneous function of the row that is no steeper
    than an affine input: |a·u_j − b·u_k| ≤ reach(a·A_j − b·A_k) for any a and b of at least 0.
    """
    n = len(lengths)
    identity = np.eye(1 + 2 * n)
    one = identity[:1]
    s = identity[1 : 1 + n]
    r = identity[1 + n :]

    longer = np.maximum.outer(lengths, lengths)
    own = lengths[:, None] / longer
    other = lengths * (1 - np.eye(n)) / longer
    limit = weights.reach(design[:, None] * own[..., None] - design * other[..., None])

    reach = weights.reach(design)
    return _Neuron(
        one=one,
        r=Interval(r),
        s=Interval(s),
        signed=concatenate([r, s, one]),
        pairs=n,
        xi=slice(0, 0),
        balls=identity[:0],
        trace=Interval(1 - one[0]) / _energy(weights, _with_further_rows(weights, design)),
        ranges=np.concatenate([[1], reach, reach]),
        steps=_Steps(own, other, limit),
    )


def _with_further_rows(weights: WeightSet, design: Interval) -> Interval:
    """The rows A_j, and for the ℓ¹ ball a unit vector for each weight."""
    if weights.kind != "l1":
        return design
    return concatenate([design, np.eye(weights.d, weights.d + 1)])


def _balls(weights: WeightSet) -> Array:
    """Groups of ξ's entries whose squares add up to at most 1 on Θ, as rows of ones and zeros."""
    identity = np.eye(weights.d + 1)
    if weights.kind == "joint":
        return np.ones((1, weights.d + 1))
    if weights.kind == "linf":
        return identity
    bias = identity[-1]
    return np.array([1 - bias, bias])


def _energy(weights: WeightSet, rows: Interval) -> Array:
    """At least ‖r‖² + ‖s‖² = ‖u‖², in every layer (Lemma 13.4).

    In the first, ‖A·ξ‖² ≤ Σ_k ξ_k²·(the sum of the sizes in row k of AᵀA). Within each ball that is
    at most the largest such sum. Neither σ nor a mixture makes a vector longer.
    """
    row_sums = (rows.T @ rows).norm(1)
    largest_in_each_ball = (_balls(weights) * row_sums).max(axis=1)
    return Interval(largest_in_each_ball).sum().high
