"""The greatest Σ |g_r·θ| over W×B. That sum is the support function of a zonotope.

It is convex and even, so the bias may be fixed at max |B|. With few inputs, a net of points around
W bounds it closely. With many, an ellipsoid around the zonotope loses about √(π/2) at most.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from varspace.bounds.base import Witness
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import NOISE
from varspace.model.weights import ParameterSet

_MOST_POINTS = 2**22  # of a net that the checker accepts
_MOST_DIVISIONS = 300  # with two inputs, the net then errs by less than 1e-5
_ENTRIES_AT_ONCE = 2**17
_RANK = 32  # of the ellipsoid's dual; the least that holds its optimum is about √(2·generators)
_SWEEPS = 60
_LEAST_SHARE = 1e-3  # of their mean, for an ellipsoid's scales and axes
_ROOM = 1000 * NOISE  # so that a Cholesky factor exists, and rounding in it does not matter
_EXTREME = 1e10  # of a scale or an axis: far beyond those of `around`, which are of order 1
_CLIMBS = 4


class Cover(Protocol):
    def greatest(self, weights: ParameterSet, generators: Array, clock: Clock) -> float:
        """At least Σ |g_r·θ| for every θ in W×B."""

    def arrays(self) -> Witness:
        """As evidence."""

    def witness(self, weights: ParameterSet, generators: Array) -> Witness: ...


def read_cover(weights: ParameterSet, count: int, evidence: Witness) -> Cover:
    """For so many generators. Raises ValueError or KeyError if the arrays describe none."""
    if "divisions" in evidence:
        divisions = evidence["divisions"]
        if divisions.shape or divisions.dtype.kind != "i":
            raise ValueError("the divisions are no integer")
        net = Net(int(divisions))
        if not (net.is_valid(weights) and net.size(weights) <= _MOST_POINTS):
            raise ValueError("the net is too coarse or too large")
        return net
    scales = evidence["scales"]
    axes = evidence["axes"]
    if scales.shape != (count,) or axes.shape != (weights.d + 1,):
        raise ValueError("the ellipsoid has the wrong shape")
    sizes = np.append(scales, axes)
    if not ((sizes >= 1 / _EXTREME) & (sizes <= _EXTREME)).all():
        raise ValueError("the ellipsoid is too flat or too long")
    return Ellipsoid(scales.astype(float), axes.astype(float))


def _in_unit_coordinates(weights: ParameterSet, generators: Array) -> Array:
    """For ξ, whose weights lie in the unit ball and whose bias lies in [−1, 1]."""
    largest_bias = max(weights.high, -weights.low)
    return generators * np.append(np.full(weights.d, weights.radius), largest_bias)


def _ball_size(weights: ParameterSet) -> int:
    """How many coordinates of ξ lie in the ball."""
    return weights.d if weights.takes_bias else weights.d + 1


@dataclass(frozen=True)
class Net:
    """Points whose convex hull holds the ball. For a polytope they are its vertices. For a round
    ball they come from a grid on each face of a cube, with so many `divisions` of each side."""

    divisions: int

    @staticmethod
    def finest(weights: ParameterSet, points: int) -> "Net | None":
        """With at most so many points, if there is one."""
        is_round = weights.order == 2 and _ball_size(weights) > 1
        for divisions in range(_MOST_DIVISIONS if is_round else 1, 0, -1):
            net = Net(divisions)
            if net.is_valid(weights) and net.size(weights) <= min(points, _MOST_POINTS):
                return net
        return None

    def is_valid(self, weights: ParameterSet) -> bool:
        if weights.order != 2:
            return self.divisions == 1
        return self.divisions > 0 and self.divisions**2 > _ball_size(weights) - 1

    def size(self, weights: ParameterSet) -> int:
        count = _ball_size(weights)
        if weights.order == 2:
            return 2 * count * (self.divisions + 1) ** (count - 1)
        return 2 * count if weights.order == 1 else 2**count

    def greatest(self, weights: ParameterSet, generators: Array, clock: Clock) -> float:
        count = _ball_size(weights)
        of_ball, of_bias = np.split(_in_unit_coordinates(weights, generators), [count], axis=1)
        offsets = of_bias.sum(axis=1)
        ones = np.ones(len(generators))
        greatest = np.float64(0)
        for numbers in _batches(self.size(weights), len(generators) + count):
            clock.check()
            terms = self._points(weights.order, count, numbers) @ of_ball.T
            terms += offsets
            greatest = np.maximum(greatest, (np.abs(terms, out=terms) @ ones).max())
        return float(greatest)

    def _points(self, order: float, count: int, numbers: Indices) -> Array:
        """A point of a cell is a mean of its corners c, with a variance of at most 1 in each of
        count − 1 coordinates. So its length is at least the same mean of √(‖c‖² − (count − 1))."""
        if order == math.inf:
            return 2.0 * (numbers[:, None] >> np.arange(count) & 1) - 1
        places, faces = np.divmod(numbers, 2 * count)
        signs = np.where(faces < count, 1.0, -1.0)[:, None]
        if order == 1:
            return signs * (faces[:, None] % count == np.arange(count))
        corners = np.full((len(numbers), count), float(self.divisions))
        for step in range(1, count):
            places, digits = np.divmod(places, self.divisions + 1)
            corners[np.arange(len(numbers)), (faces + step) % count] -= 2 * digits
        return signs * corners / np.sqrt((corners**2).sum(axis=1, keepdims=True) - (count - 1))

    def arrays(self) -> Witness:
        return {"divisions": np.array(self.divisions)}

    def witness(self, weights: ParameterSet, generators: Array) -> Witness:
        return self.arrays()


def _batches(count: int, entries_each: int) -> Iterator[Indices]:
    step = 1 + _ENTRIES_AT_ONCE // entries_each
    for start in range(0, count, step):
        yield np.arange(start, min(start + step, count))


@dataclass(frozen=True)
class Ellipsoid:
    """By Cauchy and Schwarz, Σ |g_r·ξ| ≤ ‖scales‖·‖Hξ‖, where H has the rows g_r/scale_r. And
    ‖Hξ‖ is at most ‖axes∘ξ‖ times the largest singular value of H/axes."""

    scales: Array
    axes: Array

    @staticmethod
    def around(weights: ParameterSet, generators: Array, clock: Clock) -> "Ellipsoid":
        """The best one is dual to the greatest Σ ‖g_r·V‖ over matrices V, whose rows take the place
        of the entries of ξ. Each sweep moves V to where the tangent of that sum is greatest."""
        generators = _in_unit_coordinates(weights, generators)
        generators /= np.abs(generators).max() or 1.0
        balls = _balls(weights)
        pull = np.random.default_rng(0).standard_normal((weights.d + 1, min(weights.d + 1, _RANK)))
        forces = np.ones(weights.d + 1)
        for _ in range(_SWEEPS):
            clock.check()
            images = generators @ (pull / forces[:, None])
            lengths = _raised(np.linalg.norm(images, axis=1))
            pull = generators.T @ (images / lengths[:, None])
            forces = _raised(np.sqrt(np.bincount(balls, (pull**2).sum(axis=1))))[balls]
        return Ellipsoid(np.sqrt(lengths), np.sqrt(forces))

    def greatest(self, weights: ParameterSet, generators: Array, clock: Clock) -> float:
        """Nothing of the size of the generators is squared, since that could underflow."""
        balls = _balls(weights)
        longest_axes = np.zeros(balls.max() + 1)
        np.maximum.at(longest_axes, balls, self.axes)
        lengths = np.linalg.norm(self.scales) * np.linalg.norm(longest_axes)
        return float(self._stretch(self._rows(weights, generators)) * lengths * (1 + _ROOM))

    def _rows(self, weights: ParameterSet, generators: Array) -> Array:
        return _in_unit_coordinates(weights, generators) / self.scales[:, None]

    def _stretch(self, rows: Array) -> float:
        """A little above the largest singular value of H/axes."""
        matrix = rows / self.axes
        if not np.isfinite(matrix).all():  # LAPACK would print a complaint
            return math.inf
        return float(np.linalg.norm(matrix, 2)) * math.sqrt(1 + _ROOM)

    def arrays(self) -> Witness:
        return {"scales": self.scales, "axes": self.axes}

    def witness(self, weights: ParameterSet, generators: Array) -> Witness:
        rows = self._rows(weights, generators)
        excess = np.diag((self._stretch(rows) * self.axes) ** 2) - rows.T @ rows
        factor = np.linalg.cholesky(excess) if rows.any() else excess
        return {"scales": self.scales, "factor": factor}


def _balls(weights: ParameterSet) -> Indices:
    """A label for each coordinate of ξ. Those with one label lie in a Euclidean unit ball."""
    coordinates = np.arange(weights.d + 1)
    if weights.order == math.inf:
        return coordinates
    return (coordinates >= _ball_size(weights)).astype(np.intp)


def _raised(sizes: Array) -> Array:
    return np.maximum(sizes, _LEAST_SHARE * sizes.mean() or 1.0)


def farthest(weights: ParameterSet, gradients: Array) -> Array:
    """For each row g, a θ in W×B with the greatest |g·θ|."""
    is_upwards = weights.support(gradients) >= weights.support(-gradients)
    return weights.maximiser(np.where(is_upwards[:, None], gradients, -gradients))


def climbed(weights: ParameterSet, generators: Array, starts: Array) -> Array:
    """Points of W×B with a greater Σ |g_r·θ|. Each step goes to where its tangent is greatest."""
    for _ in range(_CLIMBS):
        starts = farthest(weights, np.sign(starts @ generators.T) @ generators)
    return starts
