"""Heights for one input, in rationals. `dual` has an entry for each input, in rising order."""

from bisect import bisect_right
from typing import Any

import numpy as np
from flint import arb

from varspace.check.arithmetic import Array, above, rational
from varspace.check.problem import Problem
from varspace.check.witness import require


def _tails(values: Array) -> Array:
    """The sum from each place on, and a last 0."""
    return np.append(np.cumsum(values[::-1])[::-1], rational(0))


def hinges(problem: Problem, dual: Array) -> float:
    """At depth 2, p·σ(w·x + b) is linear between the rays on which a knot meets an input. So on a
    rectangle, or the sphere's two sides of it, it is largest at a corner or where a ray leaves."""
    sigma, box = problem.sigma, problem.weights
    require(box.d == 1 and problem.depth == 2 and sigma.is_kinked, "the atoms are not hinges")
    x = rational(problem.inputs[:, 0])
    radius, low, high = rational([box.radius, box.low, box.high])
    mass, moment, left = _tails(dual), _tails(dual * x), rational(sigma.left)
    found, rays = [], [(w, b) for w in (radius, -radius) for b in (low, high, *(-w * x))]
    for w, b in rays:
        end = min(max(b, low), high)  # in a rectangle, end/b times (w, b) may be an atom
        if end == b or (not box.is_sphere and 0 < end * b < b * b):
            start = bisect_right(x, -b / w)
            whole, beyond = w * moment[0] + b * mass[0], w * moment[start] + b * mass[start]
            value = left * whole + (1 - left) * (beyond if w > 0 else whole - beyond)
            found.append(abs(value) * (end / b if b else 1))
    return above(max(found))


def ramps(problem: Problem, dual: Array) -> float:
    """Theorem 1 of docs/depth.md, in each chart that maps the data into [−1, 1] and W×B into the
    unit square. A leaky neuron is a mean of u and ReLU(u), so it stays in the ramps' hull."""
    sigma, box = problem.sigma, problem.weights
    require(box.d == 1 and sigma.is_kinked and 0 <= sigma.left <= 1, "ramps do not bound the atoms")
    x, radius, bias = rational(problem.inputs[:, 0]), rational(box.radius), rational(box.extent[1])
    # A ReLU neuron whose bias is below −radius·max |x| vanishes on the data.
    gain = max(radius * abs(x).max(), bias if sigma.left else rational(box.high)) or radius
    charts = [(x * radius / gain, dual * gain)]
    if bias and x[0] * x[-1] > 0:  # dividing by |x| exchanges w and b
        gains = abs(x) * max(radius, bias / abs(x).min())
        order = np.argsort(-abs(problem.inputs[:, 0]))
        charts.append(((bias / gains)[order], (dual * gains)[order]))
    return above(min(max(_ramps(x, p), _ramps(-x[::-1], p[::-1])) for x, p in charts))


def _ramps(x: Array, dual: Array) -> Any:
    """The ramp from z to t gives (1 + z)·(P(z) − P(t)), with P(t) = Σ p·(x − t)₊/(1 + t). Between
    inputs that is linear in z and monotone in t. The ramp from −1 is 1 + x."""
    mass, moment = _tails(dual), _tails(dual * x)
    found, least, most = abs(mass[0] + moment[0]), rational(0), rational(0)
    for j in reversed(np.flatnonzero(x > -1)):
        potential = (moment[j] - x[j] * mass[j]) / (1 + x[j])
        least, most = min(least, potential), max(most, potential)
        found = max(found, (1 + x[j]) * max(potential - least, most - potential))
    return found


def variation(problem: Problem, dual: Array) -> float:
    """Summed by parts twice, p·a is Σp times a at the last input, plus a potential against the
    slope changes of a. Those add up to 0, and Theorem 2 of docs/depth.md bounds their sizes."""
    sigma = problem.sigma
    require(problem.weights.d == 1 and sigma.power == 1, "the variation of slopes is not bounded")
    carried = np.cumsum(dual)
    steps = carried[:-1] * np.diff(rational(problem.inputs[:, 0]))
    potential = _tails(steps)
    growth = ((arb(sigma.variation) + abs(sigma.right)) / 2) ** (problem.depth - 1)
    at_end = abs(carried[-1]) * arb(problem.ranges[0][-1])
    return above(growth * problem.weights.radius * (potential.max() - potential.min()) + at_end)
