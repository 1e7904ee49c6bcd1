"""Projected gradient steps of kinked neurons, in unit coordinates. They only search."""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels import sets
from varspace.kernels.compiler import kernel

Array = NDArray[np.float64]
Single = NDArray[np.float32]


@kernel
def on_boundary(
    columns: Array, geometry: Array, linear: Array, bends: Array, lengths: Array, points: Array
) -> None:
    """Row k of `points` takes steps of these lengths up linear[k]·ξ + Σ_j bends[k, j]·ReLU(x_j·ξ),
    and becomes the best point visited before the last step. The x_j are the `columns`."""
    size, n = columns.shape
    xi, gradient, inputs, before = np.empty(size), np.empty(size), np.empty(n), np.empty(n)
    for row in range(len(points)):
        highest = -np.inf
        for k in range(size):
            xi[k], gradient[k] = points[row, k], linear[row, k]
        for j in range(n):
            inputs[j] = 0.0
        for length in lengths:
            for j in range(n):
                before[j], inputs[j] = inputs[j], 0.0
            for k in range(size):
                component = xi[k]
                for j in range(n):
                    inputs[j] += component * columns[k, j]
            for j in range(n):
                if (inputs[j] > 0) != (before[j] > 0):  # few terms change sides in one step
                    weight = bends[row, j] if inputs[j] > 0 else -bends[row, j]
                    for k in range(size):
                        gradient[k] += weight * columns[k, j]
            value = square = 0.0
            for k in range(size):
                value, square = value + gradient[k] * xi[k], square + gradient[k] * gradient[k]
            if value > highest:
                highest = value
                for k in range(size):
                    points[row, k] = xi[k]
            if not square > 0:
                break
            for k in range(size):
                xi[k] += length / math.sqrt(square) * gradient[k]
            sets.project(xi, geometry)
            sets.to_boundary(xi, geometry)


@kernel
def with_momentum(
    geometry: Array,
    gradients: Single,
    signs: Single,
    length: float,
    momentum: float,
    points: Single,
    velocities: Single,
) -> None:
    """Each row of `points` takes one step of this length along its sign times its gradient."""
    xi = np.empty(points.shape[1])
    for row in range(len(points)):
        square = 0.0
        for k in range(len(xi)):
            xi[k] = gradients[row, k]
            square += xi[k] * xi[k]
        factor = signs[row] * length / math.sqrt(square) if square > 0 else 0.0
        for k in range(len(xi)):
            xi[k] = points[row, k] + momentum * velocities[row, k] + factor * xi[k]
        sets.project(xi, geometry)
        for k in range(len(xi)):
            velocities[row, k], points[row, k] = xi[k] - points[row, k], xi[k]


@kernel
def clip(values: Single, limit: float) -> None:
    """To [−limit, limit], in place."""
    high = np.float32(limit)
    for j in range(len(values)):
        value = values[j] if values[j] < high else high
        values[j] = value if value > -high else -high
