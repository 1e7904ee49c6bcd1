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
    method, description = "ramps", "exact pricing over every ramp"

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
    potential, moment, error = sums.at(sums.x)
    found = [hinge_height(chart.box, (0.0, 1.0), sums)]  # with it, the atoms 1 ± x′
    for facing in (1, -1):
        # Beyond the corners, x′ falls as |x| rises.
        rises = -chart.side * facing or facing
        size = steepest(chart.box, sums.x, float(rises))
        hinges = size * (potential if rises > 0 else potential - moment)
        errors = 2 * size * error + _ULPS * EPSILON * np.abs(hinges)
        u = chart.distances(sums.x, facing)
        hinges, errors, u = (part[::rises][u[::rises] > 0] for part in (hinges, errors, u))
        low, high = (hinges - errors) / u, (hinges + errors) / u
        least, most = np.minimum.accumulate(low[::-1]), np.maximum.accumulate(high[::-1])
        spread = np.maximum(high - least[::-1], most[::-1] - low)
        found.append(float((u * spread).max(initial=0.0)))
    return float(np.max(found)) * (1 + _ULPS * EPSILON)
