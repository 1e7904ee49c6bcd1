"""Upper bounds on ±p·σ_s(Xθ) − H·gauge(θ) over boxes in (θ, r), where r = 1/s.

r·σ(t/r) is homogeneous in (t, r). So with z = t/r at a box's centre and m = δt − z·δr, it equals
its linear part plus σ″(z)·m²/2r plus at most max|σ‴|·|m|³/6r². The quadratic terms are summed
before they are bounded, which keeps the cancellation between the entries of p.
"""

from dataclasses import dataclass

import numpy as np

from varspace.checks import EPSILON, Array
from varspace.model.weights import ParameterSet
from varspace.search.landscape import Landscape


@dataclass(frozen=True)
class Model:
    """For each box and each u in [−1, 1]^(n+1), sign·F(centre + u·half_width) is at most

    sign·(value + slope·u) + Σ_j bend[sign]_j·u_j²/2 + error[sign].
    """

    value: Array
    slope: Array
    bend: Array  # (2, boxes, n + 1), for the signs +1 and −1
    error: Array  # (2, boxes)
    blame: Array  # how much of the looseness each coordinate causes


_SIGNS = np.array([1.0, -1.0])


def finite_model(landscape: Landscape, dual: Array, low: Array, high: Array) -> Model:
    """For boxes with r < ∞. They may touch r = 0."""
    sigma, features, size = landscape.sigma, landscape.features, np.abs(dual)
    assert sigma.envelope is not None
    centre, half = (low + high) / 2, (high - low) / 2
    r, least, most = centre[:, -1:], low[:, -1:], high[:, -1:]
    sharpest = 1 / np.maximum(least, 1e-60)
    t = centre[:, :-1] @ features.T
    reach = half[:, :-1] @ np.abs(features).T + 4 * EPSILON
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
    bend = _SIGNS[:, None, None] * diagonal + crossed
    bend = np.maximum(bend * sharpest, bend / most)

    slope = np.column_stack([(first * dual) @ features, (value - z * first) @ dual]) * half
    # Lowering r does nothing for a point whose kink crosses a box that touches r = 0.
    size_z[(least == 0) & (np.abs(t) < 2 * reach)] = 0.0
    shares = np.column_stack([rate @ np.abs(features), np.einsum("ki,ki->k", rate, size_z)]) * half
    error = np.einsum("ki,ki->k", rate, m)
    return Model(
        r[:, 0] * (value @ dual), slope, bend, np.stack([error] * 2), shares + crossed / r / 4
    )


def soft_model(landscape: Landscape, dual: Array, low: Array, high: Array) -> Model:
    """For boxes that reach r = ∞, where σ_s(t) = σ_0(t) + s·σ″(±0)·t²/2 + O(s²·|t|³)."""
    sigma, features, size = landscape.sigma, landscape.features, np.abs(dual)
    assert sigma.envelope is not None
    centre, half = (low + high)[:, :-1] / 2, (high - low)[:, :-1] / 2
    s = 1 / low[:, -1]
    t = centre @ features.T
    reach = half @ np.abs(features).T + 4 * EPSILON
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
    square_error = square_shares.sum(axis=1) + 4 * EPSILON * curved.sum(axis=1)
    error = s * np.maximum(_SIGNS[:, None] * square + square_error, 0.0)
    error += cubic + np.einsum("ki,ki->k", kinks, reach)
    shares = s[:, None] * square_shares + (kinks @ np.abs(features)) * half
    slope = np.pad((first @ features) * half, ((0, 0), (0, 1)))
    blame = np.column_stack([shares, cubic + s * np.abs(square)])
    return Model(np.einsum("ki,ki->k", first, t), slope, np.zeros((2, *slope.shape)), error, blame)


def excess(
    model: Model, unit: ParameterSet, degree: int, low: Array, high: Array, goal: float
) -> Array:
    """A bound on |F| − goal·gauge^degree over each box on the surface of the enclosing cube."""
    value, slope = _SIGNS[:, None] * model.value + model.error, _SIGNS[:, None, None] * model.slope
    if unit.is_box:
        return (value - goal + _parabolas(slope, model.bend)).max(axis=0)
    centre, half = (low + high)[:, :-1] / 2, (high - low)[:, :-1] / 2
    # The gauge is the larger of two convex functions, so it lies above any mix of their tangents.
    levels, tilts = [], []
    for gauge, normal in zip(unit.gauges(centre), unit.normals(centre), strict=True):
        levels.append(goal * gauge**degree)
        tilt = goal * degree * gauge[:, None] ** (degree - 1) * normal * half
        tilts.append(np.pad(tilt, ((0, 0), (0, 1))))
    apart = tilts[0] - tilts[1]
    cancelling = ((slope - tilts[1]) * apart).sum(axis=2) / ((apart * apart).sum(axis=1) + 1e-300)
    mixes = [np.ones_like(value)]
    if unit.kind != "joint":
        mixes += [0 * mixes[0], np.clip(cancelling, 0.0, 1.0)]
    bounds = [
        value - levels[1] - mix * (levels[0] - levels[1])
        + _parabolas(slope - tilts[1] - mix[:, :, None] * apart, model.bend)
        for mix in mixes
    ]  # fmt: skip
    return np.min(bounds, axis=0).max(axis=0)


def _parabolas(slope: Array, bend: Array) -> Array:
    """Σ_j max of slope_j·u + bend_j·u²/2 over |u| ≤ 1."""
    slope = np.abs(slope)
    peak = np.where(slope < -bend, slope / np.maximum(-bend, 1e-300), 1.0)
    return (peak * (slope + bend * peak / 2)).sum(axis=-1)
