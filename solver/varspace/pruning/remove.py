"""Which neurons to take out, and the descent on all weights that makes up for them.

Search leaves a true inner neuron as several near copies, each tuned for its own receivers, and an
interior point leaves faint ones. The last layer alone cannot make up for removing either.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, TINY
from varspace.descent.cost import Cost, Target
from varspace.descent.equations import Stiffness
from varspace.descent.expansion import Expansion
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import NEGLIGIBLE, Continuation, expanded, sharpened
from varspace.model.outputs import lengths
from varspace.pruning.mirrors import with_whole_neurons
from varspace.pruning.refit import Fit

_STAND_INS = 3  # of each neuron, the most similar that are considered
_MOST_FACTOR = 4.0  # by which a stand-in's weight may exceed the one that it takes over
_WIDE_STEP = 3  # in the logarithm of the neurons' sizes: those below it may all be needless

_NEAR = 1.5e-2  # the angle between the values of neurons that may be copies
_FAINT = 100 * NEGLIGIBLE  # of the norm, for a weight that goes along with all the copies
_FEWER = 3  # times as many copies are removed in each try as in the next
_LOOSENESS = 100 * FIT
_SMOOTHING = 1e-4
_SETTLED = 100 * FIT  # the gain of a step: well below what the pruner allows a proposal to cost
_BACK_TO_KINKS = Continuation(stages=3, steps=20, tighter=0.1, sharper=0.03)


@dataclass(frozen=True)
class Removal:
    """A neuron's receivers take `factor` times the value of `stand_in` in its place."""

    layer: int
    neuron: int
    stand_in: int
    factor: float
    estimate: float  # of the rise in cost, for each neuron that goes
    angle: float  # the sine of that between the two neurons' values


def removals(network: SoftNetwork, cost: Cost, clock: Clock) -> list[Removal]:
    """The best way to remove each neuron, the cheapest first."""
    expansion = expanded(network.smoothed(cost.smoothing), cost, clock)
    try:
        stiffness = expansion.equations(1.0).stiffness()
    except np.linalg.LinAlgError:  # so descent could not make up for a removal either
        return []
    layers = range(len(network.scales))
    found = [each for layer in layers for each in _in_layer(expansion, stiffness, layer)]
    return sorted(found, key=lambda removal: removal.estimate)


def _in_layer(expansion: Expansion, stiffness: Stiffness, layer: int) -> Iterator[Removal]:
    """A removal that changes the fitted values by Δ and the norm by δ costs about δ − p·Δ + ΔᵀSΔ/2,
    once all other weights have adjusted."""
    network = expansion.network
    values = network.values[layer + 1]
    sensitivities = network.sensitivities[0][layer]
    stand_ins, factors = _stand_ins(values, sensitivities)
    estimates = np.zeros(stand_ins.shape)
    for k, (stand_in, factor) in enumerate(zip(stand_ins, factors, strict=True)):
        changes = sensitivities * (factor * values[:, stand_in] - values)
        of_norm = network.prices[layer] / network.problem.sigma.power * (np.abs(factor) - 1)
        estimates[k] = np.maximum(of_norm - expansion.dual @ changes, 0.0)
        estimates[k] += (changes * stiffness(changes)).sum(axis=0) / 2
    estimates /= 1 + _own_inputs(network, layer)
    units = values / (np.linalg.norm(values, axis=0) + TINY)
    for neuron, k in enumerate(estimates.argmin(axis=0)):
        stand_in = stand_ins[k, neuron]
        cosine = units[:, neuron] @ units[:, stand_in] if k else 0.0
        angle = np.sqrt(max(1 - cosine**2, 0.0))
        yield Removal(layer, neuron, stand_in, factors[k, neuron], estimates[k, neuron], angle)


def _stand_ins(values: Array, sensitivities: Array) -> tuple[Indices, Array]:
    """In each neuron's column, itself with the factor 0, and then the most similar neurons with
    their least-squares factors. A stand-in must match only where the neuron matters."""
    overlaps = (sensitivities**2 * values).T @ values
    sizes = (sensitivities**2).T @ values**2 + TINY
    np.fill_diagonal(overlaps, 0.0)
    factors = np.clip(overlaps / sizes, -_MOST_FACTOR, _MOST_FACTOR)
    every = np.arange(values.shape[1])
    similar = np.argsort(-overlaps * factors, axis=1)[:, :_STAND_INS]
    stand_ins = np.vstack([every, similar.T])
    return stand_ins, factors[every, stand_ins]


def _own_inputs(network: SoftNetwork, layer: int) -> Array:
    """For each neuron, how many of the layer below feed it alone."""
    is_fed = (network.rows[layer] != 0) & (layer > 0)
    return (is_fed & (is_fed.sum(axis=0) == 1)).sum(axis=1)


def without(network: SoftNetwork, ranked: list[Removal], count: int) -> SoftNetwork:
    """After the first `count` removals of which no two share a neuron."""
    rows = [each.copy() for each in network.rows]
    touched: set[tuple[int, int]] = set()
    for removal in ranked:
        pair = {(removal.layer, removal.neuron), (removal.layer, removal.stand_in)}
        if count and not pair & touched:
            outgoing = rows[removal.layer + 1]
            outgoing[:, removal.stand_in] += removal.factor * outgoing[:, removal.neuron]
            outgoing[:, removal.neuron] = 0.0
            touched |= pair
            count -= 1
    return network.with_rows(rows).trimmed()


def without_copies(network: SoftNetwork, target: Target, clock: Clock) -> Iterator[SoftNetwork]:
    """Narrower networks that meet the target as far as descent can tell, the boldest first."""
    problem = network.problem
    cost = Cost.near(target, problem, network.norm, _LOOSENESS, _SMOOTHING)
    if problem.sigma.degree != 1:  # a kinked neuron's copies differ at their kinks, and are needed
        copies = [each for each in removals(network, cost, clock) if each.angle < _NEAR]
        for fewer in _ever_fewer(network, copies):
            yield _BACK_TO_KINKS.run(fewer, cost, _SETTLED, clock)
    elif _is_overdetermined(network):
        if (whole := with_whole_neurons(network)) is not None:
            yield sharpened(whole, target, clock)
        ranked = removals(network, cost, clock)
        for fewer in _ever_fewer(network, ranked[: network.size // 2]):
            yield sharpened(fewer, target, clock)
    if network.trimmed(NEGLIGIBLE).size < network.size:
        yield sharpened(network, target, clock)


def _is_overdetermined(network: SoftNetwork) -> bool:
    """Whether it interpolates more rows than it has weights. The data then come from a small
    network, and Newton's method converges to that once the neurons that repair errors are gone."""
    weights = sum(map(np.count_nonzero, network.rows))
    return network.problem.loss.interpolates and weights < len(network.fitted)


def _ever_fewer(network: SoftNetwork, ranked: list[Removal]) -> Iterator[SoftNetwork]:
    """After all the removals and without faint weights; then after only the cheapest."""
    count = len(ranked)
    boldest = without(network, ranked, count).trimmed(_FAINT)
    if boldest.size < network.size:
        yield boldest
    while count > 1:
        count = max(count // _FEWER, 1)
        yield without(network, ranked, count)


def without_the_smallest(fit: Fit, last_count: int) -> Iterator[Indices]:
    """Which neurons of the last layer to keep, the fewest first.

    A refit makes up for these exactly, so it needs neither an estimate nor descent. Sizes only
    suggest how many may go: all below the widest steps, twice as many as last time, or one.
    """
    sizes = lengths(fit.weights) * np.linalg.norm(fit.atoms, axis=0)
    order = np.argsort(sizes)
    steps = np.diff(np.log(sizes[order] + TINY))
    cuts = [cut + 1 for cut in np.argsort(-steps)[:2] if steps[cut] > _WIDE_STEP]
    doubled = int(np.clip(2 * last_count, 1, len(order)))
    for count in sorted({1, doubled, *cuts}, reverse=True):
        yield np.sort(order[count:])
