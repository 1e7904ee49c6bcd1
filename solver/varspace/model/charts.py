"""Coordinates in which deep ReLU networks of one input are mixtures of ramps.

A chart maps the data into [−1, 1] and W×B into the unit square, such that w·x + b is
gain(x)·(w′·x′ + b′). docs/mathematics/depth.md has the theorem.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from varspace.common.checks import Array
from varspace.common.compensated import exactly, product
from varspace.common.tolerances import EPSILON, FIT
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet
from varspace.model.weights.catalogue import LInfinity

_END_ULPS = 4  # a point this near the knot of a corner of W×B counts as on it
# Rescaled inputs overshoot ±1 by their rounding. The chart is then that much wider than the class,
# and its ramps are as good as exact: they cost that much more.
_OVERHANG = 10 * FIT


@dataclass(frozen=True)
class Chart:
    box: ParameterSet  # a rectangle with a symmetric B, whose networks include the problem's
    side: int  # 0 if the data lie between the knots of its corners; else ±1, for beyond them
    ramp_depth: int | None  # from this depth on, the problem's networks include the ramps
    least_bias: float = 0.0  # of 0 or more, that the problem's first layer may have

    @property
    def basis(self) -> Array:
        """The rows θ of the two neurons gain·x′ and gain."""
        w = self.box.radius
        b = self.box.high
        return np.array([[0, b], [self.side * w, 0]] if self.side else [[w, 0], [0, b]], float)

    def gains(self, x: Array) -> Array:
        return self.basis[1, 0] * x + self.basis[1, 1]

    @property
    def unit(self) -> float:
        """The size of the one entry in the row of the neuron gain."""
        return self.box.radius if self.side else self.box.high

    def neurons(self, slopes: Array, coefficients: Array) -> Array:
        """The rows θ of gain·(slope·x′ + coefficient/unit). For slopes of ±1 they are exact."""
        return np.outer(slopes, self.basis[0]) + np.outer(coefficients, self.basis[1] / self.unit)

    def distances(self, x: Array, facing: float) -> Array:
        """1 + facing·x′, to a few units in its last place."""
        w, b = self.basis[1] + facing * self.basis[0]
        return (product(x, w) + exactly(np.full(len(x), b))).rounded() / self.gains(x)

    def holds(self, x: Array) -> bool:
        """Whether these points lie in the chart, up to rounding."""
        corner = self.box.high / self.box.radius
        if self.side:
            return bool((self.side * x >= corner * (1 - _END_ULPS * EPSILON)).all())
        return bool((np.abs(x) <= corner * (1 + _END_ULPS * EPSILON)).all())


def charts(problem: Problem) -> list[Chart]:
    """Those whose ramps bound the problem's atoms. If one is exact, it is the only one."""
    left, right = problem.sigma.at_zero
    if not (problem.d == 1 and problem.sigma.degree == 1 and 0 <= left < right == 1):
        return []
    x = problem.inputs[:, 0]
    box = problem.parameters
    radius = box.radius
    bias = max(box.high, -box.low)
    is_plain = left == 0 and box.takes_bias and box.high >= 0
    stretch = 1.0 if box.is_hollow else 1 + _OVERHANG  # an overhang is paid for by a shorter w
    # A ReLU neuron with a bias below −radius·max |x| vanishes on the data.
    reach = _at_least(Fraction(radius) * Fraction(float(np.abs(x).max())))
    high = max(reach, box.high if left == 0 else bias) or radius
    is_covered = is_plain and high <= box.high * stretch
    depth = 3 if reach <= -box.low * stretch else 4
    square = LInfinity(radius, -high, high, 1)
    found = [Chart(square, 0, depth if is_covered else None, max(box.low, 0.0))]
    side = int(np.sign(x[0]))
    nearest = float((side * x).min())
    if bias and nearest > 0:  # all the data lie on one side of 0
        least = _at_least(Fraction(bias) / Fraction(nearest))
        # These ramps have short weights, which the sphere lacks.
        is_beyond = is_plain and box.is_box and box.is_symmetric and least <= radius * stretch
        if least < math.inf:
            wide = LInfinity(max(radius, least), -bias, bias, 1)
            found.append(Chart(wide, side, 3 if is_beyond else None))
    return [chart for chart in found if _is_exact(chart, problem)][:1] or found


def exact_chart(problem: Problem) -> Chart | None:
    """The chart whose ramps are the problem's atoms, if there is one."""
    return next((chart for chart in charts(problem) if _is_exact(chart, problem)), None)


def sharper_width_bounds(problem: Problem) -> tuple[int, ...] | None:
    """Where ramps are the atoms, widths that some minimiser does not exceed."""
    if problem.has_several_outputs or (chart := exact_chart(problem)) is None:
        return None
    n = len(problem.y)
    widths = [n + 4] * (chart.ramp_depth == 4) + [n + 2, n] + [2] * problem.depth
    return tuple(map(min, problem.width_bounds, widths))


def _is_exact(chart: Chart, problem: Problem) -> bool:
    return chart.ramp_depth is not None and problem.depth >= chart.ramp_depth


def _at_least(value: Fraction) -> float:
    """The least double that is not below it."""
    if value > np.finfo(float).max:
        return math.inf
    return float(value) if float(value) >= value else math.nextafter(float(value), math.inf)
