"""A network's values at the distinct inputs, and a bound on its norm."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from varspace.check.arithmetic import Array, ball, exact, rational
from varspace.check.problem import Problem

Neuron = list[tuple[int, float]]  # pairs of an input and its weight
Changes = list[tuple[int, Any, Any]]  # from this input on, so much more slope and intercept


class Network(NamedTuple):
    problem: Problem
    theta: Array  # the first layer's rows (w, b), as balls
    sizes: Array  # each row lies in this multiple of W×B
    later: list[list[Neuron]]
    scales: list[Array]

    def costs(self) -> Array:
        """A bound on the norm of each last neuron. As σ_s(c·t) = c^m·σ_cs(t), it is an atom times
        the m-th power of its input's cost. So any excess over W and B is charged."""
        costs = self.sizes ** (m := self.problem.sigma.power)
        for _, layer in zip(range(2, self.problem.depth), self.later, strict=True):
            costs = np.array([arb(sum(abs(w) * costs[j] for j, w in row)) ** m for row in layer])
        return costs

    def atoms(self, tick: Callable[[], None]) -> Array:
        """The last neurons as balls, one in each column."""
        sigma, found = np.frompyfunc(self.problem.sigma, 2, 1), []
        for x in self.problem.inputs:
            tick()
            values = sigma(self.theta @ ball(np.append(x, 1.0)), self.scales[0])
            for layer, scales in zip(self.later, self.scales[1:], strict=True):
                values = sigma([arb(sum(values[j] * w for j, w in row)) for row in layer], scales)
            found.append(values)
        return np.array(found)

    def on_line(self, theta: Array, output: Array, tick: Callable[[], None]) -> Array:
        """Their sum for one input and a kinked σ, in rationals and in near-linear time."""
        x, left = rational(self.problem.inputs[:, 0]), rational(self.problem.sigma.left)
        neurons = [[(0, w, b)] for w, b in theta]
        for layer in [*self.later, [list(enumerate(output))]]:
            tick()
            bent = [_bent(changes, x, left) for changes in neurons]
            rows = ([(bent[j], rational(w)) for j, w in row] for row in layer)
            neurons = [[(at, w * a, w * b) for of, w in row for at, a, b in of] for row in rows]
        lines = np.full((len(x), 2), rational(0))
        for start, *change in neurons[0]:
            lines[start] += change
        return np.cumsum(lines[:, 0]) * x + np.cumsum(lines[:, 1])


def _bent(changes: Changes, x: Array, left: Any) -> Changes:
    """σ of a piecewise linear function. Each piece is cut where it crosses 0."""
    found, slope, intercept, before = [], 0, 0, (0, 0)
    for (start, steeper, higher), (end, _, _) in pairwise([*sorted(changes), (len(x), 0, 0)]):
        slope, intercept = slope + steeper, intercept + higher
        cut = bisect_right(x, -intercept / slope, start, end) if slope else start
        for first, last, sign in ((start, cut, -slope), (cut, end, slope or intercept)):
            line = (slope, intercept) if sign > 0 else (left * slope, left * intercept)
            if first < last and line != before:
                found.append((first, line[0] - before[0], line[1] - before[1]))
                before = line
    return found


def free_part(problem: Problem, stored: dict[str, Any]) -> Array:
    """Of the saved network, in rationals. Terms that are not free are dropped."""
    x = rational(problem.inputs)
    values = x @ rational(np.multiply(stored["linear"], problem.degree > 0))
    if polynomial := stored.get("polynomial"):
        x = (x - rational(polynomial["shift"])) / rational(polynomial["scale"])
        for powers, weight in zip(polynomial["exponents"], polynomial["coefficients"], strict=True):
            if min(powers) >= 0 and sum(powers) <= problem.degree:
                values += (x ** np.array(powers, int).astype(object)).prod(1) * rational(weight)
    return values + rational(stored["intercept"] * (problem.degree >= 0))


def saved(problem: Problem, stored: dict[str, Any], tick: Callable[[], None]) -> tuple[Array, arb]:
    """The values and the norm of the saved network, as balls."""
    (first, *later), output = stored["weights"], np.array(stored["output"], float)
    theta = np.column_stack([np.reshape(first, (-1, problem.weights.d)), stored["bias"]])
    scales = [abs(np.array(s, float)) for s in stored["scales"]]
    network = Network(problem, *problem.weights.placed(theta), later, scales)
    rows = exact(network.theta) if problem.weights.d == 1 and problem.sigma.is_kinked else None
    f = network.atoms(tick) @ ball(output) if rows is None else network.on_line(rows, output, tick)
    return ball(f + free_part(problem, stored)), arb(ball(abs(output)) @ network.costs())
