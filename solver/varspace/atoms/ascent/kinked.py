"""Ascent of first-layer neurons whose activation is piecewise linear."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave import over_weights as concave
from varspace.kernels.slices import plain, steps_per_call
from varspace.model.formulas import Slopes
from varspace.model.neurons import distinct_rows
from varspace.model.weights import ParameterSet

# Gradient steps, in unit coordinates: from across many cells of the arrangement to within one.
_LONGEST_STEP, _SHORTEST_STEP = 0.1, 0.002
# More inputs make longer zigzags, up to where further steps cost more than the concave step saves.
_STEPS_BESIDES, _STEPS_PER_INPUT, _MOST_STEPS = 4, 2, 20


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
    theta = concave.maximise(
        parameters, design, gains[distinct], np.maximum(-bends[distinct], 0.0),
        accuracy=accuracy, ignore_below=floor, starts=theta[distinct], clock=clock,
    )[0]  # fmt: skip
    return parameters.to_boundary(theta)[0]


def gradient_steps(
    parameters: ParameterSet, design: Array, linear: Array, bends: Array, theta: Array, clock: Clock
) -> Array:
    """For each row, the best point on a short path up linear·θ + Σ_j bends_j·ReLU(x_j·θ)."""
    from varspace.kernels.gradient_steps import on_boundary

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
