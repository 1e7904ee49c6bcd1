"""The space that the smooth tree covers with boxes, and the atoms that its points stand for."""

import itertools

import numpy as np

from varspace.bounds.base import merged_rows
from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.principal_axes import PrincipalAxes
from varspace.bounds.boxes.relaxations import shape_of
from varspace.bounds.rounding import ranges
from varspace.common.checks import Array
from varspace.common.tolerances import ROUNDING
from varspace.kernels.slices import plain
from varspace.model.activations.formulas import Formulas
from varspace.model.landscape import Landscape
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

_BANDS = ((0.0, 0.25), (0.25, 1.0), (1.0, np.inf))  # of r, for inputs in [−1, 1]
_BOTH_SIGNS = 3


def _shape(sigma: Formulas) -> layout.Shape:
    if sigma.stand_in is not None:
        return shape_of(sigma.stand_in.sigma)._replace(pieces=sigma.stand_in.pieces)
    if sigma.degree != 1:
        return shape_of(sigma)
    # A kinked σ is a line plus its jump, on one cell at each side of 0.
    left, right = map(float, sigma.at_zero)
    table = np.zeros((2, 2, layout.COLUMNS))
    table[..., layout.SLOPE] = left
    return layout.Shape(
        family=0,
        a=0.0,
        b=0.0,
        power=1,
        left=left,
        right=right,
        slope=left,
        jump=right - left,
        bend=0.0,
        bend_jump=0.0,
        knots=np.array([0.0, np.inf]),
        table=table,
        floors=np.zeros(2),
    )


def margin_of(problem: Problem, dual: Array) -> float:
    """How far p·a can be from the tree's function, which may have turned inputs, and a spline in
    the place of σ."""
    sigma = problem.sigma
    axes = PrincipalAxes.of(problem)
    reach, lipschitz = ranges(problem)
    errors = sigma.power * axes.rounding * reach
    errors += lipschitz * problem.parameters.radius * axes.left_out(problem.design)
    if sigma.stand_in is not None:
        errors += sigma.stand_in.error * problem.parameters.reach(problem.design)
    return float(np.abs(dual) @ errors)


class Cover:
    """Boxes in (ξ, r), with ξ on the surface of a box around W×B and inputs in [−1, 1]."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        self.problem = problem
        self.dual = dual
        self.margin = margin_of(problem, dual)
        self.axes = PrincipalAxes.of(problem)
        self._design, self._total = merged_rows(problem, dual)
        sigma = problem.sigma
        landscape = Landscape.first_layer(sigma, self.axes.turned(self._design), problem.parameters)
        self.unit = landscape.unit
        self.size = landscape.size
        self.shape = _shape(sigma)
        features = landscape.features / self.size
        total = self._total * self.size**sigma.power
        noise = ROUNDING * np.abs(total) @ sigma.on_range(self.unit.reach(features))[0]
        self.terms = layout.Terms(plain(features), plain(total), self.unit.geometry, float(noise))

    def first_boxes(self) -> Array:
        """The faces through which rays from 0 leave the box, split into orthants and bands of r."""
        sigma = self.problem.sigma
        low, high = self.unit.corners * np.append(self.axes.stretches, 1.0)
        halves = [
            [(least, 0.0), (0.0, most)] if least < 0 < most else [(least, most)]
            for least, most in zip(low, high, strict=True)
        ]
        bands = [(1.0, 1.0)] if sigma.degree else _BANDS
        is_mirrored = sigma.parity != 0 and self.unit.is_symmetric  # |F(−ξ)| = |F(ξ)|
        parts: list[tuple[tuple[float, float], ...]] = []
        for axis in range(len(low)):
            for sign, end in ((-1, low[axis]), (1, high[axis])):
                if sign * end > 0 and (sign > 0 or not is_mirrored):
                    face = [*halves[:axis], [(end, end)], *halves[axis + 1 :]]
                    parts += itertools.product(*face, bands)
        sides = np.array(parts)
        boxes = np.hstack([sides[:, :, 0], sides[:, :, 1], np.zeros((len(sides), layout.EXTRAS))])
        boxes[:, layout.SIGNS] = _BOTH_SIGNS
        return unexamined(boxes)

    def atoms(self, boxes: Array) -> Neurons:
        """The atoms at the centres, or beside those that lie outside the cone over W×B."""
        parameters = self.problem.parameters
        low, high = corners_of(boxes)
        centre = (low + high) / 2
        theta = self.axes.turned(centre[:, :-1] * parameters.extent, back=True)
        theta, gauge = parameters.to_boundary(theta)
        scales = gauge / centre[:, -1] / self.size
        return Neurons.shallow(theta, self.problem.sigma.effective(scales))

    def appraised(self, boxes: Array) -> Array:
        """With a value for the boxes that only touch the cone, in which the kernels find none."""
        if (unknown := boxes[:, layout.VALUE] == 0).any():
            values = self.atoms(boxes[unknown]).values(self.problem.sigma, self._design)
            boxes[unknown, layout.VALUE] = np.abs(self._total @ values) - self.terms.noise
        return boxes


def corners_of(boxes: Array) -> list[Array]:
    """Views of the lowest and of the highest corners."""
    return np.hsplit(boxes[:, : -layout.EXTRAS], 2)


def unexamined(boxes: Array) -> Array:
    """A copy that knows only which signs are open."""
    boxes = boxes.copy()
    boxes[:, layout.LEVEL] = np.inf
    boxes[:, layout.AXIS] = layout.UNEXAMINED
    return boxes
