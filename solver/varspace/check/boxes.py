"""Any σ at depth 2, by a tree of boxes in (ξ, r), where r = 1/s.

F(ξ, r) = Σ c_i·r·σ(t_i/r), with c = ±p, is homogeneous. So it is enough to bound it where rays
leave a box around W×B. There ξ is γ ≥ 1 times a point of W×B, and F ≤ goal·γ^m + excess is to be
shown. On a leaf, each term is at most c times

    slope·t + offset·r + kink·ReLU(t) + bend·(t − z·r)²/2r.

Once their concave parts give way to tangents, the sum is convex in each coordinate, and the leaf's
corners decide.
"""

import math

import numpy as np

from varspace.check.activations import Activation
from varspace.check.arithmetic import Array, Interval, ball, bits, enclosed, joined, where
from varspace.check.problem import Problem
from varspace.check.table import table_of
from varspace.check.witness import Witness, require

_PARABOLA, _KINK = 0, 2  # and 1 for a line
_MOST_INPUTS = 6
Range = tuple[Array, Array]


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights, n, d = problem.sigma, problem.weights, len(rows), problem.weights.d
    require(problem.depth == 2 and d <= _MOST_INPUTS, "boxes do not apply")
    size, goal = witness.floats("size"), witness.floats("goal")
    require(size > 0 and goal >= 0, "its size or its goal is negative")
    features = witness.floats("features", n, d + 1)
    whole = np.column_stack([weights.corners, (0, math.inf) if sigma.gap else (1, 1)])
    is_needed = features[:, :d].any(axis=0) | weights.is_sphere  # or else that weight can be 0
    whole[:, :d] *= np.maximum(witness.floats("stretches", d), is_needed)
    ends = [(axis, whole[k, axis]) for axis, k in np.argwhere(whole.T[:-1] * [-1, 1] > 0)]
    require(ends, "its box is a point")
    faces = [np.where(np.arange(d + 2) == axis, end, whole) for axis, end in ends]
    low, high, side = witness.leaves(*np.swapaxes(faces, 0, 1))
    relaxations = witness.array("relaxations", "u", len(low), n, 3)
    listed = witness.indices("kinks", range(len(low) * n), None)
    require((np.diff(listed) > 0).all(), "its kinks are out of order")
    alphas = np.clip(witness.floats("alphas", len(listed)), 0, 1)
    pivots = witness.indices("pivots", range(-1, d + 2), len(low), d + 1)
    tangents, normals = (witness.floats(name, len(low), d + 1) for name in ("tangents", "normals"))
    gauges = abs(witness.floats("gauges", len(low)))
    # The tree is for rows near the a_i/size, after reflections that leave a round W as it is.
    true, design, m, excess = problem.design[rows] / size, Interval(features), sigma.power, 0.0
    for v in np.pad(mirrors := witness.floats("reflections", None, d), ((0, 0), (0, 1))):
        require(weights.kind in ("l2", "joint") and len(mirrors) <= d, "reflections change W")
        true -= (true @ v)[:, None] * enclosed(2 * ball(v) / (ball(v) @ ball(v)))
    apart, factors = Interval(weights.reach(true - design)), Interval(size) ** m * dual
    moved = abs(factors) @ ((apart + weights.reach(design)) ** (m - 1) * apart) * m
    # On a leaf (ξ, r) = middle + radius·u. Affine functions are written as linear forms in (u, 1).
    corners = 2.0 * bits(np.arange(2 ** (d + 2), 2 ** (d + 3)), d + 3) - 1
    for leaf in witness.pieces(len(low), n * 2**d):
        r = low[leaf, -1:], high[leaf, -1:]
        box = Interval.between(low[leaf], np.where(high[leaf] < np.inf, high[leaf], low[leaf]))
        axes = np.dstack([box.radius[..., None] * np.eye(d + 2), box.middle])  # of ξ and r
        t, c = box[:, :-1] @ design.T, factors * side[leaf, None]
        signs, alpha = side[leaf, None] * np.sign(dual), 1.0 * (t.middle > 0)
        own = slice(*np.searchsorted(listed, [leaf.start * n, leaf.stop * n]))
        alpha.flat[listed[own] - leaf.start * n] = alphas[own]
        slope, offset, kink, bend, z = _terms(sigma, signs, t, r, relaxations[leaf], alpha)

        # γ^m lies above its tangent at any g ≥ 0, and n·ξ ≤ support(n)·γ for any n. So γ is at
        # least n·ξ/support(n). On the sphere γ = ‖ξ_w‖ is at least n·ξ − (support(n) − 1)·‖ξ_w‖.
        normal, g = Interval(normals[leaf]), Interval(gauges[leaf, None])
        support, rate = np.maximum(weights.support(normal), 1)[:, None], g ** (m - 1) * m * goal
        normal = rate * (normal if weights.is_sphere else normal / support)
        kinks = (c * kink).high  # a negative multiple of ReLU(t) is at most that of α·t
        linear = (c * slope + Interval(np.minimum(kinks, 0)) * alpha) @ design - normal
        linear = joined([linear, (c * offset).sum()[:, None]], 1)[:, None] @ axes
        inputs = design @ axes[:, :-1]
        bound = linear[:, 0] @ corners.T + g**m * (m - 1) * goal
        if weights.is_sphere:
            bound += rate * (Interval(support) - 1) * (Interval(axes[:, :d]) @ corners.T).T.norm(2)
        bound += (np.maximum(kinks, 0)[:, None] @ (inputs @ corners.T).relu())[:, 0]
        moves = inputs - Interval(z[..., None]) * axes[:, -1:]
        form = moves.T @ (moves * (c * bend)[..., None])
        bound += _squares(form, pivots[leaf], tangents[leaf], axes[:, -1], r, corners)
        if sigma.gap:
            bound += where(r[1] == np.inf, _softening(sigma, c, design, box, r[0])[:, None], 0)
        excess = max(excess, bound.high.max())
    return float((moved * sigma.lipschitz + goal + excess).high)


def _terms(
    sigma: Activation, signs: Array, t: Interval, r: Range, relaxations: Array, alpha: Array
) -> tuple[Interval, Interval, Interval, Array, Array]:
    """The slope, offset, kink, bend and z of each term, for these ranges of t and r."""
    at_zero = enclosed(np.array(sigma.at_zero))
    jump, bend_jump = (at_zero[k, 1] - at_zero[k, 0] for k in range(2))
    z_low = np.nextafter(np.fmin(t.low / r[0], t.low / r[1]), -np.inf)
    z_high = np.nextafter(np.fmax(t.high / r[0], t.high / r[1]), np.inf)
    z = np.clip(t.middle / ((r[0] + r[1]) / 2), z_low, z_high)
    flat = [at_zero[0, 0], Interval(0), jump]  # σ_0, for a kinked σ or a leaf that reaches r = ∞
    if sigma.gap is None:  # no derivative of a power ever falls
        (value, rate, curve, _), first, last = (_power(sigma.power, v) for v in (z, z_low, z_high))
        least, most, third = first[2].low, last[2].high, last[3]
        is_curved = np.full(z.shape, not sigma.is_kinked)
    else:
        table, (kind, *cells) = table_of(sigma), np.moveaxis(relaxations.astype(int), 2, 0)
        run = table.run(z_low, z_high, *cells)
        value, rate, curve = table.jet(z)
        least, most, third = np.moveaxis(table.bends[run], 2, 0)
        left, right, below, above = np.moveaxis(table.kinks[1 * (kind == _KINK), *run], 2, 0)
        # A concave kink becomes a line, and σ may stay further above that than above the kink.
        is_line, (line, floor) = (kind == _KINK) & (signs < 0), table.floor(alpha)
        offset = np.where(signs > 0, above, np.where(is_line, np.maximum(below, floor.low), below))
        straight = where(is_line, line, left), offset, where(is_line, 0, Interval(right) - left)
        flat = [where(r[1] == np.inf, *pair) for pair in zip(flat, straight, strict=True)]
        is_curved = (kind == _PARABOLA) & (r[0] > 0) & (r[1] < np.inf)
    # Less its kink, σ is its tangent at z plus half a square times a weighted mean of σ″. In that
    # mean, what lies beyond 0 has the weight (end/(end − z))².
    farthest = np.maximum((Interval(z_high) - z).high, (z - Interval(z_low)).high)
    drift = Interval(farthest) * third / 3
    end = Interval(np.maximum(np.where(z > 0, -z_low, z_high), 0))
    beyond = bend_jump * np.fmin(((end / (end + abs(z)).low) ** 2).high, 1) * np.where(z > 0, -1, 1)
    most = np.minimum((curve + drift + beyond.relu()).high, most)
    least = np.maximum((curve - drift - (-beyond).relu()).low, least)
    curved = rate - jump * (z > 0), value - rate * z, jump
    slope, offset, kink = (where(is_curved, *pair) for pair in zip(curved, flat, strict=True))
    bend, z = (np.where(is_curved, part, 0) for part in (np.where(signs > 0, most, least), z))
    return slope, offset, kink, bend, z


def _power(m: int, z: Array) -> list[Interval]:
    """ReLU^m and three derivatives."""
    return [where(z > 0, Interval(z) ** max(m - k, 0) * math.perm(m, k), 0) for k in range(4)]


def _squares(form: Interval, pivots: Array, y: Array, of_r: Array, r: Range, u: Array) -> Interval:
    """At the corners u, a function above uᵀ·form·u/2r that is convex in each coordinate."""
    rest, each, levers = form.middle, np.arange(len(y)), np.zeros((*y.shape, u.shape[1]))
    for k, pivot in enumerate(pivots.T):  # any l would be valid; this one clears a concave pivot
        row = rest[each, pivot] * (pivot >= 0)[:, None]
        root = np.sqrt(np.maximum(-row[each, pivot], 0))
        levers[:, k] = np.nan_to_num(row / abs(row).max(axis=1, keepdims=True)) * root[:, None]
        levers[each, k, pivot] = -root
        rest = rest + levers[:, k, None] * levers[:, k, :, None]
    # −(l·u)²/2r ≤ y·l·u + y²·r/2, and a square's coefficient may be raised.
    linear = (Interval(y[:, None]) @ levers)[:, 0] + (Interval(y) * y).sum()[:, None] * of_r / 2
    i, j = np.indices(rest.shape[1:]).reshape(2, -1)
    form = (form + Interval(levers).T @ levers)[:, i, j]
    value = where(i == j, np.maximum(form.high, 0), form) @ (u[:, i] * u[:, j] / 2).T
    curved = np.maximum((value / r[0]).high, (value / r[1]).high)
    return linear @ u.T + np.where(r[0] > 0, curved, 0)  # where r reaches 0, no term has a bend


def _softening(
    sigma: Activation, c: Interval, design: Interval, box: Interval, r: Array
) -> Interval:
    """From this r to ∞, a bound on Σ c·(σ_s(t) − σ_0(t)). Each term is s·σ″(±0)·t²/2, expanded
    at the middle of the box, and a remainder of at most s²·max |σ‴|·|t|³/6."""
    table, bends = table_of(sigma), enclosed(np.array(sigma.at_zero[1]))
    t, radius = box.middle[:, :-1] @ design.T, box.radius[:, :-1]
    moves, rates = radius @ abs(design).T, c * (t * bends[0] + t.relu() * (bends[1] - bends[0]))
    square = (rates * t).sum() / 2 + (abs(rates @ design) * radius).sum()
    square += (abs(c) * moves**2).sum() * abs(bends).high.max() / 2
    z = ((abs(t) + moves) / r).high
    cubic = (abs(c) * table.bends[table.run(-z, z)][..., 2] * Interval(z) ** 3).sum() / 6
    return square.relu() / r[:, 0] + cubic * r[:, 0]
