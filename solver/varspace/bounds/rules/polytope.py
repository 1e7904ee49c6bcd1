"""A polytope around W×B, cut by the data's kinks. The hull of its vertices' atoms holds K_2."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import FINEST
from varspace.model import arrangement
from varspace.model.weights import ParameterSet

MOST_TANGENTS = 600
NEW_TANGENTS = 60  # at each tightening
_FIRST_TANGENTS = 48
_MOST_INPUTS_OF_A_POLYTOPE = 4  # vertices number N^d
_MOST_INPUTS_OF_A_ROUND_SET = 2
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def has_few_inputs(parameters: ParameterSet) -> bool:
    most = _MOST_INPUTS_OF_A_POLYTOPE if parameters.is_polytope else _MOST_INPUTS_OF_A_ROUND_SET
    return parameters.d <= most


@dataclass(frozen=True, eq=False)
class Polytope:
    """W×B itself, or for a round set its box less all beyond the planes tangent·θ = 1."""

    parameters: ParameterSet
    design: Array
    tangents: Array

    @staticmethod
    def around(parameters: ParameterSet, design: Array) -> "Polytope":
        """A round set is first touched along a spiral, whose points are spread evenly."""
        if parameters.is_polytope:
            return Polytope(parameters, design, np.zeros((0, parameters.d + 1)))
        heights = np.linspace(-1, 1, 2 * _FIRST_TANGENTS + 1)[1::2]
        angles = _GOLDEN_ANGLE * np.arange(_FIRST_TANGENTS)
        radii = np.sqrt(1 - heights**2)
        spiral = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
        spiral = spiral[:, : parameters.d + 1]  # with one input, its shadow serves
        return Polytope(parameters, design, parameters.normals(spiral)[0])

    @property
    def lines(self) -> int:
        """How many are clipped to find the vertices."""
        return arrangement.vertex_work(self.parameters, len(self.design) + len(self.tangents))

    @cached_property
    def vertices(self) -> Array:
        if self.parameters.is_polytope:
            return arrangement.exact_dictionary(self.parameters, self.design)
        return arrangement.vertices(self.parameters, self.design, self.tangents)

    @property
    def normals(self) -> Array:
        """Of its slanted facets, in unit coordinates. The checker knows the box."""
        normals = np.vstack([arrangement.facets(self.parameters)[0], self.tangents])
        return (normals * self.parameters.extent)[np.count_nonzero(normals, axis=1) > 1]

    def tightened(self, harm: Array) -> "Polytope | None":
        """Without the vertices outside W×B that do the most harm; None if none does any."""
        if self.parameters.is_polytope or len(self.tangents) + NEW_TANGENTS > MOST_TANGENTS:
            return None
        is_outside = self.parameters.gauges(self.vertices)[0] > 1 + FINEST
        harmful = np.flatnonzero(is_outside & (harm > 0))
        if not len(harmful):
            return None
        worst = harmful[np.argsort(-harm[harmful])[:NEW_TANGENTS]]
        new = self.parameters.normals(self.vertices[worst])[0]
        return replace(self, tangents=np.unique(np.vstack([self.tangents, new]), axis=0))
