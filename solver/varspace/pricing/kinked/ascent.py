"""Ascent of first-layer neurons whose activation is piecewise linear."""

from dataclasses import replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave import over_weights as concave
from varspace.kernels.slices import plain, steps_per_call
from varspace.model.activations.formulas import Slopes
from varspace.model.network.neurons import distinct_rows
from varspace.model.weights import ParameterSet
from varspace.model.weights.base import TOUCHING

# Gradient steps, in unit coordinates: from across many cells of the arrangement to within one.
_LONGEST_STEP, _SHORTEST_STEP = 0.1, 0.002
# More inputs make longer zigzags, up to where further steps cost more than the concave step saves.
_STEPS_BESIDES, _STEPS_PER_INPUT, _MOST_STEPS = 4, 2, 20
_TANGENT_STEPS = 4  # on the sphere's rim; each squares the distance to a vertex
_STARTS_AT_ONCE = 64  # there, since each adds two points that all must carry


def ascend(
    slopes: Slopes,
    parameters: ParameterSet,
    design: Array,
    duals: Array,
    theta: Array,
    accuracy: float,
    floor: float,
    clock: Clock,
    are_close: bool = False,
) -> Array:
    """Gradient steps, which are cheap but stall on kinks, unless the starts `are_close` to their
    summits already; then the exact concave step, given up where it cannot rise above `floor`."""
    left, right = slopes
    linear, bends = left * duals @ design, (right - left) * duals
    if left == right:
        return parameters.maximiser(linear)
    if not are_close:
        theta = gradient_steps(parameters, design, linear, bends, theta, clock)
    # Fixing which convex terms are active leaves a concave problem.
    gains = linear + (np.maximum(bends, 0.0) * (theta @ design.T > 0)) @ design
    distinct = distinct_rows(gains)[0]
    gains, penalties, starts = gains[distinct], np.maximum(-bends[distinct], 0.0), theta[distinct]
    theta, bounds = concave.maximise(
        parameters.hull, design, gains, penalties,
        accuracy=accuracy, ignore_below=floor, starts=starts, clock=clock,
    )  # fmt: skip
    if parameters.is_hollow:
        short = np.flatnonzero((parameters.gauges(theta)[0] < 1 - TOUCHING) & (bounds > floor))
        for rows in np.split(short, range(_STARTS_AT_ONCE, len(short), _STARTS_AT_ONCE)):
            theta[rows] = _on_sphere(
                parameters, design, gains[rows], penalties[rows], starts[rows], accuracy, clock
            )
    return parameters.to_boundary(theta)[0]


def _on_sphere(
    sphere: ParameterSet, design: Array, gains: Array, penalties: Array, theta: Array,
    accuracy: float, clock: Clock,
) -> Array:  # fmt: skip
    """Concave steps near θ, for programmes whose best w in the ball is short.

    The cone low·‖w‖ ≤ b ≤ high·‖w‖ gives way to its tangent planes at θ. Each is one more concave
    kink, with a penalty steeper than the programme's slope in b.
    """
    wide = replace(sphere.hull, low=min(sphere.low, 0.0), high=max(sphere.high, 0.0))
    walls = np.diag(2 * (np.abs(gains[:, -1]) + penalties.sum(axis=1)))
    best, highest, upwards = theta.copy(), np.full(len(theta), -np.inf), np.eye(sphere.d + 1)[-1]
    for step in range(_TANGENT_STEPS + 1):
        if step:
            length = sphere.normals(theta)[0]
            planes = [design, sphere.low * length - upwards, upwards - sphere.high * length]
            theta = concave.maximise(
                wide, np.vstack(planes), gains, np.hstack([penalties, walls, walls]),
                accuracy=accuracy, starts=theta, clock=clock,
            )[0]  # fmt: skip
        theta = sphere.project(theta)
        values = (gains * theta).sum(axis=1) - (penalties * (theta @ design.T).clip(0)).sum(axis=1)
        best[values > highest], highest = theta[values > highest], np.maximum(values, highest)
    return best


def gradient_steps(
    parameters: ParameterSet, design: Array, linear: Array, bends: Array, theta: Array, clock: Clock
) -> Array:
    """For each row, the best point on a short path up linear·θ + Σ_j bends_j·ReLU(x_j·θ)."""
    from varspace.pricing.kinked.kernels import on_boundary

    extent, geometry = parameters.extent, parameters.geometry
    count = min(_STEPS_BESIDES + _STEPS_PER_INPUT * parameters.d, _MOST_STEPS)
    lengths = np.geomspace(_LONGEST_STEP, _SHORTEST_STEP, count)
    columns, linear, bends, xi = map(
        plain, ((design * extent).T, linear * extent, bends, theta / extent)
    )
    size = steps_per_call(count * columns.size)
    for start in range(0, len(xi), size):
        clock.check()
        batch = slice(start, start + size)
        on_boundary(columns, geometry, linear[batch], bends[batch], lengths, xi[batch])
    return xi * extent
