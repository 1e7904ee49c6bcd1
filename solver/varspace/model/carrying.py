"""A network as one of greater depth that computes the same function."""

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Mask
from varspace.model.activations.formulas import Formulas
from varspace.model.network.network import Network, sparse_neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem


def carried_up(network: Network, problem: Problem) -> Network | None:
    """In the problem's class, from one of no greater depth with its activation or with ReLU. None
    if no σ_s is piecewise linear, so that none can pass it on."""
    if network.depth < problem.depth and not problem.sigma.kinks:
        return None
    neurons = sparse_neurons_of(network)
    output = network.output
    if network.activation != problem.activation:  # σ_∞ is then a multiple of ReLU
        neurons = sharpest(neurons)
        output = output / problem.sigma.at_infinity[1] ** (neurons.depth - 1)
    while neurons.depth < problem.depth:
        deepen = _one_layer_deeper if output.ndim == 1 else _each_one_layer_deeper
        neurons, output = deepen(problem.sigma, neurons, output)
    return problem.network(neurons, output, problem.free_terms(network))


def sharpest(neurons: Neurons) -> Neurons:
    """With σ_∞ in every neuron."""
    return Neurons(neurons.rows, tuple(np.full(width, np.inf) for width in neurons.widths))


def _one_layer_deeper(sigma: Formulas, neurons: Neurons, output: Array) -> tuple[Neurons, Array]:
    """A limit κ with the slopes (left, right) passes on any u ≥ 0, as u = κ(u)/right, and any u
    at all as u = (κ(u) − κ(−u))/(left + right)."""
    is_positive = _are_never_negative(sigma, neurons.scales[-1])
    terms: list[tuple[Array, float, float]] = []  # a mixture u, a scale, and the factor on κ(u)

    scale, (_, right) = max(sigma.kinks, key=lambda limit: abs(limit[1][1]))
    for sign in (1.0, -1.0):
        terms.append((np.maximum(sign * output, 0.0) * is_positive, scale, sign / right))

    if not is_positive.all():
        scale, (left, right) = max(sigma.kinks, key=lambda limit: abs(sum(limit[1])))
        mixture = output * ~is_positive
        if left == right:
            terms.append((mixture, scale, 1 / right))
        else:
            terms.append((mixture, scale, 1 / (left + right)))
            terms.append((-mixture, scale, -1 / (left + right)))

    mixtures, scales, factors = (np.array(part) for part in zip(*terms, strict=True))
    sizes = np.abs(mixtures).sum(axis=1)
    used = sizes > 0
    rows = sparse.csr_array(mixtures[used] / sizes[used, None])
    deeper = Neurons((*neurons.rows, rows), (*neurons.scales, scales[used]))
    return deeper, (sizes * factors)[used]


def _each_one_layer_deeper(
    sigma: Formulas, neurons: Neurons, output: Array
) -> tuple[Neurons, Array]:
    """With several outputs, each neuron has a direction of its own, so none can be mixed."""
    if not len(neurons):
        return neurons.topped(np.zeros((0, 0))), output
    alone = [_one_layer_deeper(sigma, neurons, row) for row in np.eye(len(neurons))]
    rows = sparse.vstack([deeper.rows[-1] for deeper, _ in alone], format="csr")
    scales = np.concatenate([deeper.scales[-1] for deeper, _ in alone])
    weights = [np.outer(factors, row) for (_, factors), row in zip(alone, output, strict=True)]
    return Neurons((*neurons.rows, rows), (*neurons.scales, scales)), np.vstack(weights)


def _are_never_negative(sigma: Formulas, scales: Array) -> Mask:
    found = np.zeros(len(scales), bool)
    for scale, (left, right) in sigma.kinks:
        if left <= 0 <= right:
            found |= True if sigma.degree == 1 else scales == scale
    return found
