"""One dual as a function for the kernels, the first nodes of its tree, and its rounding."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from varspace.bounds.cones.kernels import state
from varspace.bounds.rounding import UNDERFLOW, ranges, rounding_margin
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TINY
from varspace.kernels.slices import plain
from varspace.model.problem import Problem

_SPARE_ULPS = 8  # for forming a term from p, σ, x and the extent of W×B
_LEAST_HEIGHT = 1e-12  # of the sum of the terms: a corner cannot tell less from rounding
_LEAST_RIDGE = 1e-9  # of the terms' total size: it bounds the condition of the frame


class ConeCover:
    """p·a = `unit`·F(ξ), where F(ξ) = c·ξ + Σ ±ReLU(r_j·ξ) and ξ = θ/extent.

    Equal inputs share a term, whose first row in the data is in `sources`. B = {0} has no
    coordinate. `height` is about that of p, and only shapes the boxes, unless their `frame` is
    given. The tree bounds F on the convex hull of W×B.
    """

    def __init__(
        self, problem: Problem, dual: Array, height: float, frame: Array | None = None
    ) -> None:
        parameters, (left, right) = problem.parameters, problem.sigma.at_zero
        design, place = problem.distinct_design
        self.width = width = problem.d + parameters.has_bias
        points = (design * parameters.extent)[:, :width]
        total = np.bincount(place, dual, len(design))
        terms = total[:, None] * points
        sizes = np.abs(terms).sum(axis=1)
        self.unit = math.ldexp(1.0, math.frexp(max(abs(left), abs(right)) * sizes.sum())[1])
        kept = np.argsort(sizes, kind="stable")
        kept = kept[(sizes[kept] > 0) & (left != right)]
        self.sources = np.unique(place, return_index=True)[1][kept]
        self._signs = np.sign((right - left) * total[kept])
        self._rows = plain(np.abs((right - left) * total[kept, None]) * points[kept] / self.unit)
        self._linear = plain(left * terms.sum(axis=0) / self.unit)
        self._geometry, self._height = parameters.hull.geometry, height / self.unit
        self._parameters, self._given_frame = parameters, frame
        # Sums of absolute values, from before equal inputs were merged.
        weight, used = abs(left) + abs(right - left), dual != 0
        self._sizes = weight * np.bincount(place, np.abs(dual)) @ np.abs(points) / self.unit
        # A sum of n terms is off by at most n·ε/2 of their sizes. The linear part is a sum of its
        # own, which the later sums take as one term.
        self._ulps = int(used.sum()) + _SPARE_ULPS
        reach = float(np.abs(dual[used]) @ parameters.reach(problem.design[used]))
        error = (self._ulps + width) / 2 * EPSILON * (weight + abs(left)) * reach
        self.margin = max(error - rounding_margin(problem, dual), 0.0)
        """What rounding can add to a pattern's bound, beyond the margin of every prover."""
        self.range = float(np.abs(dual[used]) @ ranges(problem)[0][used])
        """A height that needs no proof."""

    @property
    def convex_counts(self) -> tuple[int, int]:
        return int((self._signs > 0).sum()), int((self._signs < 0).sum())

    @property
    def node_size(self) -> int:
        return state.HEAD + state.VECTORS * self.width + 2 * len(self._rows)

    def aim(self, goal: float) -> float:
        """The level at which a tree proves this goal, or else the least that rounding allows."""
        return max(goal - self.margin, _LEAST_HEIGHT * self.range, UNDERFLOW * self.unit)

    @cached_property
    def frame(self) -> Array:
        """A lower triangular T, so that in φ = T⁻¹ξ the kinks face all ways alike. Inputs that are
        correlated or far from 0 would otherwise put them in a thin slab, oblique to the boxes."""
        if self._given_frame is not None:
            return self._given_frame
        lengths = np.maximum(np.linalg.norm(self._rows, axis=1), TINY)
        weighted = self._rows * np.sqrt(lengths.sum() / lengths)[:, None]
        ridge = min(max(self._height, _LEAST_RIDGE), 1.0) * np.eye(self.width)
        upper = np.linalg.qr(np.vstack([weighted, ridge])[:, ::-1], mode="r")
        frame = solve_triangular(upper, np.eye(self.width))[::-1, ::-1]
        return plain(np.tril(frame * np.sign(np.diag(frame))) / np.abs(frame).max())

    @cached_property
    def function(self) -> state.Function:
        rows, frame, width = self._rows, self.frame, self.width
        reach = np.abs(frame).sum(axis=1)
        # r_j·T, its products with φ, and the plane's support are sums of `width` terms each.
        errors = (2 * width + _SPARE_ULPS) * EPSILON * (np.abs(rows) @ reach) + TINY
        return state.Function(
            rows, plain(rows.T), self._signs, self._linear, self._geometry, frame,
            plain(rows @ frame), errors, (self._ulps + 3 * width) * EPSILON,
            float(self._sizes @ reach),
        )  # fmt: skip

    def roots(self, has_boxes: bool) -> Array:
        """For −F and F: the faces of the cube in φ, or the whole space. The last is taken first."""
        width = self.width
        faces = np.kron(np.eye(width), [[-1.0], [1.0]]) if has_boxes else np.zeros((1, width))
        centres = np.tile(faces, (2, 1))
        head = np.zeros((len(centres), state.HEAD))
        head[:, state.SIDE] = np.repeat([1.0, -1.0], len(faces))
        return self.nodes(np.hstack([head, centres, centres == 0, 0 * centres])[::-1], has_boxes)

    def nodes(self, boxes: Array, has_boxes: bool) -> Array:
        """With all terms open, from rows that hold a side, a box and a plane as nodes do."""
        n, gain, sides = len(self._rows), boxes.shape[1], boxes[:, state.SIDE, None]
        nodes = np.empty((len(boxes), self.node_size))
        nodes[:, :gain] = boxes
        nodes[:, [state.COUNT, state.IS_BOX, state.IS_HIGH]] = n, has_boxes, False
        terms = gain + 2 * self.width
        nodes[:, gain:terms] = sides * np.append(self._linear, self._linear @ self.frame)
        nodes[:, terms:] = np.append(np.arange(n), np.full(n, 0.5))
        return nodes

    def weights(self, xi: Array) -> Array:
        """Rows θ on the boundary of W×B."""
        theta = np.pad(xi, ((0, 0), (0, self._parameters.d + 1 - self.width)))
        return self._parameters.to_boundary(theta * self._parameters.extent)[0]
