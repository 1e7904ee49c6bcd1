"""From a box's Taylor model to a bound on ±p·a − goal·gauge over the box."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.limits import MAX_MAGNITUDE
from varspace.common.tolerances import EPSILON, TINY
from varspace.model.formulas import Formulas
from varspace.model.landscape import Landscape
from varspace.provers.taylor import SIGNS, Model

Tangent = tuple[Array, Array]
"""An affine function on each box: its value at the centre, and its rise along each half-width."""

_SHORTEST_SQUARE = TINY * MAX_MAGNITUDE  # a divisor that the largest magnitudes do not overflow
_OFFSET_ROUNDING = 8 * EPSILON  # of `line_below`: a few elementary functions, each good to an ulp


def bound_excess(model: Model, landscape: Landscape, low: Array, high: Array, goal: float) -> Array:
    """The boxes lie on the surface of the cube around W×B."""
    tangents = _gauge_tangents(landscape, low, high, goal)
    bounds = _bounds(model, tangents)
    if model.hinge is not None:
        leading = np.where(
            (tangents[0][0] >= tangents[-1][0])[:, None], tangents[0][1], tangents[-1][1]
        )
        for other, applies in _hinged(model, landscape.sigma, leading):
            bounds = np.where(applies, np.fmin(bounds, _bounds(other, tangents)), bounds)
    return bounds.max(axis=0)


def _gauge_tangents(landscape: Landscape, low: Array, high: Array, goal: float) -> list[Tangent]:
    """Affine functions below goal·gauge^degree, which is the larger of up to two convex ones."""
    unit, degree = landscape.unit, landscape.sigma.power
    if unit.is_box:
        return [(np.full(len(low), goal), np.zeros_like(low))]
    centre, half = (low + high)[:, :-1] / 2, (high - low)[:, :-1] / 2
    tangents = []
    for gauge, normal in zip(unit.gauges(centre), unit.normals(centre), strict=True):
        tilt = np.zeros_like(low)
        tilt[:, :-1] = goal * degree * gauge[:, None] ** (degree - 1) * normal * half
        tangents.append((goal * gauge**degree, tilt))
    return tangents


def _bounds(model: Model, tangents: list[Tangent]) -> Array:
    """One row per sign."""
    value, slope = SIGNS[:, None] * model.value + model.error, SIGNS[:, None, None] * model.slope
    if len(tangents) == 2:
        # Any mix of the two is below the gauge too; along their crease, cancel the slope.
        (level, tilt), (other_level, other_tilt) = tangents
        apart = tilt - other_tilt
        mix = np.clip(_share(slope - other_tilt, apart), 0.0, 1.0)
        mixed = other_level + mix * (level - other_level), other_tilt + mix[:, :, None] * apart
        tangents = [*tangents, mixed]
    return np.min(
        [value - level + _parabolas(slope - tilt, model.bend) for level, tilt in tangents], axis=0
    )


def _share(vectors: Array, directions: Array) -> Array:
    """The multiple of each direction that comes closest to each vector."""
    return (vectors * directions).sum(axis=-1) / (
        (directions * directions).sum(axis=-1) + _SHORTEST_SQUARE
    )


def _parabolas(slope: Array, bend: Array) -> Array:
    """Σ_j max of slope_j·u + bend_j·u²/2 over |u| ≤ 1."""
    slope = np.abs(slope)
    peak = np.minimum(slope, np.abs(bend)) / np.maximum(np.abs(bend), TINY)
    peak[bend > -TINY] = 1.0
    return np.einsum("...j,...j->...", peak, slope + bend * peak / 2)


def _hinged(model: Model, sigma: Formulas, tilt: Array) -> Iterator[tuple[Model, Mask]]:
    """Models in which the sharpest term, where it is concave, gives way to a line above it.

    Any such line is valid. The one that cancels the box's slope follows a ridge of any direction
    to second order, where the Taylor model needs boxes as small as the tolerance.
    """
    hinge = model.hinge
    assert hinge is not None
    left, right = sigma.at_zero
    # Each option: the sign of the term's curvature, and whether it rests on the jump in σ′ at 0.
    options = [(np.sign(right - left), True)] if left != right else []
    options += [(1.0, False)] if sigma.line_below is not None and hinge.r is not None else []
    for curvature, at_kink in options:
        sign = -curvature * np.sign(hinge.dual)
        wanted = _share(sign[:, None] * tilt - hinge.rest.slope, hinge.dual[:, None] * hinge.rise)
        if at_kink:
            alpha = np.clip(wanted, min(left, right), max(left, right))
            rest = replace(hinge.rest, error=hinge.rest.error + hinge.kink_error)
            value, slope = alpha * hinge.t, alpha[:, None] * hinge.rise
        else:
            assert sigma.line_below is not None
            assert hinge.r is not None
            (alpha, offset), rest = sigma.line_below(wanted), hinge.rest
            offset -= _OFFSET_ROUNDING * (1 + np.abs(offset))  # its rounding is multiplied by r
            value, slope = alpha * hinge.t + offset * hinge.r[0], alpha[:, None] * hinge.rise
            slope[:, -1] = offset * hinge.r[1]
        value, slope = rest.value + hinge.dual * value, rest.slope + hinge.dual[:, None] * slope
        yield replace(rest, value=value, slope=slope), SIGNS[:, None] == sign
