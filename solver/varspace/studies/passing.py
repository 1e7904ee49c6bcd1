"""Neurons that only pass a value through their layer: σ_s is linear on what the data give them."""

import numpy as np

from varspace.common import limits
from varspace.common.tolerances import FIT
from varspace.model.activations.activation import normalized
from varspace.model.network.network import sparse_neurons_of, with_ones
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_ENTRIES_AT_ONCE = 2**21


def count_passing(fit: Solution) -> list[int] | None:
    """For each hidden layer; None for a deep network that is too large to run on all the data."""
    network = fit.network
    sigma = problem_of(fit).sigma
    neurons = sparse_neurons_of(network)
    inputs = (fit.X - network.input_shift) / network.input_scale
    if network.depth == 2 and inputs.shape[1] == 1:
        inputs = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    if len(inputs) * max(network.widths) > limits.MAX_MATRIX_ENTRIES:
        return None
    # How far each neuron's input goes below 0, and how far above.
    reaches = [np.zeros((2, width)) for width in network.widths]
    batch = max(1, _ENTRIES_AT_ONCE // max(1, *network.widths))
    for start in range(0, len(inputs), batch):
        values = with_ones(inputs[start : start + batch])
        for rows, scales, reach in zip(neurons.rows, neurons.scales, reaches, strict=True):
            before = (rows @ values.T).T
            np.maximum(reach, [-before.min(axis=0), before.max(axis=0)], out=reach)
            values = normalized(sigma, before, scales)
    counts = []
    for scales, reach in zip(neurons.scales, reaches, strict=True):
        kinked, linear = sigma.shapes(scales)
        is_one_sided = reach.min(axis=0) <= FIT * reach.max(axis=0)
        counts.append(int(np.sum(linear | (kinked & is_one_sided))))
    return counts
