"""Rules for a dual, as a certificate saves them; and the height that follows from them."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.rounding import ranges
from varspace.bounds.rules import tree
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.majorant import SIGNS, Majorant, Path, paths_from
from varspace.bounds.rules.polytope import MOST_TANGENTS, Polytope, has_few_inputs
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import ROUNDING
from varspace.model.activations.formulas import kink
from varspace.model.problem import Problem

MOST_LINES = 60_000  # of a polytope: with more, the checker would need minutes
MOST_ENTRIES = 20_000_000  # of the rules as a dense matrix, and of the vertices' atoms


_SIGN_NAMES = {1: "plus_", -1: "minus_"}


class SideRules(NamedTuple):
    clusters: Clusters
    gains: dict[Path, Array]  # (clusters, histories, terms), in the order of `paths_from`


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Any gains for both sides, on the inputs of some rows. Other inputs are left to their ranges.
    A `polytope` bounds the majorants, or else a tree does."""

    problem: Problem
    dual: Array
    rows: Indices
    sides: list[SideRules]
    polytope: Polytope | None = None

    @staticmethod
    def read(problem: Problem, dual: Array, evidence: Witness) -> "RuleSet":
        """Raises ValueError unless the arrays fit the problem and each other."""
        rows = _indices(evidence, "rows", 1, len(problem.y))
        if len(np.unique(problem.distinct_design[1][rows])) < len(rows):
            raise ValueError("the evidence lists an input twice")
        sides = [_rules(evidence, sign, levels_of(problem), len(rows)) for sign in SIGNS]
        return RuleSet(
            problem, dual, rows, sides, _polytope(problem, problem.design[rows], evidence)
        )

    def _arrays(self) -> Witness:
        arrays: Witness = {"rows": self.rows}
        for sign, side in zip(SIGNS, self.sides, strict=True):
            arrays[_name((sign,), "places")] = side.clusters.places
            arrays |= {_name(path, "gains"): gains for path, gains in side.gains.items()}
        return arrays

    def evidence(self) -> Witness:
        """Without the tree, which is large, and follows from the rules and the height."""
        if self.polytope is None:
            return self._arrays()
        return self._arrays() | {"tangents": self.polytope.tangents}

    @cached_property
    def _of_every_path(self) -> dict[Path, Majorant]:
        place = self.problem.distinct_design[1]
        totals = np.bincount(place, self.dual).astype(float)[place[self.rows]]
        left, right = self.problem.sigma.at_zero
        majorants: dict[Path, Majorant] = {}
        for side in self.sides:
            for path, gains in side.gains.items():
                outer = majorants.get(path[:-1]) or Majorant.of_dual(totals, side.clusters)
                majorants[path] = outer.through(path[-1] * left, path[-1] * right, gains)
        return majorants

    @property
    def majorants(self) -> dict[Path, Majorant]:
        """Of the whole paths, whose arguments are mixtures of the first layer's neurons."""
        return {path: self._of_every_path[path] for path in whole_paths(self.problem)}

    @cached_property
    def allowance(self) -> float:
        """How far |p·a| can be above the greatest computed Φ."""
        problem = self.problem
        place = problem.distinct_design[1]
        is_other = ~np.isin(place, place[self.rows]) & (self.dual != 0)
        rest = float(np.abs(self.dual[is_other]) @ ranges(problem)[0][is_other])
        so_far: dict[Path, float] = {(): 0.0}
        for path, majorant in self._of_every_path.items():
            of_inputs = ranges(problem.at_depth(problem.depth - len(path)))[0][self.rows]
            so_far[path] = so_far[path[:-1]] + float(majorant.shortfall @ of_inputs)
        return rest + float(np.max(list(so_far.values())))

    @cached_property
    def at_vertices(self) -> list[Array]:
        """For each whole path, Φ at each vertex's atom and at its negative."""
        assert self.polytope is not None
        atoms = kink(self.problem.sigma.at_zero, self.polytope.design @ self.polytope.vertices.T)
        return [majorant.at(atoms) for majorant in self.majorants.values()]

    @property
    def height_at_vertices(self) -> float:
        return float(np.max(self.at_vertices, initial=0.0)) + self.allowance

    def forest(self, clock: Clock) -> tree.Forest:
        design = self.problem.design[self.rows]
        majorants = list(self.majorants.values())
        return tree.Forest(self.problem, design, majorants, self.allowance, clock)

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
        for path, arrays in zip(self.majorants, trees, strict=True):
            witness |= {_name(path, name): array for name, array in arrays.items()}
        return witness


def levels_of(problem: Problem) -> int:
    """Rules pass every hidden layer but the first."""
    return problem.depth - 2


def whole_paths(problem: Problem) -> list[Path]:
    return list(itertools.product(SIGNS, repeat=levels_of(problem)))


def _name(path: Path, array: str) -> str:
    return "".join(_SIGN_NAMES[sign] for sign in path) + array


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


def _rules(evidence: Witness, sign: int, levels: int, rows: int) -> SideRules:
    places = _indices(evidence, _name((sign,), "places"), 2, rows)
    paths = paths_from((sign,), levels)
    gains = {path: _array(evidence, _name(path, "gains"), "f", 3) for path in paths}
    clusters = Clusters(places, max(gains[paths[0]].shape[1].bit_length() - 1, 0))
    count, patterns, terms = clusters.shape
    do_fit = all(gains[path].shape == (count, patterns ** len(path), terms) for path in paths)
    if not do_fit or clusters.size > terms:
        raise ValueError("the evidence's gains do not fit its clusters")
    if sum(count * patterns ** len(path) * rows for path in paths) > MOST_ENTRIES:
        raise ValueError("the evidence has too many rules")
    return SideRules(clusters, gains)


def _polytope(problem: Problem, design: Array, evidence: Witness) -> Polytope | None:
    """A saved tangent only says in which direction the ball is touched. The plane is made anew, so
    that it cuts nothing off."""
    parameters = problem.parameters
    if "tangents" not in evidence:
        if problem.d > tree.MOST_INPUTS:
            raise ValueError("a tree cannot have so many inputs")
        return None
    tangents = _array(evidence, "tangents", "f", 2)
    if tangents.shape[1] != problem.d + 1 or len(tangents) > MOST_TANGENTS:
        raise ValueError("the evidence's tangents do not fit the problem")
    planes = parameters.normals(tangents)[0]
    if not (np.abs(parameters.support(planes) - 1) <= ROUNDING).all():
        raise ValueError("a tangent of the evidence has no direction")
    polytope = Polytope(parameters, design, planes)
    if not is_listable(polytope):
        raise ValueError("the evidence's polytope has too many vertices")
    return polytope


def is_listable(polytope: Polytope) -> bool:
    if not has_few_inputs(polytope.parameters):
        return False
    return polytope.lines <= min(MOST_LINES, MOST_ENTRIES / len(polytope.design))
