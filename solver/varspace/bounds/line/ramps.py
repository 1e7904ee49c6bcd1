"""Exact pricing for deep ReLU networks of one input, in two sweeps: docs/mathematics/ramps.md.

A ramp from z to t is the hinge at z less u(z)/u(t) times the hinge at t, where u = 1 ± x′. So with
P = p·hinge/u, the ramp has p·a = u(z)·(P(z) − P(t)).
"""

import math

import numpy as np

from varspace.bounds.base import Height
from varspace.bounds.line.sweep import Sums, Sweep, hinge_height, steepest
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.charts import Chart, charts, exact_chart
from varspace.model.problem import Problem

_ULPS = 16  # more than the roundings between a hinge's p·a and a ramp's


class RampSweep(Sweep):
    method = "ramps"
    description = "exact pricing over every ramp"

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.depth > 2 and bool(charts(problem))

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return exact_chart(self.problem) is not None

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        sums = Sums(self.problem, dual)
        return Height(min(_height(chart, sums) for chart in charts(self.problem)))


def _height(chart: Chart, sums: Sums) -> float:
    of_hinges = hinge_height(chart.box, (0.0, 1.0), sums)  # with it, the atoms 1 ± x′
    at_data = sums.at(sums.x)
    of_ramps = [_highest_ramp(chart, sums.x, at_data, facing) for facing in (1, -1)]
    return float(np.max([of_hinges, *of_ramps])) * (1 + _ULPS * EPSILON)


def _highest_ramp(
    chart: Chart, x: Array, at_data: tuple[Array, Array, Array], facing: int
) -> float:
    """The most of u(z)·|P(z) − P(t)| over the knots z, and the knots t that lie beyond z."""
    potential, moment, error = at_data
    rises = -chart.side * facing or facing  # beyond the corners, x′ falls as |x| rises
    size = steepest(chart.box, x, float(rises))
    hinges = size * (potential if rises > 0 else potential - moment)
    errors = 2 * size * error + _ULPS * EPSILON * np.abs(hinges)
    distances = chart.distances(x, facing)
    knots = np.flatnonzero(distances > 0)[::rises]
    u = distances[knots]
    low = (hinges - errors)[knots] / u
    high = (hinges + errors)[knots] / u
    least_beyond = np.minimum.accumulate(low[::-1])[::-1]
    most_beyond = np.maximum.accumulate(high[::-1])[::-1]
    return float((u * np.maximum(high - least_beyond, most_beyond - low)).max(initial=0.0))
