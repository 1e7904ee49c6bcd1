"""The greatest Φ(±σ(A·ξ)) over W×B by a tree of boxes, where vertices would be too many.

The boxes lie on the faces of the box around W×B, in unit coordinates. On each, a ReLU with a
negative gain gives way to α·t, which leaves a convex function. Over a plane below the gauge, that
is greatest at a corner. Both are homogeneous, so the bound holds on the whole cone over the box.

Whether a box is cut depends only on the box and the goal. So the tree for a height is the same
whether it is grown at once or by way of higher goals, and a certificate need not save it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.rules.majorant import Majorant
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.model.activations.formulas import kink
from varspace.model.arrangement import subset_masks
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet

MOST_INPUTS = 7  # a box has 2^d corners
MOST_BOXES = 2_000_000  # more would fill the memory, and the checker would need many minutes

_LEAF = -1  # in place of an axis
_CORNERS_AT_ONCE = 2048
_MOST_LEVELS = 400  # by then a box is as narrow as doubles can tell
_PROBES = 32  # centres of the highest boxes, which show how low a goal can be


def outline(parameters: ParameterSet) -> ParameterSet:
    """The convex set with 0 whose atoms the tree bounds, in unit coordinates."""
    unit = parameters.hull.in_unit_coordinates()
    return replace(unit, low=min(unit.low, 0.0), high=max(unit.high, 0.0))


class _Boxes(NamedTuple):
    """Each has an entry or a row in each array."""

    centres: Array
    halves: Array  # of the sides
    bounds: Array
    planes: Array  # that gave the bounds

    def take(self, chosen: Mask) -> "_Boxes":
        return _Boxes(*(array[chosen] for array in self))

    @staticmethod
    def joined(parts: Sequence["_Boxes"]) -> "_Boxes":
        return _Boxes(*map(np.concatenate, zip(*parts, strict=True)))


class _Level(NamedTuple):
    """What became of some boxes."""

    axes: Indices  # for each, the axis that was cut, or _LEAF
    cuts: Array
    planes: Array  # of the leaves


class _Function:
    """Σ_C max_A matrix_AC·σ(A·ξ), which is Φ for one path and one sign of the atom."""

    def __init__(self, problem: Problem, design: Array, matrix: Array) -> None:
        self._slopes = problem.sigma.at_zero
        self._set = outline(problem.parameters)
        self._design = design * problem.parameters.extent
        self._matrix = matrix
        left, right = self._slopes
        gains = matrix.reshape(-1, len(design))
        bends = (right - left) * gains
        linear = left * gains @ self._design
        self._factors = np.hstack([np.maximum(bends, 0.0), np.minimum(bends, 0.0), linear])
        # How much each axis moves the inputs that matter.
        self.leverage = np.abs(bends).sum(axis=0) @ np.abs(self._design) + TINY

        d = problem.d
        signs = 2.0 * subset_masks(np.arange(2**d), d) - 1
        by_flat_axis = [np.insert(signs, axis, 0.0, axis=1) for axis in range(d + 1)]
        self._offsets = np.stack(by_flat_axis).T  # (axes, corners, flat axis)

    def on_faces(self, clock: Clock) -> _Boxes:
        """Those that do not pass through 0, for each axis with its lower end first."""
        ends = np.column_stack(self._set.corners)
        axes, sides = np.nonzero(ends)
        centres = np.tile(ends.mean(axis=1), (len(axes), 1))
        halves = np.tile(np.ptp(ends, axis=1) / 2, (len(axes), 1))
        centres[np.arange(len(axes)), axes] = ends[axes, sides]
        halves[np.arange(len(axes)), axes] = 0.0
        return self.on_boxes(centres, halves, clock)

    def on_boxes(self, centres: Array, halves: Array, clock: Clock) -> _Boxes:
        bounds = np.empty(len(centres))
        planes = np.empty_like(centres)
        step = _CORNERS_AT_ONCE // self._offsets.shape[1]
        for start in range(0, len(centres), step):
            clock.check()
            batch = slice(start, start + step)
            offsets = self._offsets[:, :, halves[batch].argmin(axis=1)]
            corners = centres[batch].T[:, None] + offsets * halves[batch].T[:, None]
            values = self._above(corners, self._alphas(centres[batch], halves[batch]))
            bounds[batch], planes[batch] = self._over_gauge(values, corners, centres[batch])
        return _Boxes(centres, halves, bounds, planes)

    def _alphas(self, centres: Array, halves: Array) -> Array:
        """½ + t/(2·r) within [0, 1], for the mean t and the deviation r of t over the corners."""
        deviations = np.sqrt(self._design**2 @ halves.T**2)
        means = self._design @ centres.T
        return 0.5 + means / (2 * np.maximum(deviations, np.abs(means)) + TINY)

    def _above(self, corners: Array, alphas: Array) -> Array:
        """The convex function above Φ, at corners of the shape (axes, corners, boxes)."""
        terms = len(self._design)
        stacked = np.empty((self._factors.shape[1], *corners.shape[1:]))
        flat = stacked.reshape(len(stacked), -1)
        stacked[2 * terms :] = corners
        np.matmul(self._design, flat[2 * terms :], out=flat[terms : 2 * terms])
        np.maximum(flat[terms : 2 * terms], 0.0, out=flat[:terms])
        stacked[terms : 2 * terms] *= alphas[:, None]
        by_pattern = (self._factors @ flat).reshape(*self._matrix.shape[:2], *corners.shape[1:])
        return by_pattern.max(axis=0).sum(axis=0)

    def _over_gauge(self, values: Array, corners: Array, centres: Array) -> tuple[Array, Array]:
        """The greatest ratio of value to plane, for the best of a few planes below the gauge. The
        mean of the normals serves where the side of W×B meets its lid."""
        normals = self._set.normals(centres)
        planes = np.stack([*normals, np.mean(normals, axis=0)])
        levels = (planes.transpose(1, 0, 2) @ corners.transpose(2, 0, 1)).transpose(1, 2, 0)
        is_positive = levels.min(axis=1) > 0
        ratios = np.maximum(values, 0.0) / np.where(is_positive[:, None], levels, 1.0)
        bounds = np.where(is_positive, ratios.max(axis=1), np.inf)
        bounds[np.isnan(bounds)] = np.inf
        return bounds.min(axis=0), planes[bounds.argmin(axis=0), np.arange(len(centres))]

    def attained(self, boxes: _Boxes) -> float:
        """The greatest value at the centres of the highest boxes."""
        count = min(_PROBES, len(boxes.bounds))
        highest = np.argpartition(boxes.bounds, -count)[-count:]
        points = self._set.to_boundary(boxes.centres[highest])[0]
        atoms = kink(self._slopes, self._design @ points.T)
        return float((self._matrix @ atoms).max(axis=0).sum(axis=0).max())


def _halved(function: _Function, boxes: _Boxes, axes: Indices, clock: Clock) -> _Boxes:
    """The lower and then the upper half of each."""
    centres = np.repeat(boxes.centres, 2, axis=0)
    halves = np.repeat(boxes.halves, 2, axis=0)
    cut = np.arange(len(centres)), np.repeat(axes, 2)
    halves[cut] /= 2
    centres[cut] += halves[cut] * np.tile([-1.0, 1.0], len(axes))
    return function.on_boxes(centres, halves, clock)


class Forest:
    """A tree for each majorant and each sign of the atom. Its heights include the `allowance`."""

    def __init__(
        self,
        problem: Problem,
        design: Array,
        majorants: Sequence[Majorant],
        allowance: float,
        clock: Clock,
    ) -> None:
        self._allowance = allowance
        self._clock = clock
        self._functions = [
            _Function(problem, design, sign * majorant.matrix)
            for majorant in majorants
            for sign in (1.0, -1.0)
        ]
        self._leaves = [function.on_faces(clock) for function in self._functions]
        self.count = sum(len(leaves.bounds) for leaves in self._leaves)  # of all boxes so far
        self.attained = allowance  # no tree proves less

    @property
    def height(self) -> float:
        return max(float(leaves.bounds.max()) for leaves in self._leaves) + self._allowance

    def lower(self, height: float, most_boxes: float) -> None:
        """Towards this height. It stops at so many boxes, or at an atom above the height."""
        for number in range(len(self._functions)):
            for _ in self._levels(number, height, most_boxes):
                pass

    def witnesses(self, height: float) -> list[Witness] | None:
        """Of a new forest: each majorant's trees for this height, or None if it is too low."""
        trees = [list(self._levels(n, height, 2 * MOST_BOXES)) for n in range(len(self._functions))]
        if not self.height <= height:
            return None
        return list(map(_as_the_checker_reads, trees[::2], trees[1::2]))

    def _levels(self, number: int, height: float, most_boxes: float) -> Iterator[_Level]:
        """Halves one tree's leaves above the height, and then their halves, and so on."""
        function = self._functions[number]
        boxes = self._leaves[number]
        leaves = []
        for _ in range(_MOST_LEVELS):
            self.attained = max(self.attained, function.attained(boxes) + self._allowance)
            is_cut = ~(boxes.bounds + self._allowance <= height)
            growth = 2 * int(is_cut.sum())
            if growth and not (self.attained < height and self.count + growth <= most_boxes):
                break
            leaves.append(boxes.take(~is_cut))
            boxes = boxes.take(is_cut)
            axes = (boxes.halves * function.leverage).argmax(axis=1)
            all_axes = np.full(len(is_cut), _LEAF)
            all_axes[is_cut] = axes
            yield _Level(all_axes, boxes.centres[np.arange(len(axes)), axes], leaves[-1].planes)
            if not growth:
                break
            boxes = _halved(function, boxes, axes, self._clock)
            self.count += growth
        self._leaves[number] = _Boxes.joined([*leaves, boxes])


def _as_the_checker_reads(up: list[_Level], down: list[_Level]) -> Witness:
    """The trees for the two signs of the atom, level by level."""
    levels = [level for pair in zip_longest(up, down) for level in pair if level is not None]
    axes, cuts, planes = map(np.concatenate, zip(*levels, strict=True))
    return {"axes": axes.astype(np.int8), "cuts": cuts, "planes": planes}
