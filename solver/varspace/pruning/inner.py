"""Proposals for the inner layers of a deep network, which keep the last layer's values."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import SolverFailure
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pruning import merge
from varspace.pruning.basic import basic_weights

_SHARING_ENTRIES = 3e7  # rows × columns × programmes that one layer may spend


def _part(neurons: Neurons, layer: int) -> Neurons:
    """The layers up to and including this one."""
    return Neurons(neurons.rows[: layer + 1], neurons.scales[: layer + 1])


def _rebuilt(neurons: Neurons, lower: Neurons, outgoing: Array) -> Neurons:
    """The network with new lower layers and new weights out of them, less its dead neurons."""
    layer = len(lower.rows)
    outgoing = outgoing / np.maximum(np.abs(outgoing).sum(axis=1, keepdims=True), 1.0)
    rows = (*lower.rows, outgoing, *neurons.rows[layer + 1 :])
    return Neurons(rows, (*lower.scales, *neurons.scales[layer:])).take(np.arange(len(neurons)))


def with_small_fan_in(problem: Problem, neurons: Neurons) -> Neurons:
    """Each neuron fed by independent ones, so at most N, with the same input and no more ℓ¹."""
    none = np.zeros((len(problem.y), 0))
    for layer in reversed(range(neurons.depth - 2)):
        lower = _part(neurons, layer)
        values, outgoing = lower.values(problem.sigma, problem.design), neurons.rows[layer + 1]
        rows = [basic_weights(values, row, none) for row in outgoing]
        neurons = _rebuilt(neurons, lower, np.reshape(rows, outgoing.shape))
    return neurons


def proposals(
    problem: Problem, neurons: Neurons, layer: int, stage: str, clock: Clock
) -> Iterator[Neurons]:
    """Alternatives for one inner layer, the boldest first."""
    lower, outgoing = merge.unmirrored(problem, _part(neurons, layer), neurons.rows[layer + 1])
    if stage == "exact":
        groupings = iter([merge.exact_groups(problem, lower, outgoing)])
    elif stage == "close":
        groupings = merge.close_groups(problem, lower, None)
    elif stage == "share":
        yield _rebuilt(neurons, lower, _shared(problem, lower, outgoing, clock))
        return
    else:
        nearest, distance = merge.limit_distances(problem, lower)
        for limit in (1e-4, 1e-7, 1e-10):
            if (distance < limit).any():
                scales = np.where(distance < limit, nearest, lower.scales[-1])
                yield _rebuilt(neurons, lower.below().topped(lower.rows[-1], scales), outgoing)
        return
    for groups in groupings:
        if len(np.unique(groups)) < len(groups):
            yield _rebuilt(neurons, *merge.merged(problem, lower, outgoing, groups))


def _shared(problem: Problem, lower: Neurons, outgoing: Array, clock: Clock) -> Array:
    """Rewrite each row, at the same input and ℓ¹ norm, to prefer neurons that others use too."""
    from varspace.master.with_highs import minimise

    values = lower.values(problem.sigma, problem.design)
    values /= np.abs(values).max(initial=0.0) or 1.0
    count, outgoing = len(lower), outgoing.copy()
    if values.size * len(outgoing) > _SHARING_ENTRIES:
        return outgoing
    matrix = np.block([[values, -values], [np.ones((1, 2 * count))]])
    bounds = np.zeros(2 * count), np.ones(2 * count)
    dead_below_zero = problem.sigma.degree is not None and problem.sigma.at_zero[0] == 0
    for receiver, row in enumerate(outgoing):
        clock.check()
        users = (outgoing != 0).sum(axis=0) - (row != 0)
        if users[row != 0].all():
            continue
        inputs = values @ row
        floor = np.where(dead_below_zero & (inputs <= 0), -np.inf, inputs)
        ceiling = np.where(floor == -np.inf, 0.0, inputs)
        costs = np.tile(np.where(users > 0, 1e-3, 1 / (np.abs(row) + 0.05)), 2)
        limits = np.append(floor, 0.0), np.append(ceiling, np.abs(row).sum())
        try:
            parts = minimise(costs, matrix, limits, bounds, clock)[0]
        except SolverFailure:
            continue
        rewritten = parts[:count] - parts[count:]
        rewritten[np.abs(rewritten) < 1e-13] = 0.0  # degenerate basic variables
        if (users[rewritten != 0] == 0).sum() < (users[row != 0] == 0).sum():
            outgoing[receiver] = rewritten
    return outgoing
