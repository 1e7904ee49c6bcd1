"""The atoms of depth 2 on which the programme holds a majorant down, and the search for more."""

from typing import NamedTuple

import numpy as np

from varspace.bounds.rules.majorant import Majorant
from varspace.bounds.rules.tree import outline
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.model.activations.formulas import kink
from varspace.model.problem import Problem

ASCENT_STEPS = 30
_FIRST_STEP = 0.25
_LAST_STEP = 0.005
_MEMORY = 0.5  # of the direction, so that an ascent follows a ridge and does not only cross it
_CELLS_PER_ATOM = 2
_LEAST_VARIANCE = 1e-8  # of the largest
_LEAST_RANGE = 1e-4  # of the largest input of a neuron


class Atoms(NamedTuple):
    """Each is sign·σ(A·ξ), for a point ξ in unit coordinates."""

    points: Array
    signs: Array

    @staticmethod
    def of_both_signs(points: Array) -> "Atoms":
        """In the order of the values of `Majorant.at`."""
        return Atoms(np.vstack([points, points]), np.repeat([1.0, -1.0], len(points)))

    def take(self, chosen: Indices) -> "Atoms":
        return Atoms(self.points[chosen], self.signs[chosen])

    def joined(self, others: "Atoms") -> "Atoms":
        return Atoms(np.vstack([self.points, others.points]), np.append(self.signs, others.signs))


class Landscape:
    """The atoms of depth 2 on some inputs, as functions of ξ.

    Steps and distances are measured both in ξ and in whitened coordinates φ, in which every
    direction moves the neurons' inputs alike. For small or distant inputs, all kinks nearly
    coincide in ξ, while the neurons that have no kink among the data do so in φ.
    """

    def __init__(self, problem: Problem, design: Array) -> None:
        self._slopes = problem.sigma.at_zero
        self._set = outline(problem.parameters)
        self._design = design * problem.parameters.extent
        self._random = np.random.default_rng(0)

        rows = _of_length_one(self._design * (np.ptp(self._set.corners, axis=0) > 0))
        variances, axes = np.linalg.eigh(rows.T @ rows)
        sizes = np.sqrt(np.maximum(variances / variances.max(), _LEAST_VARIANCE))
        self._to_white = axes * sizes
        self._from_white = (axes / sizes).T

    @property
    def ranges(self) -> Array:
        """Positive units for the inputs: the largest size of an atom there, unless that is tiny."""
        ends = np.stack([self._set.support(self._design), -self._set.support(-self._design)])
        least = _LEAST_RANGE * np.abs(ends).max()
        return np.maximum(np.abs(kink(self._slopes, ends)).max(axis=0), least)

    def values(self, atoms: Atoms) -> Array:
        return atoms.signs * kink(self._slopes, self._design @ atoms.points.T)

    def drawn(self, count: int) -> Atoms:
        """Both signs of the neurons along the axes, and of so many with kinks at the inputs."""
        axes = np.eye(self._set.d + 1)
        directions = self._random.normal(size=(count, len(axes)))
        rows = self._design[np.arange(count) % len(self._design)]
        directions[:, -1] = -np.einsum("ki,ki->k", directions[:, :-1], rows[:, :-1]) / rows[:, -1]
        return Atoms.of_both_signs(self._set.to_boundary(np.vstack([axes, -axes, directions]))[0])

    def climbed(self, majorant: Majorant, atoms: Atoms, clock: Clock) -> tuple[Atoms, Array]:
        """The highest atom on a subgradient ascent from each of these, and its Φ. Half of them step
        in φ, and the others take projected steps in ξ."""
        points = atoms.points
        in_white = self._random.random((len(points), 1)) < 0.5
        best = points.copy()
        heights = np.full(len(points), -np.inf)
        direction = np.zeros_like(points)
        for step in np.geomspace(_FIRST_STEP, _LAST_STEP, ASCENT_STEPS):
            clock.check()
            values, gradient = self._linearised(majorant, Atoms(points, atoms.signs))
            is_higher = values > heights
            best[is_higher] = points[is_higher]
            heights[is_higher] = values[is_higher]

            of_ratio = (gradient - values[:, None] * self._normals(points)) @ self._from_white.T
            uphill = _of_length_one(np.where(in_white, of_ratio, gradient))
            direction = _MEMORY * direction + (1 - _MEMORY) * uphill
            turned = (self._white(points) + step * direction) @ self._from_white
            projected = self._set.project(points + step * direction)
            points = self._set.to_boundary(np.where(in_white, turned, projected))[0]
        return Atoms(best, atoms.signs), heights

    def _linearised(self, majorant: Majorant, atoms: Atoms) -> tuple[Array, Array]:
        """Φ at each atom, and a subgradient in ξ."""
        inputs = self._design @ atoms.points.T
        left, right = self._slopes
        slopes = atoms.signs * np.where(inputs > 0, right, left)
        values, gains = majorant.with_gradient(slopes * inputs)
        return values, (gains * slopes).T @ self._design

    def _normals(self, points: Array) -> Array:
        """A subgradient of the gauge at each."""
        binding = np.argmax(self._set.gauges(points), axis=0)
        return np.choose(binding[:, None], self._set.normals(points))

    def _white(self, points: Array) -> Array:
        return _of_length_one(points @ self._to_white)

    def spread(self, atoms: Atoms, heights: Array, above: float, count: int) -> Atoms:
        """Up to so many of the highest atoms above that height, with at most one of each sign in
        each cell of a grid. The very highest would all lie on one peak."""
        d = self._set.d
        width = 2 * (2 * (d + 1) / (_CELLS_PER_ATOM * count)) ** (1 / d)
        order = np.flatnonzero(heights > above)
        order = order[np.argsort(-heights[order], kind="stable")]
        points = atoms.points[order]
        places = np.hstack([points, self._white(points)]) / width
        cells = np.floor(places + self._random.random(places.shape[1]))
        keys = np.column_stack([cells, atoms.signs[order]]) @ self._random.random(2 * d + 3)
        first = np.sort(np.unique(keys, return_index=True)[1])
        return atoms.take(order[first[:count]])


def _of_length_one(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + TINY)
