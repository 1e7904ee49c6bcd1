"""Rough ascent of many kinked neurons at once, in single precision.

With several inputs, |p·a| has more maxima than exact steps can afford to visit. A step here costs
two thin matrix products, and rounding off each kink keeps it from stalling there.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.kernels.slices import steps_per_call
from varspace.model.activations.formulas import Slopes
from varspace.model.landscape import Landscape
from varspace.model.outputs import lengths, times, units

_BLOCK = 64  # neurons that step together, and stay in the cache
_ENTRIES_AT_ONCE = 2**16  # rows times neurons, for several outputs: they too stay in the cache
_LANES = 16  # multiply-adds that cost as much as one in a scalar loop
_SHARP = 1e-6  # a kink no wider than this is exact in single precision


class Path(NamedTuple):
    """The steps of an ascent. Much smoothing and momentum carry it over low maxima to high ones.
    A little lets it slide along a kink, and damps its zigzag across a ridge."""

    lengths: Array
    smoothing: float  # of each step's length
    momentum: float

    @staticmethod
    def wide(first: float, last: float, count: int) -> "Path":
        return Path(_shrinking(first, last, count), smoothing=0.35, momentum=0.45)

    @staticmethod
    def fine(first: float, last: float, count: int) -> "Path":
        return Path(_shrinking(first, last, count), smoothing=0.15, momentum=0.3)


def _shrinking(first: float, last: float, count: int) -> Array:
    return first * (last / first) ** (np.arange(count) / (count - 1))


def _single(values: Array) -> NDArray[np.float32]:
    return np.array(values, np.float32, order="C")


class Smoothed:
    """A positive multiple of p·a, with each |t| rounded off to a parabola near its kink."""

    def __init__(self, landscape: Landscape, slopes: Slopes, dual: Array, clock: Clock) -> None:
        from varspace.pricing.kinked.kernels import Terms

        points = landscape.features / landscape.size
        left, right = slopes
        if not landscape.unit.has_bias:
            points[:, -1] = 0.0
        normals = points / (np.linalg.norm(points, axis=1, keepdims=True) + TINY)
        pulls = points * dual[:, None]
        pulls /= np.abs(pulls).max() * (abs(left) + abs(right)) or 1.0
        bends = (right - left) / 2 * pulls
        linear = (left + right) / 2 * pulls.sum(axis=0)
        self._terms = Terms(_single(normals), _single(bends), _single(linear))
        self._unit = landscape.unit
        self._clock = clock

    def ascend(self, starts: Array, path: Path) -> Array:
        """The rows ξ, in unit coordinates and on the boundary, after these steps up |p·a|. The
        highest come first."""
        from varspace.pricing.kinked.kernels import Schedule, with_momentum

        count, size = starts.shape
        padded = np.resize(starts, (math.ceil(count / _BLOCK), _BLOCK, size))
        blocks = _single(padded.transpose(0, 2, 1))
        heights = np.empty((len(blocks), _BLOCK), np.float32)
        widths = np.append(path.smoothing * path.lengths, _SHARP)
        schedule = Schedule(path.lengths, widths, path.momentum)
        at_once = steps_per_call(2 * _BLOCK * len(widths) * self._terms.normals.size // _LANES)
        for start in range(0, len(blocks), at_once):
            self._clock.check()
            some = slice(start, start + at_once)
            with_momentum(self._terms, self._unit.geometry, schedule, blocks[some], heights[some])
        xi = blocks.transpose(0, 2, 1).reshape(-1, size)[:count].astype(float)
        xi, gauges = self._unit.to_boundary(xi)
        return xi[np.argsort(-np.abs(heights.ravel()[:count]) / gauges)]


class SmoothedLength:
    """The same for ‖Pᵀa‖. Its gradient is that of (P·u)·a for u along Pᵀa, so u turns at every
    step."""

    def __init__(self, landscape: Landscape, slopes: Slopes, dual: Array, clock: Clock) -> None:
        points = landscape.features / landscape.size
        if not landscape.unit.has_bias:
            points[:, -1] = 0.0
        sizes = lengths(points)
        pulls = times(sizes, dual)
        self._normals = _single(units(points))
        self._pulls = _single(pulls / (np.abs(pulls).max() or 1.0))
        self._slopes = _single(np.array(slopes) / np.abs(slopes).sum())
        self._unit = landscape.unit
        self._clock = clock

    def ascend(self, starts: Array, path: Path) -> Array:
        """As `Smoothed.ascend`."""
        batches = math.ceil(len(starts) * len(self._normals) / _ENTRIES_AT_ONCE)
        xi = np.vstack([self._climbed(batch, path) for batch in np.array_split(starts, batches)])
        return xi[np.argsort(-self._heights_and_gradients(xi, _SHARP)[0])]

    def _climbed(self, xi: Array, path: Path) -> Array:
        before = xi
        for step in path.lengths:
            self._clock.check()
            gradients = self._heights_and_gradients(xi, path.smoothing * step)[1]
            moved = xi + path.momentum * (xi - before) + step * units(gradients)
            before = xi
            xi = self._unit.project(moved)
        return self._unit.to_boundary(xi)[0]

    def _heights_and_gradients(self, xi: Array, width: float) -> tuple[Array, Array]:
        left, right = self._slopes
        inputs = _single(xi) @ self._normals.T
        slopes = np.clip(inputs, -float(width), float(width))
        slopes *= (right - left) / np.float32(2 * width)
        slopes += (left + right) / 2
        inputs *= slopes
        products = inputs @ self._pulls
        slopes *= products @ self._pulls.T
        return lengths(products), slopes @ self._normals
