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
def _rounded_gradients(
    normals: Single, bends: Single, linear: Single, xi: Single, width: float, inputs: Single,
    gradients: Single,
) -> None:  # fmt: skip
    """With each kink spread over this distance on either side."""
    np.dot(normals, xi, inputs)
    high, flat = np.float32(width), inputs.reshape(-1)
    for j in range(len(flat)):
        value = flat[j] if flat[j] < high else high
        flat[j] = value if value > -high else -high
    np.dot(bends, inputs, gradients)
    for k in range(len(xi)):
        for j in range(xi.shape[1]):
            gradients[k, j] = gradients[k, j] * np.float32(1 / width) + linear[k]


@kernel
def _dots(first: Single, second: Single, size: int, out: Single) -> None:
    """Of their columns, over the first `size` rows."""
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(size):
        for j in range(len(out)):
            out[j] += first[k, j] * second[k, j]


@kernel
def _project_columns(xi: Single, geometry: Array, lengths: Single, one: Array) -> None:
    size, count = int(geometry[1]), xi.shape[1]
    if geometry[0] != 2 or geometry[4] > 0:
        for j in range(count):
            for k in range(len(xi)):
                one[k] = xi[k, j]
            sets.project(one, geometry)
            for k in range(len(xi)):
                xi[k, j] = one[k]
        return
    _dots(xi, xi, size, lengths)
    for j in range(count):
        lengths[j] = np.float32(1) / np.sqrt(max(lengths[j], np.float32(1)))
    for k in range(size):
        for j in range(count):
            xi[k, j] *= lengths[j]
    low, high = np.float32(geometry[2]), np.float32(geometry[3])
    for j in range(count if size < len(xi) else 0):
        xi[size, j] = min(max(xi[size, j], low), high)


@kernel
def with_momentum(
    normals: Single, bends: Single, linear: Single, geometry: Array, lengths: Array, widths: Array,
    momentum: float, blocks: Single, heights: Single,
) -> None:  # fmt: skip
    """Each column ξ of each block takes steps of these lengths up the size of the function with the
    gradient linear + bends·sign(normals·ξ). There is one more of the `widths` than there are steps,
    for the final values, which go into `heights`."""
    size, count = blocks.shape[1:]
    inputs, one = np.empty((len(normals), count), np.float32), np.empty(size)
    gradients, before = np.empty((size, count), np.float32), np.empty((size, count), np.float32)
    signs, factors = np.empty(count, np.float32), np.empty(count, np.float32)
    for block in range(len(blocks)):
        xi = blocks[block]
        for step in range(len(widths)):
            _rounded_gradients(normals, bends, linear, xi, widths[step], inputs, gradients)
            if step == len(lengths):
                _dots(gradients, xi, size, heights[block])
                break
            if not step:
                _dots(gradients, xi, size, signs)
            _dots(gradients, gradients, size, factors)
            length, carried = np.float32(lengths[step]), np.float32(momentum if step else 0.0)
            for j in range(count):
                factors[j] = np.copysign(length, signs[j]) / np.sqrt(factors[j] + np.float32(1e-30))
            for k in range(size):
                for j in range(count):
                    here = xi[k, j]
                    velocity = here - before[k, j] if step else np.float32(0)
                    xi[k, j] = here + carried * velocity + factors[j] * gradients[k, j]
                    before[k, j] = here
            _project_columns(xi, geometry, factors, one)
