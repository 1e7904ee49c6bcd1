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
        self.problem = problem
        self.dual = dual
        self.width = problem.d + problem.parameters.has_bias
        self._height = height
        self._given_frame = frame

        left, right = problem.sigma.at_zero
        design, place = problem.distinct_design
        points = (design * problem.parameters.extent)[:, : self.width]
        total = np.bincount(place, dual, len(design))
        terms = total[:, None] * points
        sizes = np.abs(terms).sum(axis=1)
        self.unit = math.ldexp(1.0, math.frexp(max(abs(left), abs(right)) * sizes.sum())[1])

        kept = np.argsort(sizes, kind="stable")
        kept = kept[(sizes[kept] > 0) & (left != right)]
        bends = (right - left) * total[kept]
        self.sources = np.unique(place, return_index=True)[1][kept]
        self.node_type = state.node_type(self.width, len(kept))
        self._signs = np.sign(bends)
        self._rows = plain(np.abs(bends[:, None]) * points[kept] / self.unit)
        self._linear = plain(left * terms.sum(axis=0) / self.unit)

        # Sums of absolute values, from before equal inputs were merged.
        weight = abs(left) + abs(right - left)
        self._sizes = weight * np.bincount(place, np.abs(dual)) @ np.abs(points) / self.unit
        used = dual != 0
        self._ulps = int(used.sum()) + _SPARE_ULPS
        self.range = float(np.abs(dual[used]) @ ranges(problem)[0][used])
        """A height that needs no proof."""

    @cached_property
    def margin(self) -> float:
        """What rounding can add to a pattern's bound, beyond the margin of every prover.

        A sum of n terms is off by at most n·ε/2 of their sizes. The linear part is a sum of its
        own, which the later sums take as one term.
        """
        problem = self.problem
        left, right = problem.sigma.at_zero
        used = self.dual != 0
        reach = float(np.abs(self.dual[used]) @ problem.parameters.reach(problem.design[used]))
        slopes = abs(left) + abs(right - left) + abs(left)
        error = (self._ulps + self.width) / 2 * EPSILON * slopes * reach
        return max(error - rounding_margin(problem, self.dual), 0.0)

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
        ridge = min(max(self._height / self.unit, _LEAST_RIDGE), 1.0) * np.eye(self.width)
        upper = np.linalg.qr(np.vstack([weighted, ridge])[:, ::-1], mode="r")
        frame = solve_triangular(upper, np.eye(self.width))[::-1, ::-1]
        return plain(np.tril(frame * np.sign(np.diag(frame))) / np.abs(frame).max())

    @cached_property
    def function(self) -> state.Function:
        rows = self._rows
        reach = np.abs(self.frame).sum(axis=1)
        return state.Function(
            rows=rows,
            columns=plain(rows.T),
            signs=self._signs,
            linear=self._linear,
            geometry=self.problem.parameters.hull.geometry,
            frame=self.frame,
            box_rows=plain(rows @ self.frame),
            # r_j·T, its products with φ, and the plane's support are sums of `width` terms each.
            errors=(2 * self.width + _SPARE_ULPS) * EPSILON * (np.abs(rows) @ reach) + TINY,
            rounding=(self._ulps + 3 * self.width) * EPSILON,
            size=float(self._sizes @ reach),
        )

    def faces(self, has_boxes: bool) -> Array:
        """The centres of the faces of the cube in φ, or else the centre of the whole space."""
        if has_boxes:
            return plain(np.kron(np.eye(self.width), [[-1.0], [1.0]]))
        return np.zeros((1, self.width))

    def roots(self, has_boxes: bool) -> Array:
        """The faces for F and then for −F, as a stack whose last row is taken first."""
        faces = self.faces(has_boxes)
        boxes = np.zeros(2 * len(faces), state.box_type(self.width))
        boxes["side"] = np.repeat([1.0, -1.0], len(faces))
        boxes["centre"] = np.tile(faces, (2, 1))
        boxes["half"] = boxes["centre"] == 0
        return self.nodes(state.rows_of(boxes)[::-1], has_boxes)

    def nodes(self, boxes: Array, has_boxes: bool) -> Array:
        """With all terms open, from rows of the `box_type`."""
        rows = state.rows_of(np.empty(len(boxes), self.node_type))
        rows[:, : boxes.shape[1]] = boxes
        nodes = state.fields(rows, self.node_type)
        sides = nodes["side"][:, None]
        nodes["count"] = len(self._rows)
        nodes["is_box"] = has_boxes
        nodes["is_high"] = False
        nodes["gain"] = sides * self._linear
        nodes["box_gain"] = sides * (self._linear @ self.frame)
        nodes["terms"] = np.arange(len(self._rows))
        nodes["alphas"] = 0.5
        return rows

    def weights(self, xi: Array) -> Array:
        """Rows θ on the boundary of W×B."""
        parameters = self.problem.parameters
        theta = np.pad(xi, ((0, 0), (0, parameters.d + 1 - self.width)))
        return parameters.to_boundary(theta * parameters.extent)[0]
