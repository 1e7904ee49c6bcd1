"""Rough ascent of many kinked neurons at once, in single precision.

With several inputs, |p·a| has more summits than exact steps can afford to visit. A scouting step
costs two thin matrix products, and rounding off each kink keeps it from stalling there.
"""

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.formulas import Slopes
from varspace.model.landscape import Landscape

Single = NDArray[np.float32]

_ENTRIES_AT_ONCE = 80_000  # keeps a batch in the cache
_ROUNDING_OFF = 0.15  # of the step length
_MOMENTUM = 0.3


class Scout:
    """For one dual. Neurons are rows ξ, in the landscape's unit coordinates."""

    def __init__(self, landscape: Landscape, slopes: Slopes, dual: Array, clock: Clock) -> None:
        self._unit, self._clock, (left, right) = landscape.unit, clock, slopes
        points = landscape.features / landscape.size
        if self._unit.low == self._unit.high:
            points[:, -1] = 0.0
        normals = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-300)
        pulls = points * dual[:, None]
        pulls /= np.abs(pulls).max() * (abs(left) + abs(right)) or 1.0
        self._normals = np.ascontiguousarray(normals.T, np.float32)
        self._linear = ((left + right) / 2 * pulls.sum(axis=0)).astype(np.float32)
        self._bends = ((right - left) / 2 * pulls).astype(np.float32)

    def _gradient(self, xi: Single, width: float) -> Single:
        """Of a multiple of p·a, with each kink spread over this distance on either side."""
        gradient, xi = np.empty_like(xi), xi / np.float32(width)
        batch = max(16, _ENTRIES_AT_ONCE // len(self._bends))
        for start in range(0, len(xi), batch):
            sides = xi[start : start + batch] @ self._normals
            np.matmul(sides.clip(-1, 1, out=sides), self._bends, out=gradient[start:][:batch])
        return gradient + self._linear

    def _heights(self, xi: Single) -> Single:
        return np.einsum("ki,ki->k", self._gradient(xi, 1e-6), xi)

    def climb(self, starts: Array, lengths: Array) -> Array:
        """The neurons after steps of these lengths up |p·a|, the highest first."""
        xi = starts.astype(np.float32)
        facing, velocity = np.sign(self._heights(xi)), np.zeros_like(xi)
        for length in lengths.tolist():
            self._clock.check()
            step = self._gradient(xi, _ROUNDING_OFF * length)
            step *= (facing * length / np.sqrt(np.einsum("ki,ki->k", step, step) + 1e-30))[:, None]
            moved = self._unit.project(xi + _MOMENTUM * velocity + step).astype(np.float32)
            velocity, xi = moved - xi, moved
        xi = self._unit.to_boundary(xi.astype(float))[0].astype(np.float32)
        return xi[np.argsort(-np.abs(self._heights(xi)))].astype(float)


def ascend(
    landscape: Landscape, slopes: Slopes, dual: Array, starts: Array, lengths: Array, clock: Clock
) -> Array:
    return Scout(landscape, slopes, dual, clock).climb(starts, lengths)
