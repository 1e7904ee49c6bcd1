"""Ascent of first-layer neurons whose activation is piecewise linear."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave import over_weights as concave
from varspace.model.formulas import Slopes
from varspace.model.neurons import distinct_rows
from varspace.model.weights import ParameterSet

_ENTRIES_AT_ONCE = 60_000  # keeps a batch in the cache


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
        theta = _gradient_steps(parameters, design, linear, bends, theta, clock)
    # Fixing which convex terms are active leaves a concave problem.
    gains = linear + (np.maximum(bends, 0.0) * (theta @ design.T > 0)) @ design
    distinct = distinct_rows(gains)[0]
    gains, bends, theta = gains[distinct], bends[distinct], theta[distinct]
    theta = _concave_step(parameters, design, gains, bends, theta, accuracy, floor, clock)
    return parameters.to_boundary(theta)[0]


def _gradient_steps(
    parameters: ParameterSet, design: Array, linear: Array, bends: Array, theta: Array, clock: Clock
) -> Array:
    best, highest, extent = theta.copy(), np.full(len(theta), -np.inf), parameters.extent
    for length in np.geomspace(0.1, 0.002, 4 + 2 * min(parameters.d, 8)):
        clock.check()
        gradient = linear + (bends * (theta @ design.T > 0)) @ design
        value = np.einsum("ki,ki->k", gradient, theta)
        better = value > highest
        best[better], highest[better] = theta[better], value[better]
        gradient *= extent
        gradient /= np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-300
        theta = parameters.to_boundary(parameters.project(theta + length * extent * gradient))[0]
    return best


def _concave_step(
    parameters: ParameterSet,
    design: Array,
    gains: Array,
    bends: Array,
    starts: Array,
    accuracy: float,
    floor: float,
    clock: Clock,
) -> Array:
    # Starts for p and for −p have their concave terms at different points: batch them apart.
    telling = bends[:, np.abs(bends[0]).argmax()] > 0
    sides = [np.flatnonzero(telling), np.flatnonzero(~telling)]
    theta, size = np.empty_like(gains), max(1, 2 * _ENTRIES_AT_ONCE // len(design))
    for side in sides if bends.size > 5000 else [np.arange(len(gains))]:
        for start in range(0, len(side), size):
            clock.check()
            batch = side[start : start + size]
            used = (bends[batch] < 0).any(axis=0)
            penalties = np.maximum(-bends[batch][:, used], 0.0)
            theta[batch] = concave.maximise(
                parameters, design[used], gains[batch], penalties,
                accuracy=accuracy, ignore_below=floor, starts=starts[batch],
            )[0]  # fmt: skip
    return theta
