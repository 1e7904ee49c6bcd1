"""Rules for a dual, as a certificate saves them; and the height that follows from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.rounding import ranges
from varspace.bounds.rules import tree
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.majorant import Majorant, sides_of
from varspace.bounds.rules.polytope import MOST_TANGENTS, Polytope, has_few_inputs
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.activations.formulas import kink
from varspace.model.problem import Problem

SIDES = ("plus", "minus")
MOST_LINES = 60_000  # of a polytope: with more, the checker would need minutes
MOST_ENTRIES = 20_000_000  # of the rules as a dense matrix, and of the vertices' atoms


@dataclass(frozen=True, eq=False)
class RuleSet:
    """The majorants of both sides, on the inputs of some rows. Other inputs are left to their
    ranges. A `polytope` bounds the majorants, or else a tree does."""

    problem: Problem
    dual: Array
    rows: Indices
    majorants: list[Majorant]
    polytope: Polytope | None = None

    @staticmethod
    def of(
        problem: Problem, dual: Array, rows: Indices, rules: list[tuple[Clusters, Array]]
    ) -> "RuleSet":
        """From any gains, for the clusters of each side."""
        place = problem.distinct_design[1]
        sides = sides_of(problem.sigma, np.bincount(place, dual).astype(float)[place[rows]])
        majorants = [Majorant.of(*side, *own) for side, own in zip(sides, rules, strict=True)]
        return RuleSet(problem, dual, rows, majorants)

    @staticmethod
    def read(problem: Problem, dual: Array, evidence: Witness) -> "RuleSet":
        """Raises ValueError unless the arrays fit the problem and each other."""
        rows = _indices(evidence, "rows", 1, len(problem.y))
        if len(np.unique(problem.distinct_design[1][rows])) < len(rows):
            raise ValueError("the evidence lists an input twice")
        rules = [_rules(evidence, side, len(rows)) for side in SIDES]
        polytope = _polytope(problem, problem.design[rows], evidence)
        return replace(RuleSet.of(problem, dual, rows, rules), polytope=polytope)

    def _arrays(self) -> Witness:
        arrays: Witness = {"rows": self.rows}
        for side, majorant in zip(SIDES, self.majorants, strict=True):
            arrays[f"{side}_places"] = majorant.clusters.places
            arrays[f"{side}_gains"] = majorant.gains
        return arrays

    def evidence(self) -> Witness:
        """Without the tree, which is large, and follows from the rules and the height."""
        if self.polytope is None:
            return self._arrays()
        return self._arrays() | {"tangents": self.polytope.tangents}

    @cached_property
    def allowance(self) -> float:
        """How far |p·a| can be above the greatest computed Φ."""
        problem = self.problem
        place = problem.distinct_design[1]
        of_inputs = ranges(problem.at_depth(2))[0][self.rows]
        is_other = ~np.isin(place, place[self.rows]) & (self.dual != 0)
        rest = float(np.abs(self.dual[is_other]) @ ranges(problem)[0][is_other])
        return rest + float(np.max([each.allowance(of_inputs) for each in self.majorants]))

    @cached_property
    def at_vertices(self) -> list[Array]:
        """For each side, Φ at each vertex's atom and at its negative."""
        assert self.polytope is not None
        atoms = kink(self.problem.sigma.at_zero, self.polytope.design @ self.polytope.vertices.T)
        return [majorant.at(atoms) for majorant in self.majorants]

    @property
    def height_at_vertices(self) -> float:
        return float(np.max(self.at_vertices, initial=0.0)) + self.allowance

    def forest(self, clock: Clock) -> tree.Forest:
        design = self.problem.design[self.rows]
        return tree.Forest(self.problem, design, self.majorants, self.allowance, clock)

    def height(self, goal: float, clock: Clock) -> float:
        """A tree is grown only as far as the goal asks."""
        if self.polytope is None:
            forest = self.forest(clock)
            forest.lower(goal, 2 * tree.MOST_BOXES)
            height = forest.height
        else:
            height = self.height_at_vertices
        return math.inf if math.isnan(height) else height

    def witness(self, goal: float, clock: Clock) -> Witness:
        """The checker finds the vertices itself. Raises ValueError if no tree reaches the goal."""
        witness = self._arrays()
        if self.polytope is not None:
            return witness | {"normals": self.polytope.normals}
        if (trees := self.forest(clock).witnesses(goal)) is None:
            raise ValueError("the rules do not prove the height")
        for side, arrays in zip(SIDES, trees, strict=True):
            witness |= {f"{side}_{name}": array for name, array in arrays.items()}
        return witness


def _array(evidence: Witness, name: str, kind: str, axes: int) -> np.ndarray:
    array = evidence.get(name)
    if array is None or array.dtype.kind != kind or array.ndim != axes:
        raise ValueError(f"the evidence has no array {name!r} of the right type and shape")
    return array


def _indices(evidence: Witness, name: str, axes: int, count: int) -> Indices:
    array = _array(evidence, name, "i", axes)
    if not (array.size and array.min() >= 0 and array.max() < count):
        raise ValueError(f"the evidence's {name!r} is empty or out of range")
    return array


def _rules(evidence: Witness, side: str, terms: int) -> tuple[Clusters, Array]:
    places = _indices(evidence, f"{side}_places", 2, terms)
    gains = _array(evidence, f"{side}_gains", "f", 3)
    clusters = Clusters(places, max(gains.shape[1].bit_length() - 1, 0))
    if gains.shape != clusters.shape or clusters.size > places.shape[1]:
        raise ValueError("the evidence's gains do not fit its clusters")
    if len(gains) * gains.shape[1] * terms > MOST_ENTRIES:
        raise ValueError("the evidence has too many rules")
    return clusters, gains


def _polytope(problem: Problem, design: Array, evidence: Witness) -> Polytope | None:
    """Each tangent is moved to touch W×B, so that it cuts nothing off."""
    parameters = problem.parameters
    if "tangents" not in evidence:
        if problem.d > tree.MOST_INPUTS:
            raise ValueError("a tree cannot have so many inputs")
        return None
    tangents = _array(evidence, "tangents", "f", 2)
    if tangents.shape[1] != problem.d + 1 or len(tangents) > MOST_TANGENTS:
        raise ValueError("the evidence's tangents do not fit the problem")
    supports = parameters.support(tangents)[:, None]
    if not (np.isfinite(supports) & (supports > 0)).all():
        raise ValueError("a tangent of the evidence has no side")
    polytope = Polytope(parameters, design, tangents / supports)
    if not is_listable(polytope):
        raise ValueError("the evidence's polytope has too many vertices")
    return polytope


def is_listable(polytope: Polytope) -> bool:
    if not has_few_inputs(polytope.parameters):
        return False
    return polytope.lines <= min(MOST_LINES, MOST_ENTRIES / len(polytope.design))
