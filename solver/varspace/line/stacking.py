"""Networks with one input and sparse later layers, carried up or set side by side."""

from typing import Any

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.model.network.neurons import Neurons


def stacked(theta: Array, layers: list[Any]) -> Neurons:
    rows = (theta, *layers)
    return Neurons(rows, tuple(np.ones(layer.shape[0]) for layer in rows))


def carried(neurons: Neurons, output: Array, depth: int) -> tuple[Neurons, Array]:
    """The same function at a greater depth: one neuron carries the positive terms through each
    further layer, and one the negative."""
    if neurons.depth == depth:
        return neurons, output
    layers = list(neurons.rows[1:])
    while len(layers) + 2 < depth:
        mixes, output = pooled(np.unique(output < 0, return_inverse=True)[1], output)
        layers.append(mixes)
    return stacked(neurons.rows[0], layers), output


def beside(first: Neurons, second: Neurons) -> Neurons:
    """Two networks' neurons side by side, with no weights between them."""
    pairs = zip(first.rows[1:], second.rows[1:], strict=True)
    layers = [sparse.csr_array(sparse.block_diag(pair)) for pair in pairs]
    return stacked(np.vstack([first.rows[0], second.rows[0]]), layers)


def pooled(groups: Indices, weights: Array) -> tuple[Any, Array]:
    """Rows of ℓ¹ norm 1 that mix each group, whose weights have one sign; and their totals."""
    totals = np.bincount(groups, weights).astype(float)
    members = np.arange(len(weights))
    shape = len(totals), len(weights)
    return sparse.csr_array((weights / totals[groups], (groups, members)), shape), totals
