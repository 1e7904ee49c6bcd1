"""From the programme's kinks to true neurons that fit in floating point."""

from dataclasses import dataclass, replace

import numpy as np

from varspace.bounds.line.sweep import steepest
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.compensated import exactly, product
from varspace.common.tolerances import EPSILON
from varspace.line.hinges.polyline import Polyline, through
from varspace.line.hinges.slope_programme import Kinks, Programme
from varspace.line.tail import Draft, mending_knots
from varspace.model.free.base import Nothing
from varspace.model.network import sorted_sums
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

_ENOUGH = 0.25  # of the feasibility tolerance: a smaller misfit is left alone
_MOST_NUDGES = 3  # of one ulp each; a knot is off by at most two
_GROUPS = (1, 8, 64, 512)  # in each round of corrections, one neuron in this many takes part


@dataclass(frozen=True)
class Layer:
    theta: Array
    output: Array
    knots: Array  # as intended: −b/w can be a rounding error away

    def take(self, chosen: Indices | Mask) -> "Layer":
        return Layer(self.theta[chosen], self.output[chosen], self.knots[chosen])

    def __add__(self, other: "Layer") -> "Layer":
        return Layer(
            np.vstack([self.theta, other.theta]),
            np.append(self.output, other.output),
            np.append(self.knots, other.knots),
        )


def layer_of(problem: Problem, x: Array, kinks: Kinks) -> Layer:
    size = steepest(problem.parameters, kinks.knots, kinks.facing)
    theta = np.column_stack([kinks.facing * size, -kinks.facing * size * kinks.knots])
    theta = _off_narrow_gaps(x, kinks.knots, theta.clip(*problem.parameters.corners))
    return Layer(theta, kinks.mass / size, kinks.knots)


def _off_narrow_gaps(x: Array, knots: Array, theta: Array) -> Array:
    """Round each −b/w into the wider gap beside its point, where the error costs less to mend."""
    gaps = np.diff(x, prepend=-np.inf, append=np.inf)
    point = np.searchsorted(x, knots)
    side = np.where(gaps[np.minimum(point + 1, len(x))] > gaps[point], 1.0, -1.0)
    # A smaller b moves the knot towards 0, and a smaller w away from it.
    shrunk = (side * knots < 0).astype(int)
    wrong = np.flatnonzero(x[np.minimum(point, len(x) - 1)] == knots)
    for _ in range(_MOST_NUDGES):
        w, b = theta[wrong].T
        inner = (product(w, knots[wrong]) + exactly(b)).rounded()
        wrong = wrong[np.sign(inner) * np.sign(w) == side[wrong]]
        theta[wrong, shrunk[wrong]] = np.nextafter(theta[wrong, shrunk[wrong]], 0)
    return theta


def merged(problem: Problem, x: Array, layer: Layer, spare_heavy: bool) -> Layer:
    """Join neighbours of one sign that no data point separates. A run of m knots leaves ⌈m/2⌉.

    With `spare_heavy`, neurons stay on their points where a rounded knot might spoil the fit.
    """
    # Going round W×B, place 2j + 1 has its knot on the j-th point, and even places lie between.
    turn = 4 * len(x)
    places = np.searchsorted(x, layer.knots) + np.searchsorted(x, layer.knots, side="right")
    places = (places + turn // 2 * (layer.theta[:, 0] < 0)) % turn
    is_fixed = _is_heavy(problem, layer, places, turn) & spare_heavy
    idle = 0
    while idle < 2 and len(places) > 1:
        order = np.argsort(places, kind="stable")
        layer = layer.take(order)
        places = places[order]
        is_fixed = is_fixed[order]
        signs = np.sign(layer.output) * ~is_fixed
        cells = places[1:] // 2
        joins = (signs[:-1] * signs[1:] > 0) & ((places[:-1] + 1) // 2 >= cells)
        index = np.arange(len(joins))
        run_start = np.maximum.accumulate(np.where(joins, 0, index + 1))
        first = np.flatnonzero(joins & ((index - run_start) % 2 == 0))
        alone = np.ones(len(places), bool)
        alone[first] = alone[first + 1] = False
        layer = layer.take(alone) + _joined(problem, layer.take(first), layer.take(first + 1))
        inside = np.where(places[first] == places[first + 1], places[first], 2 * cells[first])
        # Half a turn brings the neighbours across the seam together next time.
        places = (np.append(places[alone], inside) + turn // 2) % turn
        is_fixed = np.append(is_fixed[alone], np.zeros(len(first), bool))
        idle = 0 if first.size else idle + 1
    return layer


def _is_heavy(problem: Problem, layer: Layer, places: Indices, turn: int) -> Mask:
    """Neurons so heavy that rounding their knots would spoil the fit, and those that mend it."""
    heavy = (
        EPSILON * np.abs(layer.output * layer.theta[:, 1])
        > _ENOUGH / 2 * problem.feasibility_tolerance
    )
    points = places % (turn // 2)
    return np.isin(points, points[heavy, None] + [-2, 0, 2])


def _joined(problem: Problem, first: Layer, second: Layer) -> Layer:
    sums = sum(np.abs(part.output)[:, None] * part.theta for part in (first, second))
    theta, size = problem.parameters.to_boundary(np.asarray(sums))
    with np.errstate(all="ignore"):
        return Layer(theta, np.sign(first.output) * size, -theta[:, 1] / theta[:, 0])


def fitted(
    problem: Problem, line: Polyline, programme: Programme, layer: Layer
) -> tuple[Layer, Array]:
    """The layer and the free part's slope and intercept, with rounding errors made good.

    The last bit of a weight of 1e9 tilts everything beyond its knot by 1e-7. The weight cannot
    take so small a correction, but a light neuron nearby can.
    """
    x = line.x
    free = np.zeros(2)
    enough = _ENOUGH * problem.feasibility_tolerance
    layer = layer.take(np.argsort(layer.knots, kind="stable"))  # each evaluation sorts less

    def misfit() -> Array:
        slopes = problem.sigma.at_zero
        return line.y - sorted_sums.evaluate(slopes, layer.theta, layer.output, free, x)

    def chord(values: Array) -> tuple[float, Array]:
        slope = float(values[-1] - values[0]) / (x[-1] - x[0] or 1.0)
        return slope, values - values[0] - slope * (x - x[0])

    missed = misfit()
    for group in _GROUPS:
        if np.abs(chord(missed)[1]).max() <= enough:
            break
        layer = _corrected(problem, x, layer, missed, group)
        missed = misfit()

    def tilt_the_free_part() -> None:
        nonlocal free, missed
        if not problem.free.has_constant:
            return
        for _ in range(2):  # the second pass mends the first's rounding
            slope = chord(missed)[0] if problem.free.has_slope else 0.0
            free = free + np.array([slope, missed[0] - slope * x[0]])
            missed = misfit()

    # What is left is a line. The free part takes its share of that, and neurons the rest.
    tilt_the_free_part()
    if np.abs(missed).max() > 2 * enough:
        layer += layer_of(problem, x, programme.straight(missed[0], chord(missed)[0]))
        if problem.free.has_constant:
            missed = misfit()
            tilt_the_free_part()
    return layer, free


def _corrected(problem: Problem, x: Array, layer: Layer, missed: Array, group: int) -> Layer:
    """Up to a line, add the polyline through `missed` at the lightest knot of each group."""
    inner = np.flatnonzero((x[0] < layer.knots) & (layer.knots < x[-1]))
    inner = inner[np.unique(layer.knots[inner], return_index=True)[1]]
    weights = np.pad(np.abs(layer.output[inner]), (0, -len(inner) % group), constant_values=np.inf)
    chosen = inner[np.arange(0, len(inner), group) + weights.reshape(-1, group).argmin(axis=1)]
    left, right = problem.sigma.at_zero
    if left == right:
        return layer
    nodes = np.concatenate([x[:1], layer.knots[chosen], x[-1:]])
    changes = np.diff(np.diff(np.interp(nodes, x, missed)) / np.diff(nodes))
    output = layer.output.copy()
    output[chosen] += changes / (right - left) / np.abs(layer.theta[chosen, 0])
    return replace(layer, output=output)


def mending(
    problem: Problem, line: Polyline, targets: Array, clock: Clock, fitted: Array
) -> tuple[Neurons, Array]:
    """Light neurons that take the fitted values to these targets at the line's points."""
    bare = replace(problem.on_rows(line.rows), free=Nothing())
    if not bare.hinges_fit_anything:
        return Neurons.shallow(np.zeros((0, 2))), np.zeros(0)
    missed = targets - fitted[line.rows]
    misfit = through(line.x, missed, line.rows, mending_knots(problem, line.x, missed))
    light = layer_of(problem, line.x, Programme(bare, misfit, clock).solve())
    return Neurons.shallow(light.theta), light.output


def draft_of(problem: Problem, layer: Layer, terms: Array, unmerged: Layer) -> Draft:
    layer = layer.take(np.argsort(layer.knots, kind="stable"))
    neurons = Neurons.shallow(layer.theta)
    return Draft(problem, neurons, layer.output, terms, (len(unmerged.output),))
