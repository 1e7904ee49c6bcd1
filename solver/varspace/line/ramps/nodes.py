"""Points of a chart, and the doubles nearby at which neurons can put their knots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.compensated import exactly, product
from varspace.master.form import SolverFailure
from varspace.model.charts import Chart

_MOST_SWEEPS = 20  # each gains the ratio of a gap to an ulp, which is 8 or more


@dataclass(frozen=True)
class Nodes:
    """Distinct inputs x in the order of their x′. Nothing here subtracts one x′ from another."""

    chart: Chart
    x: Array

    def take(self, chosen: Indices) -> "Nodes":
        return Nodes(self.chart, self.x[chosen])

    @cached_property
    def gains(self) -> Array:
        return self.chart.gains(self.x)

    @cached_property
    def _stretches(self) -> Array:
        """dx′/dx, times the gain."""
        (a, b), (c, d) = self.chart.basis
        return a * (d / self.gains) - b * (c / self.gains)

    @cached_property
    def gaps(self) -> Array:
        """The differences of x′."""
        return np.diff(self.x) / self.gains[1:] * self._stretches[:-1]

    def distances(self, facing: int) -> Array:
        """1 + facing·x′."""
        return self.chart.distances(self.x, facing)

    def slopes(self, values: Array, own_slopes: Array) -> Array:
        """Of f/gain against x′, for the polyline f with these values and these slopes in x.

        That is (gain·f′ − gain′·f)/(gain²·dx′/dx) anywhere on a gap, and cancels least at the end
        with the smaller gain, which is the later one.
        """
        growth = self.chart.basis[1, 0] / self.gains[1:]
        return (own_slopes - growth * values[1:]) / self._stretches[1:]

    def flow(self, of_first: float, of_slopes: Array) -> Array:
        """Σ p_i over i ≥ j, for the p that weighs f/gain at the first node and its `slopes`."""
        moments = of_slopes / self._stretches[1:]
        masses = np.append(of_first, -self.chart.basis[1, 0] * moments) / self.gains
        return np.cumsum(masses[::-1])[::-1] + np.append(0.0, moments / np.diff(self.x))


class Knots:
    """For each node, a hinge's coefficient c = x′·`chart.unit`, rounded into the wider gap.

    So both ends of a narrow gap lie on one straight piece, and its slope stays exact.
    """

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        chart = nodes.chart
        rise = chart.basis[0, 0] * nodes.x + chart.basis[0, 1]
        nearest = rise / (nodes.gains / chart.unit)
        gaps = np.pad(nodes.gaps, 1, constant_values=np.inf)
        wider = np.where(gaps[1:] > gaps[:-1], 1.0, -1.0)
        is_wrong = self._shifts_of(nearest) * wider < 0
        nudged = np.where(is_wrong, np.nextafter(nearest, wider * np.inf), nearest)
        self.coefficients = nudged.clip(-chart.unit, chart.unit)
        self.shifts = self._shifts_of(self.coefficients)
        self.gaps = np.diff(self.coefficients) / chart.unit
        if not (self.gaps > 0).all():
            raise SolverFailure("two inputs round to one knot")

    def _shifts_of(self, coefficients: Array) -> Array:
        """How far each knot lies beyond its node, in x′."""
        nodes = self._nodes
        w, b = nodes.chart.neurons(np.ones(len(coefficients)), -coefficients).T
        return -(product(w, nodes.x) + exactly(b)).rounded() / nodes.gains

    def distances(self, facing: int) -> Array:
        unit = self._nodes.chart.unit
        return (unit + facing * self.coefficients) / unit

    def polyline(self, values: Array, own_slopes: Array) -> tuple[float, Array]:
        """In the chart, the first value and the slopes of the polyline with these knots that has
        these values at the nodes. A knot's value is its node's, continued along its piece."""
        first = float(values[0] / self._nodes.gains[0])
        slopes = self._nodes.slopes(values, own_slopes)
        shifts = self.shifts
        if not (shifts.any() and len(slopes)):
            return first, slopes
        pieces = (np.arange(len(shifts)) - (shifts > 0)).clip(0, len(slopes) - 1)
        rises = slopes * self._nodes.gaps
        for _ in range(_MOST_SWEEPS):
            previous = slopes
            slopes = (rises + np.diff(shifts * slopes[pieces])) / self.gaps
            if (slopes == previous).all():
                break
        return first + float(shifts[0] * slopes[0]), slopes
