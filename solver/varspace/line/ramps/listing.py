"""Exact pricing over the ramps for several outputs: the highest ramp from each node."""

import numpy as np

from varspace.common.checks import Array
from varspace.line.ramps.layers import RampList
from varspace.line.ramps.nodes import Knots, Nodes
from varspace.model.charts import Chart
from varspace.model.outputs import lengths, times, totals


def highest_ramps(chart: Chart, inputs: Array, dual: Array) -> RampList:
    """With their heights ‖Pᵀa‖ for weights."""
    sign = -1 if chart.side > 0 else 1
    x, places = np.unique(sign * inputs + 0.0, return_inverse=True)
    nodes = Nodes(chart, sign * x)
    knots = Knots(nodes)
    masses = times(nodes.gains, totals(places, dual, len(x)))
    return _facing(knots, masses, 1) + _facing(knots, masses, -1)


def _facing(knots: Knots, masses: Array, facing: int) -> RampList:
    """With u = 1 + facing·x′ and R(t) = Pᵀ·hinge(t), the ramp from z to t has
    Pᵀa = R(z) − u(z)/u(t)·R(t). The last in the list is u itself."""
    u = knots.distances(facing)[::facing]
    coefficients = knots.coefficients[::facing]
    masses = masses[::facing]
    beyond = np.cumsum(masses[:0:-1], axis=0)
    steps = times(knots.gaps[::facing][::-1], beyond)
    hinges = np.vstack([np.cumsum(steps, axis=0)[::-1], 0 * masses[:1]])

    starts = np.arange(len(u) - 1)
    ends = starts + 1
    heights = np.empty(len(starts))
    for z in starts:
        of_ends = lengths(hinges[z] - times(u[z] / u[z + 1 :], hinges[z + 1 :]))
        ends[z] += of_ends.argmax()
        heights[z] = of_ends.max()
    return RampList(
        facing=np.full(len(u), float(facing)),
        rank=np.append(starts, -1),
        end=np.append(coefficients[ends], 0.0),
        share=np.append(1 - u[starts] / u[ends], 1.0),
        rest=np.append(u[starts] / u[ends], 0.0),
        weights=np.append(heights, np.linalg.norm(u @ masses)),
    )
