"""The size of a round's programme, and the nominal seconds that it takes."""

import math
from bisect import bisect_right
from dataclasses import dataclass

from varspace.model.problem import Problem

# Measured seconds of one Newton step.
_PER_STEP = 2e-3
_PER_SLOPE = 5e-8  # for each edge and direction
_PER_PAIR_OF_EDGES = 8e-8  # of one star
_PER_ENTRY = 6e-9  # of the reduced matrix
_PER_PRODUCT = 1e-11  # in its factorisation, for the cube of its size
_PER_SLACK = 2e-7  # of the loss
# And of the work between two programmes.
_STEPS_TO_SET_UP = 4
_PER_NET_TERM = 3e-9
_PER_GENERATOR_ENTRY = 1e-6  # for the ellipsoid and for new directions
_PER_DISTANCE = 2e-9  # between two rows, for each input and for four more

_LONGEST_STEP = 0.4  # it does not look at the clock; this also keeps the memory small
_SPARE = 1.2  # since a round may take more steps than usual
_NET_TERMS = 2**24
_MOST_EDGES = 20
_MOST_DIRECTIONS = 64  # that one round adds


@dataclass(frozen=True)
class Effort:
    problem: Problem
    nodes: int  # without the ground

    @property
    def edges(self) -> int:
        """Of each star. Few carry flow in the end, and each round exchanges the others."""
        d = self.problem.d
        return min(6 if d == 1 else 2 * d + 8, _MOST_EDGES, self.nodes)

    @property
    def first_directions(self) -> int:
        return 2 if self.problem.d == 1 else min(10 * self.problem.d, _MOST_DIRECTIONS)

    @property
    def further_directions(self) -> int:
        return min(10 * self.problem.d - 8, _MOST_DIRECTIONS)

    @property
    def net_points(self) -> int:
        return _NET_TERMS // (self._stars + 10 * self.problem.d)

    @property
    def _stars(self) -> int:
        return 2 * (self.nodes + 1)

    @property
    def choosing_nodes(self) -> float:
        return _PER_DISTANCE * self.nodes * len(self.problem.y) * (self.problem.d + 4)

    def step(self, directions: int) -> float:
        problem = self.problem
        border = directions + problem.free_basis.shape[1]
        size = self.nodes * (1 if problem.loss.interpolates else 2) + border
        rows = len(problem.y) * self.nodes / len(problem.distinct_design[0])
        slacks_of_a_row = 16 if problem.loss.kind == "logistic" else 2
        return (
            _PER_STEP
            + self._stars * self.edges * (_PER_SLOPE * border + _PER_PAIR_OF_EDGES * self.edges)
            + _PER_ENTRY * size**2
            + _PER_PRODUCT * size**3
            + _PER_SLACK * rows * slacks_of_a_row
        )

    def is_short(self, directions: int) -> bool:
        return self.step(directions) <= _LONGEST_STEP

    def beside_the_steps(self, directions: int) -> float:
        d = self.problem.d
        of_net = _PER_NET_TERM * _NET_TERMS * (d > 2)  # with fewer inputs it is small
        of_generators = _PER_GENERATOR_ENTRY * self._stars * (d + 1)
        of_edges = _PER_DISTANCE * self._stars * self.nodes * (d + 4)
        return _STEPS_TO_SET_UP * self.step(directions) + of_net + of_generators + of_edges

    def round(self, directions: int) -> float:
        """With the usual number of steps."""
        steps = 16 + math.sqrt(self.nodes)
        return steps * self.step(directions) + self.beside_the_steps(directions)


def most_nodes(problem: Problem, seconds: float) -> int:
    """On which two rounds should fit into these seconds. The second round gains a few hundredths,
    and the third less than more nodes would."""

    def is_too_many(nodes: int) -> bool:
        effort = Effort(problem, nodes)
        first = effort.first_directions
        second = first + effort.further_directions
        cost = effort.choosing_nodes + _SPARE * (effort.round(first) + effort.round(second))
        return cost > seconds or not effort.is_short(second)

    counts = range(1, len(problem.distinct_design[0]) + 1)
    return bisect_right(counts, False, key=is_too_many)
