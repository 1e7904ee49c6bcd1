"""The bound by ramps, in rationals. Chapter 7, docs/mathematics/ramps.md.

On [−1, 1] with W = B = [−1, 1], every ReLU atom of any depth is a mixture of ramps and of their
mirror images (Theorem 1 of docs/mathematics/depth.md). A *chart* carries the problem into that
setting.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from flint import fmpq

from varspace.check.arguments.line import Tails
from varspace.check.core.duality import Dual
from varspace.check.core.exact import ZERO, above, as_interval, balls, rational, rationals
from varspace.check.core.intervals import Array, Interval
from varspace.check.core.outputs import root_above, squared_length, times
from varspace.check.core.precision import Tick
from varspace.check.core.problem import Problem
from varspace.check.core.witness import Witness

SCOPE = "one input, and ReLU or a leaky ReLU with a slope of at most 1"


def applies(problem: Problem) -> bool:
    sigma = problem.sigma
    return problem.weights.d == 1 and sigma.is_kinked and 0 <= sigma.left <= 1


class _Chart(NamedTuple):
    """Every atom has a_j = gain_j·a′(x′_j), for some atom a′ with W = B = [−1, 1]."""

    x: Array  # the x′_j, in rising order within [−1, 1]
    dual: Array  # the q_j·gain_j, in the same order

    def both_ways(self) -> list["_Chart"]:
        """Itself and its mirror image."""
        return [self, _Chart(-self.x[::-1], self.dual[::-1])]


def height(problem: Problem, dual: Dual, witness: Witness) -> float:
    """In any chart, the height is at most that of the ramps and their mirror images (Lemma 7.3).

    Their hull holds the first layer's inputs, and ReLU maps it into itself. So does a leaky ReLU,
    whose value is a weighted mean of u and ReLU(u).
    """
    x = rationals(problem.inputs[:, 0])
    charts = [_scaled_chart(problem, x, dual.exact)]
    if problem.weights.largest_bias > 0 and x[0] * x[-1] > 0:
        charts.append(_inverted_chart(problem, x, dual.exact))
    if dual.exact.ndim == 1:
        return above(min(max(map(_highest_ramp, chart.both_ways())) for chart in charts))
    longest_ramp = partial(_longest_ramp, tick=witness.tick)
    return min(max(map(longest_ramp, chart.both_ways())) for chart in charts)


def _scaled_chart(problem: Problem, x: Array, dual: Array) -> _Chart:
    """x′ = R·x/G, with the gain G = max(R·max |x|, max |B|) (Lemma 7.1).

    Then w·x + b = G·((w/R)·x′ + b/G), and σ is homogeneous. For ReLU, the upper end of B serves for
    max |B|, since a neuron whose bias is below −G vanishes on the data.
    """
    weights = problem.weights
    radius = rational(weights.radius)
    bias = weights.outer_biases.high if problem.sigma.left == 0 else weights.largest_bias
    gain = max(radius * abs(x).max(), rational(bias)) or radius  # any larger gain is valid too
    return _Chart(x * radius / gain, dual * gain)


def _inverted_chart(problem: Problem, x: Array, dual: Array) -> _Chart:
    """For inputs of one sign: x′ = max |B|/gain, with the gain G·|x| (Lemma 7.2).

    Here G = max(R, max |B|/min |x|). Then w·x + b = G·|x|·((b/max |B|)·x′ ± w/G), so the weight and
    the bias exchange their roles. σ is homogeneous at each input by itself.
    """
    bias = rational(problem.weights.largest_bias)
    gains = abs(x) * max(rational(problem.weights.radius), bias / abs(x).min())
    farthest_first = np.argsort(-abs(problem.inputs[:, 0]))
    return _Chart((bias / gains)[farthest_first], times(gains, dual)[farthest_first])


def _highest_ramp(chart: _Chart) -> fmpq:
    """The largest |q·ramp| (Lemma 7.4).

    The ramp from z to t gives (1 + z)·(P(z) − P(t)), where P(t) = Σ q·(x − t)₊/(1 + t).
    Between inputs that is linear in z and monotone in t, so only inputs count, and t = 1, where P
    is 0. The sweep goes from right to left, and keeps the range of P over the t behind it. Every
    ramp from z = −1 is 1 + x.
    """
    tails = Tails.of(chart.x, chart.dual)
    highest = abs(tails.mass[0] + tails.moment[0])
    least_potential = most_potential = ZERO
    for j in reversed(np.flatnonzero(chart.x > -1)):
        z = chart.x[j]
        potential = (tails.moment[j] - z * tails.mass[j]) / (1 + z)
        least_potential = min(least_potential, potential)
        most_potential = max(most_potential, potential)
        difference = max(potential - least_potential, most_potential - potential)
        highest = max(highest, (1 + z) * difference)
    return highest


def _longest_ramp(chart: _Chart, tick: Tick) -> float:
    """For several outputs, the largest (1 + z)·‖P(z) − P(t)‖₂ (Lemma 16.5).

    The same z and t count as for one output. But vectors have no least and greatest, so all pairs
    are compared. That is done in intervals, from the exact P.
    """
    tails = Tails.of(chart.x, chart.dual)
    longest = root_above(squared_length(tails.mass[0] + tails.moment[0]))
    knots = np.flatnonzero(chart.x > -1)
    z = chart.x[knots]
    exact = times(1 / (1 + z), tails.moment[knots] - times(z, tails.mass[knots]))
    at_one = np.full((1, exact.shape[1]), ZERO)
    potentials = as_interval(balls(np.vstack([exact, at_one])))
    for j in range(len(z)):
        tick()
        farthest = (potentials[j + 1 :] - potentials[j]).norm(2).max()
        longest = max(longest, float((Interval(farthest) * above(1 + z[j])).high))
    return longest
