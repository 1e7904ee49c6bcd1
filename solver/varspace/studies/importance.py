"""How much each neuron matters to a network's output."""

import numpy as np

from varspace.common.checks import Array
from varspace.model.network.network import Network


def path_weights(network: Network) -> list[Array]:
    """For each hidden layer, each neuron's sum over paths to the output of Π|weight|."""
    weights = [np.abs(network.output)]
    for layer in reversed(network.weights[1:]):
        weights.insert(0, weights[0] @ np.abs(layer))
    return weights
