"""Proposals for the inner layers of a deep network, which keep the last layer's values."""

from collections.abc import Iterable, Iterator

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE
from varspace.master.form import SolverFailure
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pruning import merge
from varspace.pruning.layer import ON_KINK, input_signs
from varspace.pruning.reduce import basic_weights

_SHARING_ENTRIES = 2e6  # rows × columns × programmes that one layer may spend
_NEAR_LIMITS = (1e-4, 1e-7, FINEST)  # finer than the last layer's, whose weights can make up for it
# Weights that stand in for a count of neurons: next to free if shared, else dearer the less used.
_SHARED_COST = 1e-3
_SMALL_SHARE = 0.05


def _part(neurons: Neurons, layer: int) -> Neurons:
    """The layers up to and including this one."""
    return Neurons(neurons.rows[: layer + 1], neurons.scales[: layer + 1])


def _rebuilt(neurons: Neurons, lower: Neurons, outgoing: Array) -> Neurons:
    """The network with new lower layers and new weights out of them, less its dead neurons."""
    layer = len(lower.rows)
    outgoing = outgoing / np.maximum(np.abs(outgoing).sum(axis=1, keepdims=True), 1.0)
    rows = (*lower.rows, outgoing, *neurons.rows[layer + 1 :])
    return Neurons(rows, (*lower.scales, *neurons.scales[layer:])).take(np.arange(len(neurons)))


def with_small_fan_in(problem: Problem, neurons: Neurons, clock: Clock | None = None) -> Neurons:
    """Each neuron fed by independent ones, so at most N, with the same input and no more ℓ¹."""
    none = np.zeros((len(problem.y), 0))
    for layer in reversed(range(neurons.depth - 2)):
        lower = _part(neurons, layer)
        values = lower.values(problem.sigma, problem.design)
        outgoing = neurons.rows[layer + 1]
        rows = [
            basic_weights(values, row, none, clock)
            if np.count_nonzero(row) > 1
            else row * values.any(axis=0)
            for row in outgoing
        ]
        neurons = _rebuilt(neurons, lower, np.reshape(rows, outgoing.shape))
    return neurons


class InnerLayer:
    """Each method gives alternatives for one inner layer, the boldest first."""

    def __init__(self, problem: Problem, neurons: Neurons, layer: int, clock: Clock) -> None:
        self._problem = problem
        self._neurons = neurons
        self._layer = layer
        self._clock = clock
        self._lower, self._outgoing = merge.unmirrored(
            problem, _part(neurons, layer), neurons.rows[layer + 1]
        )

    def at_limits(self) -> Iterator[Neurons]:
        for snapped in merge.at_limits(self._problem, self._lower, _NEAR_LIMITS):
            yield _rebuilt(self._neurons, snapped, self._outgoing)

    def shared(self) -> Iterator[Neurons]:
        outgoing = _shared(self._problem, self._lower, self._outgoing, self._clock)
        return self._if_narrower(self._lower, outgoing)

    def merged_exactly(self) -> Iterator[Neurons]:
        return self._merged(merge.exact_groups(self._problem, self._lower, self._outgoing))

    def merged_where_seen(self) -> Iterator[Neurons]:
        """Two neurons may differ in sign on rows where all their receivers are off, if those stay
        off after the merger."""
        problem = self._problem
        if not problem.sigma.vanishes_below_zero:
            return
        inputs = self._outgoing @ self._lower.values(problem.sigma, problem.design).T
        is_seen = (self._outgoing != 0).T.astype(float) @ (input_signs(inputs) > 0) > 0
        (groups,) = merge.exact_groups(problem, self._lower, self._outgoing, is_seen=is_seen)
        ceilings = np.maximum(inputs, 0.0) + ON_KINK * np.abs(inputs).max(axis=1, keepdims=True)
        kept = np.arange(len(groups))
        for group in np.flatnonzero(np.bincount(groups) > 1):
            members = np.flatnonzero(groups == group)
            changed = inputs + self._change_by_merging(members)
            if (changed <= ceilings).all():
                inputs = changed
                kept[members] = members[0]
        yield from self._merged([kept])

    def _change_by_merging(self, members: Indices) -> Array:
        """In each receiver's input."""
        sigma = self._problem.sigma
        design = self._problem.design
        apart = self._lower.below().topped(self._lower.rows[-1][members], 1.0)
        outgoing = self._outgoing[:, members]
        one, summed = merge.merged(self._problem, apart, outgoing, 0 * members)
        return summed @ one.values(sigma, design).T - outgoing @ apart.values(sigma, design).T

    def merged_if_close(self) -> Iterator[Neurons]:
        return self._merged(merge.close_groups(self._problem, self._lower, None))

    def _merged(self, groupings: Iterable[Indices]) -> Iterator[Neurons]:
        for groups in groupings:
            if len(np.unique(groups)) < len(groups):
                proposal = merge.merged(self._problem, self._lower, self._outgoing, groups)
                yield from self._if_narrower(*proposal)

    def _if_narrower(self, lower: Neurons, outgoing: Array) -> Iterator[Neurons]:
        neurons = _rebuilt(self._neurons, lower, outgoing)
        if neurons.widths[self._layer] < self._neurons.widths[self._layer]:
            yield neurons


STEPS = (
    InnerLayer.at_limits,
    InnerLayer.shared,
    InnerLayer.merged_exactly,
    InnerLayer.merged_if_close,
    InnerLayer.shared,
    InnerLayer.merged_exactly,
    InnerLayer.merged_where_seen,
)


def _shared(problem: Problem, lower: Neurons, outgoing: Array, clock: Clock) -> Array:
    """Rewrite each row, at the same input and ℓ¹ norm, to prefer neurons that others use too.

    For the row r and the values V below it, the programme is min costs·|c| with V·c = V·r and
    ‖c‖₁ ≤ ‖r‖₁. Where σ vanishes below 0, an input that is negative need only stay so.
    """
    from varspace.master.backends.with_highs import LinearProgramme

    values = lower.values(problem.sigma, problem.design)
    values /= np.abs(values).max(initial=0.0) or 1.0
    count = len(lower)
    outgoing = outgoing.copy()
    if values.size * len(outgoing) > _SHARING_ENTRIES:
        return outgoing
    matrix = np.block([[values, -values], [np.ones((1, 2 * count))]])
    bounds = np.zeros(2 * count), np.ones(2 * count)
    programme = LinearProgramme(matrix, (np.zeros(len(matrix)),) * 2, bounds, clock)
    programme.favour_short_runs()
    for receiver, row in enumerate(outgoing):
        clock.check()
        users = (outgoing != 0).sum(axis=0) - (row != 0)
        if users[row != 0].all():
            continue
        inputs = values @ row
        floor = np.where(problem.sigma.vanishes_below_zero & (inputs <= 0), -np.inf, inputs)
        ceiling = np.where(floor == -np.inf, 0.0, inputs)
        costs = np.tile(np.where(users > 0, _SHARED_COST, 1 / (np.abs(row) + _SMALL_SHARE)), 2)
        programme.restart_within((np.append(floor, 0.0), np.append(ceiling, np.abs(row).sum())))
        try:
            parts = programme.minimise(costs)[0]
        except SolverFailure:
            continue
        rewritten = parts[:count] - parts[count:]
        rewritten[np.abs(rewritten) < NOISE] = 0.0  # degenerate basic variables
        if (users[rewritten != 0] == 0).sum() < (users[row != 0] == 0).sum():
            outgoing[receiver] = rewritten
    return outgoing
