"""A network's values at the distinct inputs, and a bound on its norm."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from flint import arb

from varspace.check.arithmetic import Array, ball, exact, rational
from varspace.check.problem import Problem

Layer = list[list[tuple[int, float]]]  # for each neuron, pairs of an input and its weight
Changes = list[tuple[int, Any, Any]]  # from this input on, so much more slope and intercept


class Network:
    """`theta` has the first layer's rows (w, b), and `costs` bounds each last neuron's norm."""

    def __init__(self, problem: Problem, theta: Array, later: list[Layer], scales: Any) -> None:
        self.problem, self.later, self.scales, m = problem, later, scales, problem.sigma.power
        self.theta, sizes = problem.weights.placed(theta.astype(float))
        # As σ_s(c·t) = c^m·σ_cs(t), a neuron is an atom times the m-th power of its input's cost.
        # So any excess over W and B is charged.
        costs = sizes**m
        for _, layer in zip(range(2, problem.depth), later, strict=True):
            costs = np.array([arb(sum(abs(w) * costs[j] for j, w in row)) ** m for row in layer])
        self.costs = costs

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
    x, d = rational(problem.inputs), problem.weights.d
    is_free = np.isin(np.arange(d), problem.free_inputs)
    values = x @ rational(np.reshape(stored["linear"], d) * is_free * (problem.degree > 0))
    if polynomial := stored.get("polynomial"):
        shift, scale = (rational(np.reshape(polynomial[name], d)) for name in ("shift", "scale"))
        for powers, weight in zip(polynomial["exponents"], polynomial["coefficients"], strict=True):
            powers = np.array(powers, int).reshape(d).astype(object)
            if min(powers) >= 0 and sum(powers) <= problem.degree and not powers[~is_free].any():
                values += (((x - shift) / scale) ** powers).prod(1) * rational(float(weight))
    return values + rational(float(stored["intercept"]) * (problem.degree >= 0))


def saved(problem: Problem, stored: dict[str, Any], tick: Callable[[], None]) -> tuple[Array, arb]:
    """The values and the norm of the saved network, as balls."""
    bias, output = (np.array(stored[name], float).ravel() for name in ("bias", "output"))
    theta = np.column_stack([np.reshape(stored["weights"][0], (-1, problem.weights.d)), bias])
    later = [[[(j, float(w)) for j, w in row] for row in rows] for rows in stored["weights"][1:]]
    scales = [abs(np.array(s, float)).ravel() for s in stored["scales"]]
    network = Network(problem, theta, later, scales)
    rows = exact(network.theta) if problem.weights.d == 1 and problem.sigma.is_kinked else None
    f = network.atoms(tick) @ ball(output) if rows is None else network.on_line(rows, output, tick)
    return ball(f + free_part(problem, stored)), arb(ball(abs(output)) @ network.costs)
