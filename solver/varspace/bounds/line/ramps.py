"""Exact pricing for deep ReLU networks of one input, in two sweeps: docs/mathematics/ramps.md.

A ramp from z to t is the hinge at z less u(z)/u(t) times the hinge at t, where u = 1 ± x′. So with
P = p·hinge/u, the ramp has p·a = u(z)·(P(z) − P(t)).
"""

import math
from collections.abc import Sequence

import numpy as np

from varspace.bounds.base import Height
from varspace.bounds.line.sweep import Sums, Sweep, hinge_height, steepest, sums_by_output
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.charts import Chart, charts, exact_chart
from varspace.model.outputs import lengths
from varspace.model.problem import Problem

_ULPS = 16  # more than the roundings between a hinge's p·a and a ramp's
_UNDERFLOWING = 1e-150  # more than a length whose squares vanish


class RampSweep(Sweep):
    method = "ramps"
    description = "exact pricing over every ramp"

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.depth > 2 and bool(charts(problem))

    @property
    def is_tight(self) -> bool:  # type: ignore[override]
        return exact_chart(self.problem) is not None

    @property
    def holds_from_depth(self) -> int | None:
        return 2

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        columns = sums_by_output(self.problem, dual)
        return Height(min(_height(chart, columns) for chart in charts(self.problem)))


def _height(chart: Chart, columns: Sequence[Sums]) -> float:
    of_hinges = hinge_height(chart.box, (0.0, 1.0), columns)  # with it, the atoms 1 ± x′
    x = columns[0].x
    at_data = np.stack([sums.at(x) for sums in columns], axis=1)
    of_ramps = [_highest_ramp(chart, x, at_data, facing) for facing in (1, -1)]
    return float(np.max([of_hinges, *of_ramps])) * (1 + (_ULPS + len(columns) - 1) * EPSILON)


def _highest_ramp(chart: Chart, x: Array, at_data: Array, facing: int) -> float:
    """The most of u(z)·|P(z) − P(t)| over the knots z, and the knots t that lie beyond z."""
    potential, moment, error = at_data
    rises = -chart.side * facing or facing  # beyond the corners, x′ falls as |x| rises
    size = steepest(chart.box, x, float(rises))
    hinges = size * (potential if rises > 0 else potential - moment)
    errors = 2 * size * error + _ULPS * EPSILON * np.abs(hinges)
    distances = chart.distances(x, facing)
    knots = np.flatnonzero(distances > 0)[::rises]
    u = distances[knots]
    spread = _furthest_beyond(hinges[:, knots] / u, errors[:, knots] / u)
    return float((u * spread).max(initial=0.0))


def _furthest_beyond(values: Array, errors: Array) -> Array:
    """For each z, a bound on ‖P(z) − P(t)‖ over t ≥ z. The arrays have a row for each output.

    Numbers have a least and a greatest so far, but vectors must be compared in pairs.
    """
    if len(values) == 1:
        low = values[0] - errors[0]
        high = values[0] + errors[0]
        least_beyond = np.minimum.accumulate(low[::-1])[::-1]
        most_beyond = np.maximum.accumulate(high[::-1])[::-1]
        return np.maximum(high - least_beyond, most_beyond - low)
    unit = float(np.abs(values).max(initial=0.0)) or 1.0  # so that no square overflows
    points = np.ascontiguousarray(values.T) / unit
    radii = np.hypot.reduce(errors) / unit + _UNDERFLOWING
    beyond = [(lengths(points[z:] - points[z]) + radii[z:]).max() for z in range(len(points))]
    return unit * (np.array(beyond) + radii)
