"""A predictor-corrector method over second-order cones. Each loss brings its Newton equations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import SolverFailure
from varspace.master.groups.cones import Cones, Scaling, Vectors

_MOST_STEPS = 100
_TO_THE_EDGE = 0.98  # the share of the longest step that is taken
_MOST_IDLE_STEPS = 3  # without a lower error, once that is acceptable
_ACCEPTABLE = 1e-6  # an error at which rounding may end the method before its goal


@dataclass(frozen=True)
class Point:
    """Or a change in one. The first cones are the atoms'."""

    cones: tuple[Cones, ...]
    own: Array  # the unknowns that only the loss knows of

    @property
    def gap(self) -> float:
        return sum(cones.gap for cones in self.cones)

    def moved(self, change: "Point", step: float) -> "Point":
        pairs = zip(self.cones, change.cones, strict=True)
        return Point(tuple(a.moved(b, step) for a, b in pairs), self.own + step * change.own)


Solver = Callable[[Sequence[Vectors]], Point]
"""From a shift for each set of cones to Newton's step."""


class Conditions(ABC):
    """The conditions that a loss sets at the optimum, besides x∘z = 0 in each cone."""

    @abstractmethod
    def start(self) -> Point: ...

    @abstractmethod
    def figures(self, point: Point) -> tuple[float, float]:
        """The objective, and what the point's failure to meet the conditions adds to the gap."""

    @abstractmethod
    def linearised(self, point: Point, scalings: Sequence[Scaling]) -> Solver:
        """May raise `LinAlgError`."""

    def trusted_step(self, point: Point, change: Point, step: float) -> float:
        """At most `step`, and as far as the linearisation holds."""
        return step

    def least_gap(self, point: Point) -> float:
        """That a step should aim for."""
        return 0.0


def minimise(conditions: Conditions, accuracy: float, clock: Clock) -> Point:
    """A point with this relative gap, or as near it as rounding allows."""
    point = best = conditions.start()
    least = math.inf
    idle = 0
    with suppress(FloatingPointError, np.linalg.LinAlgError):
        for _ in range(_MOST_STEPS):
            objective, unmet = conditions.figures(point)
            error = (abs(point.gap) + unmet) / objective
            idle = 0 if error < least else idle + 1
            if error < least:
                best = point
                least = error
            if least <= accuracy or (idle >= _MOST_IDLE_STEPS and least <= _ACCEPTABLE):
                break
            clock.check()
            point = _stepped(conditions, point)
    if not least <= max(accuracy, _ACCEPTABLE):
        raise SolverFailure(f"the group programme stalls at a gap of {least:.1e}")
    return best


def _stepped(conditions: Conditions, point: Point) -> Point:
    """How far a step straight to the optimum gets decides where on the path the real one aims."""
    scalings = [Scaling(cones) for cones in point.cones]
    solve = conditions.linearised(point, scalings)

    def longest(change: Point) -> float:
        return min(map(Scaling.longest_step, scalings, change.cones))

    trial = solve([scaling.to_the_optimum() for scaling in scalings])
    left = point.moved(trial, min(longest(trial), 1.0)).gap / point.gap
    aim = min(max(left**3 * point.gap, conditions.least_gap(point)), point.gap)
    mu = aim / sum(len(cones.t) for cones in point.cones)

    pairs = zip(scalings, trial.cones, strict=True)
    change = solve([scaling.to_the_path(mu, tried) for scaling, tried in pairs])
    step = min(_TO_THE_EDGE * longest(change), 1.0)
    return point.moved(change, conditions.trusted_step(point, change, step))
