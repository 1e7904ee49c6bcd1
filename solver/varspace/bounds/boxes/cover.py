"""The space that the smooth tree covers with boxes, and the atoms that its points stand for."""

import itertools

import numpy as np

from varspace.bounds.base import merged_rows
from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.principal_axes import PrincipalAxes
from varspace.bounds.boxes.relaxations import shape_of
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
    (left, right), table = map(float, sigma.at_zero), np.zeros((2, 2, layout.THIRD + 1))
    table[..., layout.SLOPE] = left
    tables = np.array([0.0, np.inf]), table, np.zeros(2)
    return layout.Shape(0, 0.0, 0.0, 1, left, right, left, right - left, 0.0, 0.0, *tables)


class Cover:
    """Boxes in (ξ, r), with ξ on the surface of a box around W×B and inputs in [−1, 1]."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        design, total = merged_rows(problem, dual)
        self._sigma, self._parameters = problem.sigma, problem.parameters
        self._design, self._total = design, total
        self.axes = PrincipalAxes.of(problem)
        landscape = Landscape.first_layer(self._sigma, self.axes.turned(design), self._parameters)
        self.unit, self.size, self.shape = landscape.unit, landscape.size, _shape(self._sigma)
        features, total = landscape.features / self.size, total * self.size**self._sigma.power
        noise = ROUNDING * np.abs(total) @ self._sigma.on_range(self.unit.reach(features))[0]
        self.terms = layout.Terms(plain(features), plain(total), self.unit.geometry, float(noise))

    def first_boxes(self) -> Array:
        """The faces through which rays from 0 leave the box, split into orthants and bands of r."""
        low, high = self.unit.corners * np.append(self.axes.stretches, 1.0)
        halves = [
            [(least, 0.0), (0.0, most)] if least < 0 < most else [(least, most)]
            for least, most in zip(low, high, strict=True)
        ]
        bands = [(1.0, 1.0)] if self._sigma.degree else _BANDS
        is_mirrored = self._sigma.parity != 0 and self.unit.is_symmetric  # |F(−ξ)| = |F(ξ)|
        sides = np.array([
            box
            for axis in range(len(low))
            for sign, end in ((-1, low[axis]), (1, high[axis]))
            if sign * end > 0 and (sign > 0 or not is_mirrored)
            for box in itertools.product(*halves[:axis], [(end, end)], *halves[axis + 1 :], bands)
        ])  # fmt: skip
        boxes = np.hstack([sides[:, :, 0], sides[:, :, 1], np.zeros((len(sides), layout.EXTRAS))])
        boxes[:, layout.SIGNS] = _BOTH_SIGNS
        return unexamined(boxes)

    def atoms(self, boxes: Array) -> Neurons:
        """The atoms at the centres, or beside those that lie outside the cone over W×B."""
        centre = sum(corners_of(boxes), np.zeros(1)) / 2
        theta = self.axes.turned(centre[:, :-1] * self._parameters.extent, back=True)
        theta, gauge = self._parameters.to_boundary(theta)
        return Neurons.shallow(theta, self._sigma.effective(gauge / centre[:, -1] / self.size))

    def appraised(self, boxes: Array) -> Array:
        """With a value for the boxes that only touch the cone, in which the kernels find none."""
        if (unknown := boxes[:, layout.VALUE] == 0).any():
            values = self.atoms(boxes[unknown]).values(self._sigma, self._design)
            boxes[unknown, layout.VALUE] = np.abs(self._total @ values) - self.terms.noise
        return boxes


def corners_of(boxes: Array) -> list[Array]:
    """Views of the lowest and of the highest corners."""
    return np.hsplit(boxes[:, : -layout.EXTRAS], 2)


def unexamined(boxes: Array) -> Array:
    """A copy that knows only which signs are open."""
    boxes = boxes.copy()
    boxes[:, [layout.LEVEL, layout.AXIS]] = np.inf, layout.UNEXAMINED
    return boxes
