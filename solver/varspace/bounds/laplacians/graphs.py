"""Two directed graphs on the data, and the bound on a height that they give."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.rounding import ranges
from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON, TERM_ULPS
from varspace.model.problem import Problem

GROUND = 0
"""The node at which every neuron is 0. Its row of the design is 0, the bias's entry included."""

SIDES = np.array([1.0, -1.0])
"""The charges of the first graph are the dual p, and those of the second are −p."""


def growth(problem: Problem) -> float:
    """Λ^(L − 1), the most by which all layers multiply J. It is inf if σ has no Λ."""
    each = problem.sigma.variation_growth
    if each is None:
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.float64(each) ** (problem.depth - 1))


def may_be_negative(problem: Problem, neighbours: Indices) -> Mask:
    """Which conductances may. A kinked σ bends only at 0, so those to the ground may."""
    to_ground = neighbours == GROUND
    return to_ground & (problem.sigma.degree == 1)


def points_of(problem: Problem, rows: Indices) -> Array:
    """The design at the nodes: the ground, and then these rows."""
    return np.vstack([np.zeros(problem.d + 1), problem.design[rows]])


@dataclass(frozen=True)
class Graphs:
    """Graph s has an edge of weight `conductances[s, i, k]` from node i to `neighbours[s, i, k]`.

    Its Laplacian is (Lu)_i = Σ_j c_ij·(u_i − u_j), and J(u) is half the sum of all |(Lu)_i|.
    """

    rows: Indices  # of the problem, one for each node after the ground
    neighbours: Indices
    conductances: Array

    @staticmethod
    def read(problem: Problem, evidence: Witness) -> "Graphs":
        """Raises ValueError or KeyError unless these arrays are graphs on this problem."""
        rows = evidence["rows"]
        neighbours = evidence["neighbours"]
        conductances = evidence["conductances"]
        if rows.ndim != 1 or neighbours.ndim != 3 or neighbours.shape != conductances.shape:
            raise ValueError("the arrays have the wrong shapes")
        if neighbours.shape[:2] != (len(SIDES), len(rows) + 1):
            raise ValueError("the graphs do not have a node for each row")
        if not (_are_places(rows, len(problem.y)) and _are_places(neighbours, len(rows) + 1)):
            raise ValueError("an index is out of range")
        if len(np.unique(problem.distinct_design[1][rows])) < len(rows):
            raise ValueError("an input has two nodes")
        is_allowed = (conductances >= 0) | may_be_negative(problem, neighbours)
        if conductances.dtype.kind != "f" or not is_allowed.all():
            raise ValueError("a conductance is negative")
        return Graphs(rows, neighbours, conductances)

    @property
    def stars(self) -> int:
        """The rows of both Laplacians."""
        return len(SIDES) * (len(self.rows) + 1)

    def arrays(self) -> Witness:
        return {"rows": self.rows, "neighbours": self.neighbours, "conductances": self.conductances}

    def generators(self, problem: Problem) -> Array:
        """The vectors g_r with J(design·θ) = Σ |g_r·θ|: half the rows of each L·design."""
        points = points_of(problem, self.rows)
        generators = np.zeros((*self.neighbours.shape[:2], problem.d + 1))
        for k in range(self.neighbours.shape[2]):  # in turn, since d may be large
            steps = points - points[self.neighbours[:, :, k]]
            generators += self.conductances[:, :, k, None] * steps
        return generators.reshape(-1, problem.d + 1) / 2

    def height(self, problem: Problem, dual: Array, greatest: float) -> float:
        """A bound on h_L(dual), if `greatest` bounds Σ |g_r·θ| on W×B.

        What the charges miss of ±p flows along further edges to or from the ground. Each unit of
        that adds at most half the node's reach to J. Rows without a node are left to their ranges.
        """
        place = problem.distinct_design[1]
        totals = np.bincount(place, dual)[place[self.rows]]
        missed = np.abs(SIDES[:, None] * totals - self._charges()[:, 1:]).sum(axis=0)
        mending = missed @ problem.parameters.reach(problem.design[self.rows]) / 2
        has_no_node = ~np.isin(place, place[self.rows]) & (dual != 0)
        rest = np.abs(dual[has_no_node]) @ ranges(problem)[0][has_no_node]
        return float(growth(problem) * (greatest + mending + self._rounding(problem)) + rest)

    def _charges(self) -> Array:
        """The column sums of each Laplacian: what leaves a node, less what arrives."""
        count = len(self.rows) + 1
        arriving = [
            np.bincount(ends.ravel(), weights.ravel(), count)
            for ends, weights in zip(self.neighbours, self.conductances, strict=True)
        ]
        return self.conductances.sum(axis=2) - arriving

    def _rounding(self, problem: Problem) -> float:
        """No sum above has more terms than there are edges and inputs, and an edge enters each
        with at most its conductance times the sizes of its ends."""
        sizes = np.abs(points_of(problem, self.rows)) @ problem.parameters.extent
        total = (np.abs(self.conductances) * (sizes[:, None] + sizes[self.neighbours])).sum()
        return float((2 * self.conductances.size + problem.d + TERM_ULPS) * EPSILON * total)


def _are_places(indices: np.ndarray, count: int) -> bool:
    return indices.dtype.kind == "i" and bool(((indices >= 0) & (indices < count)).all())
