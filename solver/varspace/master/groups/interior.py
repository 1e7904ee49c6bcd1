"""A predictor-corrector method over second-order cones. Each loss brings its Newton equations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import SolverFailure

_MOST_STEPS = 100
_TO_THE_EDGE = 0.98  # the share of the longest step that is taken
_GAP_PER_UNMET = 0.05  # the least that a step aims for
_MOST_IDLE_STEPS = 3  # without a lower error, once that is acceptable
_ACCEPTABLE = 1e-6  # an error at which rounding may end the method before its goal


@dataclass(frozen=True)
class Point:
    """Or a change in one. The first cones are the atoms'."""

    cones: tuple[Any, ...]  # `Cones` or `Rays`
    own: Array  # the unknowns that only the loss knows of

    @property
    def gap(self) -> float:
        return sum(cones.gap for cones in self.cones)

    def moved(self, change: "Point", step: float) -> "Point":
        pairs = zip(self.cones, change.cones, strict=True)
        return Point(tuple(a.moved(b, step) for a, b in pairs), self.own + step * change.own)


Solver = Callable[[Sequence[Any]], Point]
"""From a shift for each set of cones to Newton's step."""


class Conditions(ABC):
    """The conditions that a loss sets at the optimum, besides x∘z = 0 in each cone."""

    @abstractmethod
    def figures(self, point: Point) -> tuple[float, float]:
        """What the gap is measured against, such as the objective; and what the point's failure
        to meet the conditions adds to the gap."""

    @abstractmethod
    def linearised(self, point: Point, scalings: Sequence[Any]) -> Solver:
        """May raise `LinAlgError`."""


def minimise(conditions: Conditions, start: Point, accuracy: float, clock: Clock) -> Point:
    """A point with this relative gap, or as near it as rounding allows."""
    point = best = start
    least = math.inf
    idle = 0
    with suppress(FloatingPointError, np.linalg.LinAlgError):
        for _ in range(_MOST_STEPS):
            yardstick, unmet = conditions.figures(point)
            error = (abs(point.gap) + unmet) / yardstick
            idle = 0 if error < least else idle + 1
            if error < least:
                best = point
                least = error
            if least <= accuracy or (idle >= _MOST_IDLE_STEPS and least <= _ACCEPTABLE):
                break
            clock.check()
            point = _stepped(conditions, point, unmet)
    if not least <= max(accuracy, _ACCEPTABLE):
        raise SolverFailure(f"the group programme stalls at a gap of {least:.1e}")
    return best


def _stepped(conditions: Conditions, point: Point, unmet: float) -> Point:
    """How far a step straight to the optimum gets decides where on the path the real one aims.
    The cones must not close while the other conditions are far from being met."""
    scalings = [cones.scaling() for cones in point.cones]
    solve = conditions.linearised(point, scalings)

    def longest(change: Point) -> float:
        pairs = zip(scalings, change.cones, strict=True)
        return min(scaling.longest_step(each) for scaling, each in pairs)

    trial = solve([scaling.to_the_optimum() for scaling in scalings])
    left = point.moved(trial, min(longest(trial), 1.0)).gap / point.gap
    aim = min(max(left**3 * point.gap, _GAP_PER_UNMET * unmet), point.gap)
    mu = aim / sum(cones.degree for cones in point.cones)

    pairs = zip(scalings, trial.cones, strict=True)
    change = solve([scaling.to_the_path(mu, tried) for scaling, tried in pairs])
    return point.moved(change, min(_TO_THE_EDGE * longest(change), 1.0))
