"""Take neurons out of a network, and let descent make up for them."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.descent.cost import Cost
from varspace.descent.expansion import Expansion
from varspace.descent.growth import grown
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import descend

_STEPS = 10  # after a removal, and as many after new weights have come in
_STAND_INS = 3  # of each neuron, the most similar that are considered
_MOST_STAND_IN = 4.0  # times the weight that it takes over


@dataclass(frozen=True)
class Removal:
    """A neuron's receivers take `factor` times the value of `stand_in` in its place."""

    layer: int
    neuron: int
    stand_in: int
    factor: float


def removals(network: SoftNetwork, cost: Cost) -> list[Removal]:
    """The best way to remove each neuron, by the estimated cost for each neuron that goes."""
    expansion, found = Expansion(network, cost), []
    stiffness = expansion.equations(1.0).stiffness()
    for layer, prices in enumerate(network.prices[:-1]):
        values, reach = network.values[layer + 1], network.sensitivities[0][layer]
        # A stand-in must match only where the neuron matters.
        overlaps = (reach**2 * values).T @ values
        sizes = (reach**2).T @ values**2 + TINY
        np.fill_diagonal(overlaps, 0.0)
        factors = np.clip(overlaps / sizes, -_MOST_STAND_IN, _MOST_STAND_IN)
        every, similar = np.arange(len(prices)), np.argsort(-overlaps * factors, axis=1)
        stand_ins = np.vstack([every, similar[:, :_STAND_INS].T])  # the first has the factor 0
        factors, estimates = factors[every, stand_ins], np.zeros(stand_ins.shape)
        for k, (stand_in, factor) in enumerate(zip(stand_ins, factors, strict=True)):
            changes = reach * (factor * values[:, stand_in] - values)
            of_norm = prices / network.problem.sigma.power * (np.abs(factor) - 1)
            estimates[k] = np.maximum(of_norm - expansion.dual @ changes, 0.0)
            estimates[k] += (changes * (stiffness @ changes)).sum(axis=0) / 2
        best, saved = estimates.argmin(axis=0), 1 + _own_inputs(network, layer)
        found += [
            (estimates[k, j] / saved[j], Removal(layer, j, stand_ins[k, j], factors[k, j]))
            for j, k in enumerate(best)
        ]
    return [removal for _, removal in sorted(found, key=lambda pair: pair[0])]


def _own_inputs(network: SoftNetwork, layer: int) -> Array:
    """For each neuron, how many of the layer below feed it alone."""
    is_fed = (network.rows[layer] != 0) & (layer > 0)
    return (is_fed & (is_fed.sum(axis=0) == 1)).sum(axis=1)


def without(network: SoftNetwork, ranked: list[Removal], count: int) -> SoftNetwork:
    """After the first `count` removals of which no two share a neuron."""
    rows, touched = [each.copy() for each in network.rows], set[tuple[int, int]]()
    for removal in ranked:
        pair = {(removal.layer, removal.neuron), (removal.layer, removal.stand_in)}
        if count and not pair & touched:
            outgoing, count = rows[removal.layer + 1], count - 1
            outgoing[:, removal.stand_in] += removal.factor * outgoing[:, removal.neuron]
            outgoing[:, removal.neuron] = 0.0
            touched |= pair
    return network.with_rows(rows).trimmed()


def recovered(
    network: SoftNetwork, cost: Cost, gain: float, random: np.random.Generator, clock: Clock
) -> SoftNetwork:
    """After descent, in which the neurons may also take inputs that they did not have."""
    if (network := descend(network, cost, _STEPS, gain, clock)).size:
        network = descend(grown(network, cost, random, False), cost, _STEPS, gain, clock)
    return network
