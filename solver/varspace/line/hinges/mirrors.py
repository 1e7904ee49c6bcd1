"""Fewer neurons for several outputs, where two face away from one knot.

Such mirror images differ only by a line. An interior point gives some weight to both.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, SAME_OBJECTIVE
from varspace.line.hinges.layer import Layer
from varspace.master.backends.with_highs import LinearProgramme
from varspace.master.form import SolverFailure
from varspace.master.reach import REACHED
from varspace.model.outputs import lengths, times, totals, units
from varspace.model.problem import Problem


def without_faint_bends(problem: Problem, layer: Layer, slacks: Array) -> Layer:
    """Of an interpolant, whose changes of slope the data fix. A faint neuron hands its bend to its
    mirror image, which leaves out only a faint line. Where both are faint, the heavier stays
    unless their bend is lost in the tolerance of the fit."""
    sizes = lengths(layer.output)
    slopes = np.abs(layer.theta[:, 0])
    knots, place = np.unique(layer.knots, return_inverse=True)
    is_faint = sizes < np.minimum(slacks * sizes.max(), SAME_OBJECTIVE * sizes.sum())
    order = np.lexsort((sizes, ~is_faint, place))
    heaviest = order[np.cumsum(np.bincount(place)) - 1]

    handed = totals(place, times(slopes * is_faint, layer.output), len(knots))
    output = times(~is_faint, layer.output)
    output[heaviest] += times(1 / slopes[heaviest], handed)
    x = problem.inputs[:, 0]
    effects = lengths(output) * slopes * np.ptp(x) * problem.sigma.lipschitz
    is_inner = (x.min() < layer.knots) & (layer.knots < x.max())
    matters = is_inner & (effects > REACHED * problem.feasibility_tolerance / len(knots))
    return replace(layer, output=output).take(~is_faint | matters)


def facing_one_way(problem: Problem, layer: Layer, clock: Clock) -> Layer:
    """Where the weights of mirror images are aligned, either can make their whole bend at the same
    cost, and only the sum of all their lines must stay. That is two equations for each output. So
    at a vertex of the shares that face right, all but so many are 0 or 1."""
    layer = layer.take(np.lexsort((layer.theta[:, 0], layer.knots)))
    turns = lengths(np.diff(units(layer.output), axis=0))
    lefts = np.flatnonzero((np.diff(layer.knots) == 0) & (turns**2 < FINEST))
    rights = lefts + 1
    if len(lefts) <= 2 * layer.output.shape[1]:
        return layer

    slopes = np.abs(layer.theta[:, 0])
    masses = times(slopes, layer.output)
    bends = masses[lefts] + masses[rights]
    x = problem.inputs[:, 0]
    levers = [np.ones(len(lefts))]
    if not problem.free.has_constant:
        levers.append((layer.knots[lefts] - x.min()) / np.ptp(x))
    lines = np.vstack([lever * bends.T for lever in levers])
    total = np.concatenate([lever @ masses[rights] for lever in levers])
    with suppress(SolverFailure):
        shares = _vertex(lines, total, clock)
        output = layer.output.copy()
        output[rights] = times(shares / slopes[rights], bends)
        output[lefts] = times((1 - shares) / slopes[lefts], bends)
        if lengths(output).sum() <= lengths(layer.output).sum() * (1 + SAME_OBJECTIVE):
            return replace(layer, output=output).take(lengths(output) > 0)
    return layer


def _vertex(columns: Array, total: Array, clock: Clock) -> Array:
    """Shares in [0, 1] with columns·shares = total. Any cost would do, and this one has no ties."""
    sizes = lengths(columns.T)
    unit = float(np.median(sizes))
    limits = (np.zeros(len(sizes)), sizes / unit)
    programme = LinearProgramme(columns / sizes, (total / unit, total / unit), limits, clock)
    amounts = programme.minimise(np.linspace(-1, 1, len(sizes)) ** 2)[0]
    return np.clip(amounts / limits[1], 0.0, 1.0)
