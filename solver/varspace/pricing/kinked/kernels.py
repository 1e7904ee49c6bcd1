"""Projected gradient steps of kinked neurons, in unit coordinates. They only search."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels import sets
from varspace.kernels.arrays import Matrix, SingleMatrix, SingleStack, SingleVector, Vector
from varspace.kernels.compiler import blas_kernel, inner_kernel, kernel
from varspace.kernels.geometry import Geometry

Array = NDArray[np.float64]
Single = NDArray[np.float32]

_TERMS_AT_ONCE = 256  # their inputs stay in the cache


class Terms(NamedTuple):
    """A function of ξ with the gradient linear + bendsᵀ·sign(normals·ξ)."""

    normals: SingleMatrix
    bends: SingleMatrix
    linear: SingleVector


class Schedule(NamedTuple):
    lengths: Vector  # of the steps
    widths: Vector  # of the smoothing: one for each step, and one for the final values
    momentum: float


@inner_kernel
def _update_gradient(
    columns: Array, bends: Array, xi: Array, inputs: Array, before: Array, gradient: Array
) -> None:
    """The gradient holds bends_j·x_j for each j with x_j·ξ > 0. Few terms change sides in a step,
    so only those are added or taken off. `inputs` goes from the last ξ's x_j·ξ to this one's."""
    size, n = columns.shape
    for j in range(n):
        before[j] = inputs[j]
        inputs[j] = 0.0
    for k in range(size):
        component = xi[k]
        for j in range(n):
            inputs[j] += component * columns[k, j]
    for j in range(n):
        if (inputs[j] > 0) != (before[j] > 0):
            weight = bends[j] if inputs[j] > 0 else -bends[j]
            for k in range(size):
                gradient[k] += weight * columns[k, j]


@kernel
def on_boundary(
    columns: Matrix,
    geometry: Geometry,
    linear: Matrix,
    bends: Matrix,
    lengths: Vector,
    points: Matrix,
) -> None:
    """Row k of `points` takes steps of these lengths up linear[k]·ξ + Σ_j bends[k, j]·ReLU(x_j·ξ),
    and becomes the best point visited before the last step. The x_j are the `columns`."""
    size, n = columns.shape
    xi = np.empty(size)
    gradient = np.empty(size)
    inputs = np.empty(n)
    before = np.empty(n)
    for row in range(len(points)):
        own_bends = bends[row]
        highest = -np.inf
        for k in range(size):
            xi[k] = points[row, k]
            gradient[k] = linear[row, k]
        for j in range(n):
            inputs[j] = 0.0
        for length in lengths:
            _update_gradient(columns, own_bends, xi, inputs, before, gradient)
            value = 0.0  # is gradient·ξ, since the function is homogeneous
            square = 0.0
            for k in range(size):
                value += gradient[k] * xi[k]
                square += gradient[k] * gradient[k]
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


@inner_kernel
def _clip(values: Single, limit: float) -> None:
    high = np.float32(limit)
    for j in range(len(values)):
        value = values[j] if values[j] < high else high
        values[j] = value if value > -high else -high


@blas_kernel
def _smoothed_gradients(
    terms: Terms, xi: Single, width: float, inputs: Single, part: Single, gradients: Single
) -> None:
    """linear + bendsᵀ·clip(normals·ξ/width, −1, 1), for each column ξ. The terms are summed in
    parts of as many as `inputs` has rows."""
    size, count = xi.shape
    for k in range(size):
        for j in range(count):
            gradients[k, j] = terms.linear[k]
    for start in range(0, len(terms.normals), len(inputs)):
        normals = terms.normals[start : start + len(inputs)]
        some = inputs[: len(normals)]
        np.dot(normals, xi, some)
        _clip(some.reshape(-1), width)
        np.dot(terms.bends[start : start + len(inputs)].T, some, part)
        for k in range(size):
            for j in range(count):
                gradients[k, j] += part[k, j] * np.float32(1 / width)


@inner_kernel
def _dots(first: Single, second: Single, size: int, out: Single) -> None:
    """Of their columns, over the first `size` rows."""
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(size):
        for j in range(len(out)):
            out[j] += first[k, j] * second[k, j]


@inner_kernel
def _project_columns(xi: Single, geometry: Geometry, lengths: Single, one: Array) -> None:
    """Onto the set. For a round one, all columns go at once; `lengths` and `one` are scratch."""
    size = geometry.size
    count = xi.shape[1]
    if geometry.order != 2 or geometry.is_hollow:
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
    low = np.float32(geometry.low)
    high = np.float32(geometry.high)
    if size < len(xi):
        for j in range(count):
            xi[size, j] = min(max(xi[size, j], low), high)


@kernel
def with_momentum(
    terms: Terms, geometry: Geometry, schedule: Schedule, blocks: SingleStack, heights: SingleMatrix
) -> None:
    """Each column ξ of each block climbs the size of the function, whose final value goes into
    `heights`. A step is ξ ← project(ξ + momentum·(ξ − last ξ) ± length·gradient/‖gradient‖)."""
    lengths = schedule.lengths
    widths = schedule.widths
    size, count = blocks.shape[1:]
    inputs = np.empty((_TERMS_AT_ONCE, count), np.float32)
    part = np.empty((size, count), np.float32)
    one = np.empty(size)
    gradients = np.empty((size, count), np.float32)
    before = np.empty((size, count), np.float32)
    signs = np.empty(count, np.float32)
    factors = np.empty(count, np.float32)
    for block in range(len(blocks)):
        xi = blocks[block]
        for step in range(len(widths)):
            _smoothed_gradients(terms, xi, widths[step], inputs, part, gradients)
            if step == len(lengths):
                _dots(gradients, xi, size, heights[block])
                break
            if not step:
                _dots(gradients, xi, size, signs)
            _dots(gradients, gradients, size, factors)
            length = np.float32(lengths[step])
            carried = np.float32(schedule.momentum if step else 0.0)
            for j in range(count):
                factors[j] = np.copysign(length, signs[j]) / np.sqrt(factors[j] + np.float32(1e-30))
            for k in range(size):
                for j in range(count):
                    here = xi[k, j]
                    velocity = here - before[k, j] if step else np.float32(0)
                    xi[k, j] = here + carried * velocity + factors[j] * gradients[k, j]
                    before[k, j] = here
            _project_columns(xi, geometry, factors, one)
