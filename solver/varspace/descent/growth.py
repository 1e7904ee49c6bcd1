"""New weights and neurons for a network that descent has taken as far as it can."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import TINY
from varspace.descent.cost import Cost
from varspace.descent.equations import Stiffness
from varspace.descent.expansion import Expansion
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import NEGLIGIBLE
from varspace.model.activations.activation import normalized
from varspace.model.activations.formulas import Formulas

# The counts and shares were tuned on planted networks.
_SAMPLES = 200  # of new neurons, in each layer
_MOST_COMPARED = 600  # of new weights, in each layer
_ADDED = 3  # of those
_UNIFORM_ANCHORS = 0.3  # the others are drawn by their squared misfit
_LEAST_PULL = 1.02  # beside a weight's price
_LARGEST = 0.05  # of the norm: about the most that a new weight is trusted with
_LEAST_GAIN = 1e-5
_FIRST_SHARE = 0.1  # of a new weight's best size, since the others have yet to make room
_NUDGES = (0.05, 0.6)  # how far a sample lies from the neuron that it is drawn near
_MOST_PIVOT = 3.0  # the change of the one weight that puts a sample's kink on its anchor
_LEAST_PIVOT_VALUE = 0.1  # of its largest, for the source of that weight at the anchor
_SHARPNESS = (1.0, 30.0)  # a new scale times its neuron's typical input


def grown(
    network: SoftNetwork, cost: Cost, random: np.random.Generator, has_new_neurons: bool = True
) -> SoftNetwork:
    """With small weights where they would gain most, once all the others have adjusted."""
    network = network.smoothed(cost.smoothing)
    expansion = Expansion(network, cost)
    try:
        equations = expansion.equations(1.0)
    except np.linalg.LinAlgError:
        return network
    change = expansion.jacobian @ equations.step(expansion.gradient)
    dual = expansion.dual - change / cost.softness
    stiffness = equations.stiffness()
    rows = [each.copy() for each in network.rows]
    scales = list(network.scales)
    for layer in reversed(range(len(scales))):
        new = _samples(network, layer, dual, random)
        if not has_new_neurons:
            new = new[:0]
        inputs = network.values[layer] @ new.T
        new_scales = drawn_scales(network.problem.sigma, inputs, random)
        sources = [network.values[layer + 1], normalized(network.problem.sigma, inputs, new_scales)]
        width = len(scales[layer])
        for receiver, source, weight in _best_weights(
            network, layer + 1, np.hstack(sources), dual, stiffness, random
        ):
            if source >= width:
                rows[layer] = np.vstack([rows[layer], new[source - width]])
                scales[layer] = np.append(scales[layer], new_scales[source - width])
                rows[layer + 1] = np.pad(rows[layer + 1], ((0, 0), (0, 1)))
                source = -1
            rows[layer + 1][receiver, source] = weight
    smoothings = [np.zeros(len(each)) for each in scales]
    return SoftNetwork(network.problem, rows, scales, smoothings, network.free)


def drawn_scales(sigma: Formulas, inputs: Array, random: np.random.Generator) -> Array:
    sharpness = _spread(_SHARPNESS, inputs.shape[1], random)
    return sigma.effective(sharpness / (np.sqrt((inputs**2).mean(axis=0)) + TINY))


def _spread(ends: tuple[float, float], count: int, random: np.random.Generator) -> Array:
    """Uniform in the logarithm."""
    return ends[0] * (ends[1] / ends[0]) ** random.random(count)


def _samples(network: SoftNetwork, layer: int, dual: Array, random: np.random.Generator) -> Array:
    """Rows that bend where the data is missed, half of them near a neuron or its mirror image."""
    rows = network.rows[layer]
    below = network.values[layer]
    problem = network.problem
    chances = dual**2 / (dual @ dual or 1.0) + _UNIFORM_ANCHORS / len(dual)
    anchors = below[random.choice(len(dual), _SAMPLES, p=chances / chances.sum())]
    every = np.arange(_SAMPLES)
    half = _SAMPLES // 2
    count = rows.shape[1]
    near = rows[random.integers(len(rows), size=half)] * random.choice([-1.0, 1.0, 1.0], (half, 1))
    pivots: Indices | int = -1
    if layer:
        new = np.eye(count)[random.integers(count, size=_SAMPLES)]
        new *= random.choice([-1.0, 1.0], (_SAMPLES, 1))
        is_large = np.abs(anchors) > _LEAST_PIVOT_VALUE * np.abs(below).max(axis=0)
        new[:half] = near
        pivots = (random.random(new.shape) * is_large).argmax(axis=1)
    else:
        new = random.normal(size=(_SAMPLES, count)) * problem.parameters.extent / np.sqrt(count)
        new[:half] = near + new[:half] * _spread(_NUDGES, half, random)[:, None]
    shift = (new * anchors).sum(axis=1) / (anchors[every, pivots] + TINY)
    new[every, pivots] -= np.clip(shift, -_MOST_PIVOT, _MOST_PIVOT) if layer else shift
    new = np.vstack([new, -rows, np.eye(count)])  # the last pass a value on, or make a constant
    if layer:
        return new / (np.abs(new).sum(axis=1, keepdims=True) + TINY)
    return problem.parameters.to_boundary(new)[0]


def _best_weights(
    network: SoftNetwork,
    layer: int,
    sources: Array,
    dual: Array,
    stiffness: Stiffness,
    random: np.random.Generator,
) -> Iterator[tuple[int, int, float]]:
    """Greedily, a few (receiver, source, weight) for weights of this layer that are now 0.

    A weight of size t that changes the fitted values by t·Δ gains t·(|p·Δ| − 1) − t²·ΔᵀSΔ/2.
    """
    rows = network.rows[layer]
    prices = network.prices[layer]
    reach = network.sensitivities[1][layer] / prices
    pulls = (dual[:, None] * reach).T @ sources
    pulls[:, : rows.shape[1]][rows != 0] = 0.0
    chosen = random.permutation(np.flatnonzero(np.abs(pulls) > _LEAST_PULL))[:_MOST_COMPARED]
    receivers, places = np.divmod(chosen, pulls.shape[1])
    signs = np.sign(pulls[receivers, places])
    excess = np.abs(pulls[receivers, places]) - 1
    columns = reach[:, receivers] * sources[:, places] * signs
    resisted = stiffness(columns)
    curvatures = np.abs((columns * resisted).sum(axis=0)) + 1 / (_LARGEST * network.norm)
    for _ in range(min(_ADDED, len(chosen))):
        gains = np.maximum(excess, 0.0) ** 2 / curvatures
        best = int(gains.argmax())
        if gains[best] < _LEAST_GAIN * network.norm:
            return
        size = excess[best] / curvatures[best]
        first = max(_FIRST_SHARE * size, 3 * NEGLIGIBLE * network.norm)
        yield receivers[best], places[best], signs[best] * first / prices[receivers[best]]
        excess = excess - size * (columns[:, best] @ resisted)
        excess[best] = 0.0
