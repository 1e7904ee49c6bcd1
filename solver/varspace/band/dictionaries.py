"""Finite dictionaries that are exact at the data, and that can be made exact at one more point."""

from abc import ABC, abstractmethod

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import SAME_OBJECTIVE
from varspace.model import arrangement
from varspace.model.activations.formulas import kink
from varspace.model.charts import Chart, exact_chart
from varspace.model.network.network import with_ones
from varspace.model.problem import Problem

_MOST_ROWS = {1: 1000, 2: 60, 3: 20}  # by d: the programme is dense, with O(N^d) atoms
MOST_RAMP_ROWS = 150  # there are N² ramps


class ExactDictionary(ABC):
    """An atom is a row of parameters. Points are in the units that the first layer sees."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @abstractmethod
    def at_the_data(self) -> Array: ...

    @abstractmethod
    def through(self, point: Array) -> Array:
        """The further atoms that bend at this point."""

    @abstractmethod
    def values(self, points: Array, atoms: Array) -> Array: ...

    @abstractmethod
    def term_sizes(self, atoms: Array) -> Array:
        """For each atom, the largest term in its values at the data, which sets their rounding."""


class Vertices(ExactDictionary):
    """Of a polytope W×B cut by the data's hyperplanes, for kinked σ at depth 2."""

    def at_the_data(self) -> Array:
        return arrangement.exact_dictionary(self._problem.parameters, self._problem.design)

    def through(self, point: Array) -> Array:
        problem = self._problem
        design = with_ones(point[None])
        cut = design if problem.d == 1 else np.vstack([problem.design, design])
        theta = arrangement.exact_dictionary(problem.parameters, cut)
        size = problem.parameters.extent @ abs(design[0])
        return theta[np.abs(theta @ design[0]) <= SAME_OBJECTIVE * size]

    def values(self, points: Array, atoms: Array) -> Array:
        return kink(self._problem.sigma.at_zero, with_ones(points) @ atoms.T)

    def term_sizes(self, atoms: Array) -> Array:
        problem = self._problem
        return problem.sigma.lipschitz * np.abs(atoms) @ np.abs(problem.design).max(axis=0)


class Ramps(ExactDictionary):
    """Rows (facing, start, end), the last two as distances from where the ramp vanishes."""

    def __init__(self, problem: Problem, chart: Chart) -> None:
        super().__init__(problem)
        self._chart = chart
        self._x = np.unique(problem.inputs[:, 0])

    def _between(self, first: Array, second: Array) -> Array:
        ramps = []
        for facing in (1.0, -1.0):
            one, other = np.meshgrid(*(self._chart.distances(x, facing) for x in (first, second)))
            starts = np.minimum(one, other).ravel()
            ends = np.maximum(one, other).ravel()
            rows = np.column_stack([np.full(len(ends), facing), starts, ends])
            ramps.append(rows[(starts > 0) & (starts < ends)])
        return np.unique(np.vstack(ramps), axis=0)

    def at_the_data(self) -> Array:
        return np.vstack([[[1.0, 0, 2], [-1.0, 0, 2]], self._between(self._x, self._x)])

    def through(self, point: Array) -> Array:
        if not self._chart.holds(point):
            raise InputError(
                "the deep band is known only on the data's side of ±max |b| / max |w|; "
                "ask for points nearer the data, or fit with another " + option("bias")
            )
        return self._between(self._x, point)

    def values(self, points: Array, atoms: Array) -> Array:
        x = points[:, 0]
        facing, start, end = atoms.T
        rightwards, leftwards = (self._chart.distances(x, side)[:, None] for side in (1.0, -1.0))
        u = np.where(facing > 0, rightwards, leftwards)
        ramps = np.minimum(u - start, (end - start) / end * u).clip(0)
        return self._chart.gains(x)[:, None] * ramps

    def term_sizes(self, atoms: Array) -> Array:
        return np.full(len(atoms), 2 * self._chart.gains(self._x).max())


def exact_dictionary(problem: Problem) -> ExactDictionary | None:
    """None if there is none, or if it is too large."""
    if problem.sigma.degree != 1 or problem.has_several_outputs:
        return None
    if problem.depth == 2:
        is_small = len(problem.y) <= _MOST_ROWS.get(problem.d, 0)
        return Vertices(problem) if is_small and problem.parameters.is_polytope else None
    chart = exact_chart(problem)
    return Ramps(problem, chart) if chart is not None and len(problem.y) <= MOST_RAMP_ROWS else None
