"""Rough ascent of many kinked neurons at once, in single precision.

With several inputs, |p·a| has more summits than exact steps can afford to visit. A step here costs
two thin matrix products, and rounding off each kink keeps it from stalling there. The products stay
with BLAS, whose register tiles no compiled loop matches; kernels do the rest.
"""

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.model.formulas import Slopes
from varspace.model.landscape import Landscape

Single = NDArray[np.float32]

_ENTRIES_AT_ONCE = 80_000  # keeps a batch in the cache
_LEAST_BATCH = 16  # neurons: with fewer, the products wait for memory
_ROUNDING_OFF = 0.15  # of the step length: enough to slide along a kink, too little to hide summits
_SHARP = 1e-6  # a kink no wider than this is exact in single precision
_MOMENTUM = 0.3  # damps the zigzag across a ridge


class _Smoothed:
    """A positive multiple of p·a, with each |t| rounded off to a parabola near its kink."""

    def __init__(self, landscape: Landscape, slopes: Slopes, dual: Array, clock: Clock) -> None:
        points, (left, right) = landscape.features / landscape.size, slopes
        if not landscape.unit.has_bias:
            points[:, -1] = 0.0
        normals = points / (np.linalg.norm(points, axis=1, keepdims=True) + TINY)
        pulls = points * dual[:, None]
        pulls /= np.abs(pulls).max() * (abs(left) + abs(right)) or 1.0
        self._normals = np.ascontiguousarray(normals.T, np.float32)
        self._linear = ((left + right) / 2 * pulls.sum(axis=0)).astype(np.float32)
        self._bends = ((right - left) / 2 * pulls).astype(np.float32)
        self._batch, self._clock = max(_LEAST_BATCH, _ENTRIES_AT_ONCE // len(points)), clock
        self._inputs = np.empty((self._batch, len(points)), np.float32)

    def gradients(self, xi: Single, width: float) -> Single:
        """With each kink spread over this distance on either side."""
        from varspace.kernels.gradient_steps import clip

        result, bends = np.empty_like(xi), self._bends / np.float32(width)
        for start in range(0, len(xi), self._batch):
            self._clock.check()
            batch = slice(start, start + self._batch)
            inputs = np.matmul(xi[batch], self._normals, out=self._inputs[: len(xi) - start])
            clip(inputs.ravel(), width)
            np.matmul(inputs, bends, out=result[batch])
        result += self._linear
        return result

    def heights(self, xi: Single) -> Single:
        return np.einsum("ki,ki->k", self.gradients(xi, _SHARP), xi)


def ascend(
    landscape: Landscape, slopes: Slopes, dual: Array, starts: Array, lengths: Array, clock: Clock
) -> Array:
    """The rows ξ, in the landscape's unit coordinates, after steps of these lengths up |p·a|. The
    highest come first."""
    from varspace.kernels.gradient_steps import with_momentum

    smoothed, geometry = _Smoothed(landscape, slopes, dual, clock), landscape.unit.geometry
    xi = np.array(starts, np.float32, order="C")
    signs, velocities = np.sign(smoothed.heights(xi)), np.zeros_like(xi)
    for length in map(float, lengths):
        gradients = smoothed.gradients(xi, _ROUNDING_OFF * length)
        with_momentum(geometry, gradients, signs, length, _MOMENTUM, xi, velocities)
    xi = landscape.unit.to_boundary(xi.astype(float))[0].astype(np.float32)
    return xi[np.argsort(-np.abs(smoothed.heights(xi)))].astype(float)
