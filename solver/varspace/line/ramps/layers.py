"""Ramps as the layers of an ordinary network. Later layers are sparse matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices, Mask
from varspace.line.stacking import pooled, stacked
from varspace.model.charts import Chart
from varspace.model.network.neurons import Neurons


@dataclass(frozen=True)
class RampList:
    """In the chart, a ramp is ReLU(λ·(1 + facing·x′) − (1 − λ)·ReLU(facing·(end − x′)))."""

    facing: Array
    rank: Indices  # of its start among the nodes, counted from where it vanishes; −1 if λ = 1
    end: Array  # times the chart's unit
    share: Array  # λ
    rest: Array  # 1 − λ, to its own last place
    weights: Array

    def __add__(self, other: "RampList") -> "RampList":
        return RampList(*map(np.append, vars(self).values(), vars(other).values()))

    def take(self, chosen: Indices | Mask) -> "RampList":
        return RampList(*(part[chosen] for part in vars(self).values()))


def ramp_neurons(ramps: RampList, chart: Chart, depth: int = 3) -> Neurons:
    """One atom of this depth for each ramp. Depth 4 needs no bias below the chart's least."""
    count = len(ramps.weights)
    facing = ramps.facing
    pairs = np.column_stack([facing, np.full(count, chart.unit), -facing, facing * ramps.end])
    pairs = pairs.reshape(-1, 2)
    weights = np.column_stack([ramps.share, -ramps.rest]).ravel()
    first, mixes = _distinct(pairs, np.arange(count).repeat(2), weights)
    layers = [mixes]
    if depth > 3:
        # For b < c, and with λ = (1 + b)/(1 + c), on [−1, 1]:
        # ReLU(w·x + b) = ReLU(λ·ReLU(w·x + c) − (1 − λ)·ReLU(1 − w·x)).
        w, b = first.T
        raised = np.maximum(b, chart.least_bias)
        pairs = np.column_stack([w, raised, -w, np.full(len(w), chart.unit)]).reshape(-1, 2)
        total = chart.unit + chart.least_bias
        shares = np.column_stack([chart.unit + np.minimum(b, chart.least_bias), b - raised])
        weights = shares.ravel() / total
        first, hinges = _distinct(pairs, np.arange(len(w)).repeat(2), weights)
        layers.insert(0, hinges)
    return stacked(chart.neurons(*first.T), layers)


def _distinct(sources: Array, receivers: Indices, weights: Array) -> tuple[Array, Any]:
    """The distinct sources in use, and the matrix from them to the receivers."""
    used = weights != 0
    rows, columns = np.unique(sources[used] + 0.0, axis=0, return_inverse=True)
    shape = int(receivers.max(initial=-1)) + 1, len(rows)
    return rows, sparse.csr_array((weights[used], (receivers[used], columns.ravel())), shape)


def merged(ramps: RampList, atoms: Neurons) -> tuple[Neurons, Array]:
    """Ramps of one sign and facing that start at the same or at neighbouring nodes are one neuron,
    since their inputs never have opposite signs on the data."""
    kinds = 2 * (ramps.facing > 0) + (ramps.weights > 0)
    spacing = int(ramps.rank.max(initial=0)) + 3  # keeps the kinds apart
    starts, place = np.unique(kinds * spacing + ramps.rank, return_inverse=True)
    index = np.arange(len(starts))
    run_start = np.maximum.accumulate(np.where(np.diff(starts, prepend=-3) > 1, index, 0))
    groups = (np.cumsum((index - run_start) % 2 == 0) - 1)[place]
    mixes, output = pooled(groups, ramps.weights)
    return stacked(atoms.rows[0], [*atoms.rows[1:-1], mixes @ atoms.rows[-1]]), output
