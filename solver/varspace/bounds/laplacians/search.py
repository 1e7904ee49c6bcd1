"""Rounds of the programme, each on better edges and with the directions that the last one broke."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varspace.bounds.laplacians import choices
from varspace.bounds.laplacians.effort import Effort, most_nodes
from varspace.bounds.laplacians.graphs import Graphs, growth
from varspace.bounds.laplacians.programme import Optimum, Programme
from varspace.bounds.laplacians.zonotope import Cover, Ellipsoid, Net
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_ACCURACY = 1e-3  # of each programme; the bound is further than that from the minimum
_MOST_ROUNDS = 16
_MOST_STEPS = 150
_FIRST_NODES = 60  # for a bound that a stop cannot take away, if there are many more
_MANY_NODES = 400
_SLOPE_TO_MASS = 4  # about the ratio of the total mass to the steepest slope of the data


@dataclass(frozen=True)
class Round:
    dual: Array  # not yet repaired; its height is about 1
    graphs: Graphs
    cover: Cover
    greatest: float  # at least J on W×B
    is_trial: bool  # on fewer nodes than later rounds will have


class Search:
    """It keeps to the nominal `seconds`. The `priority` is a dual whose largest entries show rows
    that should have a node."""

    def __init__(
        self, problem: Problem, seconds: float, priority: Array | None, clock: Clock
    ) -> None:
        self._problem = problem
        self._seconds = seconds
        self._priority = priority
        self._clock = clock
        self._random = np.random.default_rng(0)
        self.spent = 0.0

    def rounds(self) -> Iterator[Round]:
        problem = self._problem
        count = most_nodes(problem, self._seconds)
        rows = choices.node_rows(problem, count, self._priority, self._clock)
        self.spent += Effort(problem, len(rows)).choosing_nodes
        if len(rows) > _MANY_NODES:
            yield from self._rounds_on(rows[:_FIRST_NODES], is_trial=True)
        if len(rows):
            yield from self._rounds_on(rows, is_trial=False)

    def _rounds_on(self, rows: Indices, is_trial: bool) -> Iterator[Round]:
        problem = self._problem
        effort = Effort(problem, len(rows))
        neighbours = choices.nearest_neighbours(problem, rows, effort.edges)
        directions = choices.first_directions(problem, rows, effort.first_directions, self._random)
        mass = _likely_mass(problem, rows, neighbours)
        if not 0 < mass < np.inf:
            return
        for _ in range(1 if is_trial else _MOST_ROUNDS):
            optimum = self._solve(effort, rows, neighbours, directions, mass)
            if optimum is None:
                return
            generators = optimum.graphs.generators(problem)
            greatest, cover = self._best_cover(effort, generators)
            yield Round(optimum.dual, optimum.graphs, cover, greatest, is_trial)

            neighbours = choices.better_neighbours(problem, optimum)
            further = choices.further_directions(
                problem, directions, generators, effort.further_directions, self._random
            )
            directions = np.vstack([directions, further])
            mass = max(mass, float(optimum.masses.sum()))

    def _solve(
        self, effort: Effort, rows: Indices, neighbours: Indices, directions: Array, mass: float
    ) -> Optimum | None:
        """None if the seconds that are left do not afford it, or if it gives nothing."""
        count = len(directions)
        if self.spent + effort.round(count) > self._seconds or not effort.is_short(count):
            return None
        self._clock.check()
        self.spent += effort.beside_the_steps(count)
        most_steps = min(int((self._seconds - self.spent) / effort.step(count)), _MOST_STEPS)
        programme = Programme(self._problem, rows, neighbours, directions, mass, most_steps)
        optimum = programme.solve(_ACCURACY, self._clock)
        self.spent += programme.steps * effort.step(count)
        conductances = optimum.graphs.conductances
        is_usable = optimum.dual.any() and conductances.any() and np.isfinite(conductances).all()
        return optimum if is_usable else None

    def _best_cover(self, effort: Effort, generators: Array) -> tuple[float, Cover]:
        weights = self._problem.parameters
        covers: list[Cover] = [Ellipsoid.around(weights, generators, self._clock)]
        if (net := Net.finest(weights, effort.net_points)) is not None:
            covers.append(net)
        bounds = [cover.greatest(weights, generators, self._clock) for cover in covers]
        best = int(np.argmin(bounds))
        return bounds[best], covers[best]


def _likely_mass(problem: Problem, rows: Indices, neighbours: Indices) -> float:
    """From the steepest edge, unless a penalty makes that dearer than the free part alone. The
    solver needs only a few more steps if this is a hundred times off."""
    targets = np.append(0.0, (problem.y if problem.loss.takes_labels else problem.remainder)[rows])
    rises = np.abs(targets[:, None] - targets[neighbours[0]])
    mass = _SLOPE_TO_MASS * float((rises / choices.lengths(problem, rows, neighbours[0])).max())
    if problem.loss.is_penalised:
        misfit = problem.misfit
        free_part = 0 * problem.y if problem.loss.takes_labels else problem.y - problem.remainder
        return min(mass, misfit.objective(free_part, 0.0) / misfit.norm_price * growth(problem))
    return mass
