"""Taylor models of p·σ_s(Xθ) over boxes in (θ, r), where r = 1/s.

r·σ(t/r) is homogeneous in (t, r). So with z = t/r at a box's centre and m = δt − z·δr, it equals
its linear part plus σ″(z)·m²/2r plus at most max|σ‴|·|m|³/6r². The quadratic terms are summed
before they are bounded, which keeps the cancellation between the entries of p.
"""

from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.model.landscape import Landscape

_INPUT_ROUNDING = 4 * EPSILON  # of an input at a box's centre; the inputs lie in [−1, 1]
_LEAST_R = 1e-60  # stands in for r = 0: every σ has reached its limit, and s³ is still finite

# These two only choose the coordinate to split, so no bound rests on them.
_CROSSED_SHARE = 1 / 4  # a mixed term is halved by Taylor's formula, and shared by two coordinates
_NEAR_KINK = 2.0  # in units of the box's reach: the kink crosses this box or the next


@dataclass(frozen=True)
class Model:
    """For each box and each u in [−1, 1]^(n+1), sign·F(centre + u·half_width) is at most

    sign·(value + slope·u) + Σ_j bend[sign]_j·u_j²/2 + error[sign].
    """

    value: Array
    slope: Array
    bend: Array  # (2, boxes, n + 1), for the signs +1 and −1
    error: Array  # (2, boxes)
    error_shares: Array  # how much of the looseness each coordinate causes
    hinge: "Hinge | None" = None


@dataclass(frozen=True)
class Hinge:
    """Each box's worst-modelled term p_i·σ_s(t), apart from the rest."""

    rest: Model
    dual: Array  # p_i
    t: Array  # at the centre
    rise: Array
    r: tuple[Array, Array] | None  # centre and half-width; None if the term is σ_0(t)
    kink_error: Array  # how far the term can be from p_i·σ_0(t)


SIGNS = np.array([1.0, -1.0])


def finite_model(landscape: Landscape, dual: Array, low: Array, high: Array) -> Model:
    """For boxes with r < ∞. They may touch r = 0."""
    sigma, features, size = landscape.sigma, landscape.features, np.abs(dual)
    assert sigma.envelope is not None
    centre, half = (low + high) / 2, (high - low) / 2
    r, least, most = centre[:, -1:], low[:, -1:], high[:, -1:]
    sharpest = 1 / np.maximum(least, _LEAST_R)
    t = centre[:, :-1] @ features.T
    reach = half[:, :-1] @ np.abs(features).T + _INPUT_ROUNDING
    z = t / r
    bottom, top = t - reach, t + reach
    spread, third = sigma.envelope(
        np.minimum(bottom * sharpest, bottom / most), np.maximum(top * sharpest, top / most)
    )
    value, first, second = sigma.jet(z)
    size_z = np.abs(z)
    m = reach + size_z * half[:, -1:]
    # Each point's remainder, per unit of |m|: past the quadratic term, or past the linear one.
    travel = m * sharpest
    cubic = third * travel * travel / 6
    jump, bend_jump = (abs(b - a) for a, b in (sigma.at_zero, sigma.curvature_at_zero))
    if jump or bend_jump:
        cubic += ((bottom <= 0) & (top >= 0)) * (jump + bend_jump * travel / 2)
    is_quadratic = (cubic < spread) & (least > 0)
    rate = np.where(is_quadratic, cubic, spread) * size

    weights = second * is_quadratic * dual
    hessian = np.empty((len(r), half.shape[1], half.shape[1]))
    hessian[:, :-1, :-1] = landscape.gram(weights)
    weights *= z
    hessian[:, :-1, -1] = hessian[:, -1, :-1] = -weights @ features
    hessian[:, -1, -1] = np.einsum("ki,ki->k", weights, z)
    hessian *= half[:, :, None] * half[:, None, :]
    diagonal = np.einsum("kii->ki", hessian)
    crossed = np.abs(hessian).sum(axis=2) - np.abs(diagonal)
    bend = SIGNS[:, None, None] * diagonal + crossed
    bend = np.maximum(bend * sharpest, bend / most)

    slope = np.column_stack([(first * dual) @ features, (value - z * first) @ dual]) * half
    # Lowering r does nothing for a point whose kink crosses a box that touches r = 0.
    size_z[(least == 0) & (np.abs(t) < _NEAR_KINK * reach)] = 0.0
    shares = np.column_stack([rate @ np.abs(features), np.einsum("ki,ki->k", rate, size_z)]) * half
    error = np.einsum("ki,ki->k", rate, m)
    shares += _CROSSED_SHARE * crossed / r
    model = Model(r[:, 0] * (value @ dual), slope, bend, np.stack([error] * 2), shares)
    if landscape.unit.d == 1 or not (jump or sigma.line_below):
        return model  # for d = 1 every ridge runs along an axis

    rows = (rate * m).argmax(axis=1)
    at, entry, rise = (np.arange(len(r)), rows), dual[rows], _rise(landscape, rows, half[:, :-1])
    own_slope = first[at][:, None] * rise
    own_slope[:, -1] = (value[at] - z[at] * first[at]) * half[:, -1]
    # Its quadratic term stays in `bend`, so it is paid for here.
    rate[at] = np.abs(entry * second[at]) * is_quadratic[at] * travel[at] / 2
    rest = replace(
        model,
        value=model.value - entry * r[:, 0] * value[at],
        slope=slope - entry[:, None] * own_slope,
        error=np.stack([np.einsum("ki,ki->k", rate, m)] * 2),
    )
    farthest = np.abs(t[at]) + reach[at]
    z_most = farthest * sharpest[:, 0]
    curvature = (
        max(map(abs, sigma.curvature_at_zero)) + sigma.envelope(-z_most, z_most)[1] * z_most / 3
    )
    kink_error = np.where(
        least[:, 0] > 0, np.abs(entry) * curvature * z_most * farthest / 2, np.inf
    )
    return replace(model, hinge=Hinge(rest, entry, t[at], rise, (r[:, 0], half[:, -1]), kink_error))


def soft_model(landscape: Landscape, dual: Array, low: Array, high: Array) -> Model:
    """For boxes that reach r = ∞, where σ_s(t) = σ_0(t) + s·σ″(±0)·t²/2 + O(s²·|t|³)."""
    sigma, features, size = landscape.sigma, landscape.features, np.abs(dual)
    assert sigma.envelope is not None
    centre, half = (low + high)[:, :-1] / 2, (high - low)[:, :-1] / 2
    s = 1 / low[:, -1]
    t = centre @ features.T
    reach = half @ np.abs(features).T + _INPUT_ROUNDING
    first, second = (
        np.where(t > 0, b, a) * dual for a, b in (sigma.at_zero, sigma.curvature_at_zero)
    )
    farthest = np.abs(t) + reach
    third = sigma.envelope(-farthest * s[:, None], farthest * s[:, None])[1]
    cubic = s * s * ((third * farthest**3) @ size) / 6
    kinks = abs(sigma.at_zero[1] - sigma.at_zero[0]) * (np.abs(t) <= reach) * size
    curved = max(map(abs, sigma.curvature_at_zero)) * reach * size / 2
    square = np.einsum("ki,ki->k", second, t * t) / 2
    square_shares = np.abs((second * t) @ features) * half + (curved @ np.abs(features)) * half
    square_error = square_shares.sum(axis=1) + _INPUT_ROUNDING * curved.sum(axis=1)
    smooth_error = cubic + s * np.maximum(SIGNS[:, None] * square + square_error, 0.0)
    kink_errors = kinks * reach
    shares = s[:, None] * square_shares + (kinks @ np.abs(features)) * half
    slope = np.pad((first @ features) * half, ((0, 0), (0, 1)))
    error_shares = np.column_stack([shares, cubic + s * np.abs(square)])
    model = Model(
        np.einsum("ki,ki->k", first, t),
        slope,
        np.zeros((2, *slope.shape)),
        smooth_error + kink_errors.sum(axis=1),
        error_shares,
    )
    if landscape.unit.d == 1 or not kinks.any():
        return model

    rows = kink_errors.argmax(axis=1)
    at, rise = (np.arange(len(s)), rows), _rise(landscape, rows, half)
    kink_errors[at] = 0.0
    rest = replace(
        model,
        value=model.value - first[at] * t[at],
        slope=slope - first[at][:, None] * rise,
        error=smooth_error + kink_errors.sum(axis=1),
    )
    return replace(model, hinge=Hinge(rest, dual[rows], t[at], rise, None, np.zeros(len(s))))


def _rise(landscape: Landscape, rows: Indices, half: Array) -> Array:
    """How the input at each box's chosen row changes along the half-widths in ξ; 0 along r."""
    return np.column_stack([landscape.features[rows] * half, np.zeros(len(rows))])
