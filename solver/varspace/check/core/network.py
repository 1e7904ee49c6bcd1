"""A network's values and a bound on its norm. Chapter 4, docs/mathematics/upper-end.md.

A neuron has the *cost* c if it is c times an atom of its depth. Nothing here takes the saved
weights to lie in their sets: any excess raises a cost.
"""

from bisect import bisect_right
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq

from varspace.check.core.exact import ZERO, above, as_rationals, balls, rational, rationals
from varspace.check.core.intervals import Array
from varspace.check.core.outputs import by_output, lengths, times
from varspace.check.core.precision import Tick
from varspace.check.core.problem import Problem
from varspace.check.core.weights import WeightSet, norms

Neuron = dict[int, float]
"""After the first layer: its weight on each neuron of the layer below that it uses."""


class HiddenLayers(NamedTuple):
    first: Array  # a row (w, b) for each neuron
    later: list[list[Neuron]]
    scales: list[Array]  # for each hidden layer, the s of each neuron


class Monomial(NamedTuple):
    coefficient: Array
    exponents: list[int]  # one for each input


class Polynomial(NamedTuple):
    """A sum of monomials in (x − shift)/scale."""

    shift: Array
    scale: Array
    terms: list[Monomial]


class Network(NamedTuple):
    """With several outputs, each weight after the hidden layers is a vector."""

    hidden: HiddenLayers
    output: Array  # the weight on each last neuron
    intercept: Array
    linear: Array
    polynomial: Polynomial | None


class Evaluation(NamedTuple):
    """All that a loss needs of a network f of the class."""

    values: Array  # balls that hold f at each distinct input
    norm: arb  # holds an upper bound on ‖f‖


class Placed(NamedTuple):
    rows: Array  # each (w, b), as balls
    sizes: Array  # for each row a ball that holds some c ≥ 0, such that the row lies in c·(W×B)


def evaluate(problem: Problem, network: Network, tick: Tick) -> Evaluation:
    """Of the saved network, once its first layer is placed and all that is not free is dropped."""
    placed = place(problem.weights, network.hidden.first)
    is_piecewise_linear = problem.weights.d == 1 and problem.sigma.is_kinked
    exact_rows = as_rationals(placed.rows) if is_piecewise_linear else None
    if exact_rows is None:
        values = last_neurons(problem, placed, network.hidden, tick) @ balls(network.output)
    else:
        values = _values_on_a_line(problem, exact_rows, network, tick)
    norm = lengths(network.output) @ costs(problem, placed, network.hidden)
    return Evaluation(balls(values + free_values(problem, network)), arb(norm))


def place(weights: WeightSet, rows: Array) -> Placed:
    """Each first-layer row as a multiple of a point of W×B (Lemma 4.1).

    With c = ‖w‖/R, the weights lie in c·W. In a ball they stay there if c is raised, so c is raised
    until c·B reaches as far from 0 as b. Then b is clipped to c·B. That moves b only if no c allows
    it, which rounding can bring about on the sphere, or if B lacks 0.
    """
    biases = weights.inner_biases
    measured = rows if weights.kind == "joint" else rows[:, :-1]
    sizes = norms(measured, weights.order) / weights.radius
    outward_ends = [end for end in (min(biases.low, 0), max(biases.high, 0)) if end]
    placed = balls(rows)
    for k, bias in enumerate(placed[:, -1]):
        if not weights.is_sphere:
            needed = [sizes[k], *(bias / end for end in outward_ends)]
            sizes[k] = arb(max(map(above, needed)))
        placed[k, -1] = bias.max(biases.low * sizes[k]).min(biases.high * sizes[k])
    return Placed(placed, sizes)


def costs(problem: Problem, placed: Placed, hidden: HiddenLayers) -> Array:
    """The cost of each last neuron, as balls (Lemma 4.2).

    As σ_s(c·u) = c^m·σ_cs(u), a neuron costs the m-th power of the size c of its input. In a later
    layer that size is Σ |weight|·cost over the neurons below.
    """
    m = problem.sigma.power
    found = placed.sizes**m
    for layer in hidden.later:
        sizes = [sum(abs(weight) * found[k] for k, weight in neuron.items()) for neuron in layer]
        found = np.array([arb(size) ** m for size in sizes])
    return found


def last_neurons(problem: Problem, placed: Placed, hidden: HiddenLayers, tick: Tick) -> Array:
    """Their values as balls, with a row for each input and a column for each neuron."""
    sigma = np.frompyfunc(problem.sigma, 2, 1)
    rows = []
    for x in problem.inputs:
        tick()
        values = sigma(placed.rows @ balls(np.append(x, 1.0)), hidden.scales[0])
        for layer, scales in zip(hidden.later, hidden.scales[1:], strict=True):
            sums = [sum(values[k] * weight for k, weight in neuron.items()) for neuron in layer]
            values = sigma(list(map(arb, sums)), scales)
        rows.append(values)
    return np.array(rows)


class _Change(NamedTuple):
    """From the input x_start on, a function gains slope·x + intercept.

    A list of changes stands for their sum, which is piecewise linear on the inputs.
    """

    start: int
    slope: Any
    intercept: Any


def _values_on_a_line(problem: Problem, rows: Array, network: Network, tick: Tick) -> Array:
    """For one input and a kinked σ: the output at each input, in rationals (Lemma 4.3).

    Each neuron is kept as a list of changes, so that the work follows the number of its pieces and
    not that of the inputs. Scales do not matter, since a kinked σ has σ_s = σ.
    """
    x = rationals(problem.inputs[:, 0])
    left = rational(problem.sigma.left)
    output_layer = [dict(enumerate(weights)) for weights in by_output(network.output)]

    layer_inputs = [[_Change(0, w, b)] for w, b in rows]
    for layer in [*network.hidden.later, output_layer]:
        tick()
        below = [_activated(changes, x, left) for changes in layer_inputs]
        layer_inputs = [_weighted_sum(neuron, below) for neuron in layer]

    outputs = [_at_inputs(changes, x) for changes in layer_inputs]
    return np.column_stack(outputs).reshape(len(x), *problem.outputs)


def _at_inputs(changes: list[_Change], x: Array) -> Array:
    slopes = np.full(len(x), ZERO)
    intercepts = np.full(len(x), ZERO)
    for change in changes:
        slopes[change.start] += change.slope
        intercepts[change.start] += change.intercept
    return np.cumsum(slopes) * x + np.cumsum(intercepts)


def _weighted_sum(neuron: Neuron, below: list[list[_Change]]) -> list[_Change]:
    total = []
    for k, weight in neuron.items():
        factor = rational(weight)
        for change in below[k]:
            total.append(_Change(change.start, factor * change.slope, factor * change.intercept))
    return total


def _activated(changes: list[_Change], x: Array, left: fmpq) -> list[_Change]:
    """σ of a piecewise linear function. Each piece is cut where it crosses 0, and the part that is
    not positive is multiplied by the left slope of σ."""
    in_order = sorted(changes, key=attrgetter("start"))
    slope = intercept = ZERO  # of the function, on the piece at hand
    written_slope = written_intercept = ZERO  # the sum of the changes in `result`
    result = []
    for change, following in pairwise([*in_order, _Change(len(x), ZERO, ZERO)]):
        slope += change.slope
        intercept += change.intercept
        for part in _parts_of_one_sign(x, change.start, following.start, slope, intercept):
            new_slope = slope if part.is_positive else left * slope
            new_intercept = intercept if part.is_positive else left * intercept
            if new_slope != written_slope or new_intercept != written_intercept:
                result.append(
                    _Change(
                        part.start, new_slope - written_slope, new_intercept - written_intercept
                    )
                )
                written_slope = new_slope
                written_intercept = new_intercept
    return result


class _Part(NamedTuple):
    start: int
    is_positive: bool  # where the line is 0, either answer gives the right σ


def _parts_of_one_sign(
    x: Array, start: int, stop: int, slope: fmpq, intercept: fmpq
) -> list[_Part]:
    """The inputs x[start:stop], split where slope·x + intercept crosses 0. No part is empty."""
    if start == stop:
        return []
    if not slope:
        return [_Part(start, intercept > 0)]
    beyond_root = bisect_right(x, -intercept / slope, start, stop)
    parts = []
    if start < beyond_root:
        parts.append(_Part(start, slope < 0))
    if beyond_root < stop:
        parts.append(_Part(beyond_root, slope > 0))
    return parts


def free_values(problem: Problem, network: Network) -> Array:
    """The network's free part at each input, in rationals (Lemma 4.4).

    A term is kept only if the problem leaves it free, so the result costs nothing. A monomial in
    (x − shift)/scale is a polynomial in the same inputs, and of the same degree.
    """
    x = rationals(problem.inputs)
    is_free = np.isin(np.arange(problem.weights.d), problem.free_inputs)
    values = np.full((len(x), *problem.outputs), ZERO)
    if problem.free_degree >= 0:
        values += rationals(network.intercept)
    if problem.free_degree >= 1:
        values += x @ rationals(times(is_free, network.linear))
    if network.polynomial is not None:
        mapped = (x - rationals(network.polynomial.shift)) / rationals(network.polynomial.scale)
        for term in network.polynomial.terms:
            exponents = np.array(term.exponents, object)
            if exponents.sum() <= problem.free_degree and not exponents[~is_free].any():
                monomial = (mapped**exponents).prod(axis=1)
                values += np.multiply.outer(monomial, rationals(term.coefficient))
    return values
